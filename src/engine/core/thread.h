/* The engine's state for each thread. It outlives its thread, and serves a later one. Callers hold the engine's lock.
 */
#pragma once

#include "engine/core/stack.h"
#include "engine/record/bank.h"

enum { MAX_TOOLS = 16, THREAD_STACK = 192 << 10 };

/* See fuel.h. */
struct thread_fuel {
    uint64_t used_at_reserve;
    uint64_t stores; /* how many of its steps so far have had one */
    enum { NOT_IN_STEP, IN_STEP, IN_STEP_TO_CHECKPOINT } step;
    enum fuel_stop {
        STOP_NONE,
        STOP_EMPTY,
        STOP_PAUSED,
        STOP_ASKED
    } stop; /* why `refuel` comes before any more code */
};

/* Its engine stack lies below it, and the system layer's state above. */
struct thread {
    struct cpu_state cpu;
    struct bank *bank;       /* the one in use */
    struct scratch *scratch; /* that bank's */
    struct bank *spare;      /* or NULL; see bank.h */
    uint32_t banks;          /* the first of all that it owns, or NONE */
    uint32_t row;            /* in the THREADS table; NONE for a child that is not followed */
    uint32_t pid, tid, parent_pid;
    uint32_t given_tid;                     /* that a tool has given its thread library in place of `tid`, or 0 */
    struct stack home, *stack, *left_stack; /* see scope.h; the last is the one that it suspended last, or NULL */
    struct bank *ground_bank;               /* for the regions that it was started in, and no others */
    uint64_t ground_events[EVENT_LIMIT];    /* in there, when other_threads.c last looked */
    bool has_left_ground;                   /* since then */
    bool is_worker;                         /* of a library's pool: it leaves its ground when that closes */
    bool starts_worker;                     /* the next thread that it starts is one */
    struct thread_fuel fuel;
    bool is_scheduled; /* it takes turns with the others, and goes by core.clock */
    bool is_timed;     /* see scope_set_timed */
    bool live;
    int released; /* the kernel's thread has left the stack */
    struct thread *next_finished;
    /* These stay when it serves again. */
    struct thread *next;
    uint32_t number;
    struct log *log; /* NULL unless a tool reads it */
    void *tool_states[MAX_TOOLS];
};

static inline struct thread *thread_of(struct cpu_state *cpu) {
    return (struct thread *)cpu;
}

static inline uint32_t library_tid(const struct thread *thread) {
    return thread->given_tid != 0 ? thread->given_tid : thread->tid;
}

static inline uint64_t *thread_counters(const struct thread *thread) {
    return thread->scratch->counters;
}

/* A live thread with a bank, and with `extra` zeroed bytes above it. `parent` is NULL for the first. It has no ids
 * until thread_start runs in a thread of the kernel's. */
struct thread *thread_create(const struct thread *parent, bool counted, size_t extra);
void thread_start(struct thread *thread);

/* Credits the thread with its counts and frees its banks. */
void thread_finish(struct thread *thread);

/* In a forked child: forgets all other threads, and moves to a new ledger and bank. */
void thread_forked(struct thread *thread);

/* Makes the thread count in its bank for `region` from now on. See counts_bank_region. */
void thread_switch_bank(struct thread *thread, uint32_t region);

/* The same, where only a flag changes. */
void thread_toggle_flag(struct thread *thread, enum counts_bank_flag flag);

/* The ground of its home stack has changed. */
void thread_move_ground(struct thread *thread);

/* All that the thread has counted so far. */
void thread_events(const struct thread *thread, uint64_t events[EVENT_LIMIT]);
