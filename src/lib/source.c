#include "lib/source.h"

#include <stdlib.h>

struct tally_picks *tally_picks_take(struct tally_events *events, tally_source source,
                                     int (*choose)(struct tally_event *event)) {
    struct tally_picks *picks = calloc(1, sizeof *picks);
    for (size_t i = 0; picks != NULL && i < events->count; i++) {
        int total = tally_event_is_free(&events->list[i]) ? choose(&events->list[i]) : -1;
        if (total >= 0) {
            events->list[i].source = source;
            picks->list[picks->count].event = (uint8_t)i;
            picks->list[picks->count++].total = (uint8_t)total;
        }
    }
    if (picks != NULL && picks->count == 0) {
        free(picks);
        return NULL;
    }
    return picks;
}

void tally_picks_fill(const struct tally_picks *picks, const uint64_t *totals, tally_reading *reading) {
    for (size_t i = 0; i < picks->count; i++) {
        reading->events[picks->list[i].event] = (struct tally_raw){.value = totals[picks->list[i].total]};
    }
}
