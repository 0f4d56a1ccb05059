/* A source of counts. Each in turn takes those events of a set that it can count and no earlier one has taken. */
#pragma once

#include "lib/events.h"

struct tally_backend {
    /* Sets the source of each event that it takes, and may say why it left others. Returns NULL if it took none. */
    void *(*open)(struct tally_events *events);
    /* Fills the raw values of its own events. Returns 0 or a negative errno. */
    int (*read)(void *state, tally_reading *reading);
    void (*close)(void *state);
    bool (*in_user_space)(const void *state); /* may be NULL */
};

extern const struct tally_backend tally_exact_backend, tally_usage_backend;

/* This system's sources, best first, then NULL. */
enum { TALLY_MAX_BACKENDS = 4 };
extern const struct tally_backend *const tally_backends[TALLY_MAX_BACKENDS + 1];

/* For a source that reads an array of plain totals: which of them each event wants. */
struct tally_picks {
    size_t count;
    struct {
        uint8_t event, total;
    } list[TALLY_MAX_EVENTS];
};

/* Takes every free event to which `choose` gives an index that is not negative. Returns NULL if there is none;
 * else free() it. */
struct tally_picks *tally_picks_take(struct tally_events *events, tally_source source,
                                     int (*choose)(struct tally_event *event));
void tally_picks_fill(const struct tally_picks *picks, const uint64_t *totals, tally_reading *reading);
