#pragma once

#include "lib/source.h"

struct tally_counters {
    uint64_t owner; /* the token of the thread that opened them */
    size_t source_count;
    struct tally_opened {
        const struct tally_backend *backend;
        void *state;
    } sources[TALLY_MAX_BACKENDS];
    struct tally_events events;
};
