#include "collect/event_names.h"

#include <string.h>

bool event_names_parse(struct tally_events *events, const char *list, struct error *error) {
    tally_error cause;
    if (!tally_events_parse(events, list, native_event_resolve, &cause)) {
        return fail(error, "%s", cause.message);
    }
    size_t kept = 0;
    for (size_t i = 0; i < events->count; i++) {
        size_t same = 0;
        while (same < kept && strcmp(events->list[same].name, events->list[i].name) != 0) {
            same++;
        }
        if (same == kept) {
            events->list[kept++] = events->list[i];
        }
    }
    events->count = kept;
    return true;
}
