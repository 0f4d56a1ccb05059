#include "suite/events.h"

#include "suite/suggest.h"

#include <string.h>

/* The events that cost time to measure, and the flag of each. */
static const struct {
    const char *event;
    size_t flag;
} extras[] = {{"estimated_cycles", offsetof(struct exact_options, caches.cycles)},
              {"mispredictions", offsetof(struct exact_options, caches.cycles)},
#define X(NAME, name, words) {#name "_cycles", offsetof(struct exact_options, caches.cycles)},
              COUNTS_CAUSES(X)
#undef X
};

static void turn_on(struct exact_options *engine, const char *event) {
    if (strcmp(event, "estimated_cycles") == 0 && (engine->caches.simulated || engine->caches.latencies.memory != 0)) {
        return; /* the user has chosen the formula of --cache */
    }
    for (size_t i = 0; i < COUNT_OF(extras); i++) {
        *((bool *)engine + extras[i].flag) |= strcmp(extras[i].event, event) == 0;
    }
}

static bool check_event(const struct profile *sample, const char *event, struct error *error) {
    const char **names = NULL;
    for (size_t i = 0; i < arrlenu(sample->events); i++) {
        arrput(names, sample->events[i].name);
    }
    for (size_t i = 0; i < COUNT_OF(extras); i++) {
        if (profile_find_event(sample, extras[i].event) == PROFILE_NONE) {
            arrput(names, extras[i].event);
        }
    }
    bool ok = *event == '\0' || strcmp(event, "any") == 0 || profile_find_event(sample, event) != PROFILE_NONE ||
              fail_suggesting(error, event, "an event of these runs", names, arrlenu(names));
    arrfree(names);
    return ok;
}

bool suite_choose_events(struct exact_options *engine, const struct plan *plan, const struct threshold *limits,
                         struct error *error) {
    for (size_t i = 0; i < arrlenu(plan->mentions); i++) {
        turn_on(engine, plan->mentions[i].event);
    }
    for (size_t i = 0; i < arrlenu(limits); i++) {
        turn_on(engine, limits[i].event);
    }
    struct exact_options options = *engine;
    options.only_in = NULL;
    struct profile *sample = exact_collect((char *[]){"/bin/sh", "-c", ":", NULL}, &options, error);
    bool ok = sample != NULL;
    for (size_t i = 0; ok && i < arrlenu(plan->mentions); i++) {
        ok = check_event(sample, plan->mentions[i].event, error) ||
             fail_within(error, "%s:%u", plan->path, plan->mentions[i].line);
    }
    for (size_t i = 0; ok && i < arrlenu(limits); i++) {
        ok = check_event(sample, limits[i].event, error) || fail_within(error, "--fail-above");
    }
    profile_free(sample);
    return ok;
}
