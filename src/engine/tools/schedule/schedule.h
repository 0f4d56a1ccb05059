/* One schedule for all threads and processes of a repeatable run.
 *
 * Only the thread that holds the token runs. It passes the token on when it waits, spins, or has used up its turn, and
 * all of these depend on the program alone. The others sleep with their signals blocked, so that the kernel has nothing
 * to decide.
 *
 * No thread blocks in the kernel while it holds the token. Futexes, sleeps and timers are simulated. Any other call
 * that may block is tried without blocking, and tried again when the run has done something that may let it succeed.
 * The clock advances with the holder's instructions, and jumps when all threads wait for each other or for it.
 *
 *     roster.h    what the processes share
 *     token.h     passing the token, and getting it back from a thread that cannot
 *     choice.h    who gets it next
 *     turn.h      a thread's side: its time, its waits and its errands
 *     syscalls.h  the calls that are changed
 *
 * Functions here run without the engine's lock. */
#pragma once

#include "engine/linux/syscall.h"
#include "engine/tools/schedule/roster.h"

enum { LONG_PROBE = 96 }; /* checkpoints */

struct schedule_thread {
    struct member *member; /* NULL if it runs beside the schedule */
    struct member *child;  /* of the clone in progress; NULL if that will run beside the schedule */
    bool has_begun;
    bool is_tracer;     /* tracers.c */
    bool expects_death; /* whoever gets the token next may not live to pass it on */

    uint64_t robust_list; /* robust.c */

    /* turn.c */
    bool holds_signals;
    bool has_signed;                     /* its robust locks for the kernel */
    uint64_t mask;                       /* the real one to go back to */
    uint64_t worked;                     /* the time of its instructions, as far as the clock has been told */
    uint64_t filled_at, iterations_then; /* the fuel used and the iterations made, by the last filling */
    uint64_t turn_ends, stops_at;

    /* spin.c */
    struct spinning {
        uint64_t last_at, last_distance; /* in instructions */
        uint64_t registers_at_pause;
        uint32_t in_turn;
    } spinning;

    /* probes.c */
    struct probes {
        uint64_t idled_at;     /* or 0 */
        uint64_t long_at, gap; /* of the next long probe, or NEVER; and how long after the last that is */
        uint64_t paid_until;   /* when the long probes so far will have been earned */
        uint32_t doubts;       /* how often in a row it has given way in a loop that stores */
        /* The probe under way, unless `steps` is 0: */
        uint32_t steps, length;
        uint32_t rounds; /* how often it has been at its first place */
        uint64_t first_pc, vectors, stores;
        uint64_t states[LONG_PROBE];
    } probes;
};

/* What the tool keeps for the process. Only the holder of the token touches it. */
extern struct schedule {
    bool is_attached;
    bool has_new_pid_namespace; /* for its children */
    struct array timers;
} schedule;

extern struct tool schedule_tool;

static inline struct schedule_thread *schedule_thread(const struct thread *thread) {
    return tool_state(&schedule_tool, thread);
}

static inline struct member *member_of(const struct thread *thread) {
    return schedule_thread(thread)->member;
}
