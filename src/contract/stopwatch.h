/* The stopwatch: counts only what a benchmark harness times, in one of its rounds.
 *
 * A harness runs a benchmark in rounds, to warm it up and to calibrate. In each it opens a timer, and starts and stops
 * it. The collector describes that as edges: functions of the harness, with what their start and their return mean.
 *
 * Nothing that was counted is ever taken back. Where only a later edge shows what should count, as when a timer is
 * reset, one run finds how many such edges there are, and the next is told. It needs a repeatable run on a schedule. */
#pragma once

#include <stdint.h>

enum { STOPWATCH_MOST_EDGES = 16, STOPWATCH_REGION_SIZE = 1024 };

/* They are carried out in this order. Those after EDGE_OPEN need an open timer. */
enum counts_edge_action {
    EDGE_NAME_HEAP = 1 << 0,   /* the first argument points at the steady heap's generation */
    EDGE_RENEW_HEAP = 1 << 1,  /* as EDGE_OPEN does too */
    EDGE_HURRY = 1 << 2,       /* until a timer has been opened, moves the clock by `hurry_ns` */
    EDGE_STAND_ASIDE = 1 << 3, /* this thread is never counted */
    EDGE_ROUND = 1 << 4,       /* the next round begins */
    EDGE_OPEN = 1 << 5,        /* unless it is open. The first argument is the timer's object */

    EDGE_SET_FIELD = 1 << 6,    /* writes `iterations` to the object */
    EDGE_SET_ARGUMENT = 1 << 7, /* in the measured round, writes them to the third argument */
    EDGE_ADD_FIELDS = 1 << 8,   /* in the measured round, reads from the object how many iterations have run */
    EDGE_RESET = 1 << 9,        /* counting begins after `resets` of these */
    EDGE_END = 1 << 10,         /* counting ends at the `ends`th of these */
    EDGE_STOP = 1 << 11,
    EDGE_START = 1 << 12,
    EDGE_START_IF_EVEN = 1 << 13, /* if the number of EDGE_END so far is */
    EDGE_CLOSE = 1 << 14,

    EDGE_SKIP = 1 << 15,   /* by itself: this thread is not counted until the function returns */
    EDGE_RESEED = 1 << 16, /* before a timer's first start: Go's generator, which seeds each map, begins afresh */
};

struct counts_edge {
    uint32_t at_entry, at_return; /* sets of actions */
};

/* The value of a HOOK_EDGE. */
union counts_edge_hook {
    uint32_t value;
    struct {
        uint32_t row : 4;              /* of `edges` */
        uint32_t generator : 16;       /* for EDGE_RESEED: the offset of its state in Go's `runtime.m` */
        uint32_t generator_words : 12; /* or 0 */
    };
};

/* What to count. It has no padding, so that two can be compared. */
struct counts_stopwatch_plan {
    uint64_t iterations;              /* 0 leaves them as they are */
    uint32_t first_round, last_round; /* that are measured; 0 is what comes before the first */
    uint32_t resets, ends;            /* 0 for no limit */
    uint32_t field, added_fields[2];  /* offsets of 64-bit words */
    /* One timer serves all threads, and edges have its object as their first argument in Go's way. Otherwise each
     * thread has its own. A thread with none is counted while any runs. */
    uint32_t is_for_go;
    /* From this round on, the clock leaps when a timer first starts, so that the harness finds its time used up. */
    uint32_t leap_round, hurry_ns;
    uint64_t leap_ns;
    char region[STOPWATCH_REGION_SIZE]; /* unless empty, this marked region is the timer */
};

/* What a run has shown. */
struct counts_stopwatch_report {
    uint32_t rounds;
    uint32_t edges_met;  /* a set of 1 << row, of those that acted on a timer */
    uint64_t iterations; /* read from fields, or entries of the region */
    /* Of the last timer that was opened by the end of the measured round: */
    uint32_t resets, ends;
    uint64_t span_ns; /* on the simulated clock, from its first start or last reset to its last stop */
};

/* In the memory that the processes of the run share. */
struct counts_stopwatch {
    struct counts_edge edges[STOPWATCH_MOST_EDGES];
    struct counts_stopwatch_plan plan;
    struct counts_stopwatch_report report;
    /* The engines' own. */
    uint32_t running, has_opened;
    uint64_t began_ns;
};
