#include "collect/exact.h"
#include "collect/stat.h"

#include <string.h>

/* The plain name is the exact event's, as in every other profile. */
static struct profile_event *make_room(struct profile *profile, const char *name) {
    uint32_t index = profile_find_event(profile, name);
    if (index != PROFILE_NONE) {
        struct profile_event moved = profile->events[index];
        moved.name = arena_format(&profile->arena, "%s:u", name);
        profile->events[index] = moved;
        if (moved.unmeasured != NULL || profile_find_event(profile, moved.name) != index) {
            arrfree(moved.runs);
            arrdel(profile->events, index);
        }
    }
    profile_add_event(profile, name, SOURCE_EXACT);
    return &arrlast(profile->events);
}

/* Those that -e named otherwise, such as "loads:u". */
static void fill_other_spellings(struct profile *profile, const struct profile_event *exact) {
    for (struct profile_event *event = profile->events; event < arrend(profile->events); event++) {
        unsigned modes;
        if (event->source == SOURCE_EXACT && strcmp(tally_event_plain_name(event->name, &modes), exact->name) == 0 &&
            modes == TALLY_MODE_USER) {
            event->total = exact->total;
            event->unmeasured = NULL;
        }
    }
}

bool stat_add_exact(struct profile *profile, char *const *command, const int streams[3], struct error *error) {
    struct exact_options options = {0};
    memcpy(options.streams, streams, sizeof options.streams);
    struct profile *exact = exact_collect(command, &options, error);
    if (exact == NULL) {
        return false;
    }
    for (size_t i = 0; i < EVENT_COUNT; i++) {
        make_room(profile, exact->events[i].name)->total = exact->events[i].total;
        fill_other_spellings(profile, &exact->events[i]);
    }
    profile_remark(profile, REMARK_NOTE, "The exact counts are from one more run, under the translator.");
    for (size_t i = 0; !exact->complete && i < arrlenu(exact->remarks[REMARK_WARNING]); i++) {
        profile_incomplete(profile, "in the exact run, %s", exact->remarks[REMARK_WARNING][i]);
    }
    if (profile_exit_status(exact) != profile_exit_status(profile)) {
        profile_incomplete(profile, "the exact run ended differently, with status %d", profile_exit_status(exact));
    }
    profile_free(exact);
    return true;
}
