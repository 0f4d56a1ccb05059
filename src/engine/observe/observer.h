/* Observers: analyses that need to know in what order things ran, which counters cannot say.
 *
 * While one is on, translated code appends a record to its thread's log for each path that it runs: which path, and
 * the values of the registers that observers asked for. The log always holds just what the counters have counted.
 * When it is full, and before anything of `enum happening`, each observer reads it as one batch.
 *
 * An observer studies each route once, in `prepare`, and then only replays its summary. To add one, define its
 * `struct observer` and add a row to the table in observe/log.c. */
#pragma once

#include "engine/thread.h"
#include "engine/x86_64/decode.h"

/* ---- Records ---- */

struct record {
    uint32_t route; /* a row of the COUNTERS table: the path, and how much of its last block ran */
    uint32_t size;  /* of the values, in bytes */
    uint64_t values[];
};

static inline const struct record *record_next(const struct record *record) {
    return (const struct record *)((const char *)record->values + record->size);
}

/* Where a record has a register's value. One that has only moved by a constant is not logged again. */
struct source {
    uint32_t index;
    int32_t offset;
};

static inline uint64_t record_value(const struct record *record, struct source source) {
    return record->values[source.index] + source.offset;
}

/* ---- Routes: what a record stands for ---- */

enum { WANTED_VECTORS = 2 };

/* What to log at one instruction. */
struct wants {
    uint16_t before, after; /* sets of 1 << enum reg. There is no `after` for a branch or an emulated instruction */
    struct wanted_vector {
        uint8_t number;
        uint8_t size;          /* in bytes: 16, 32 or 64; 2 or 8 for a `k` register; 0 for none */
    } vectors[WANTED_VECTORS]; /* logged before it; only registers that it uses itself */
};

/* A `rep` instruction. Its rcx is always logged. */
struct repeat {
    struct source before, after;
    uint32_t counter; /* its COUNTS_REP_ITERATIONS counter */
    bool narrow;      /* it counts in ecx */
};

static inline uint64_t record_iterations(const struct record *record, const struct repeat *repeat) {
    uint64_t iterations = record_value(record, repeat->before) - record_value(record, repeat->after);
    return repeat->narrow ? (uint32_t)iterations : iterations;
}

/* One instruction of a route. Only the sources that were wanted are set. */
struct step {
    struct instruction instruction;
    uint32_t block;
    uint8_t index;  /* in the block */
    uint8_t ending; /* ENDING_PLAIN for all but a block's last */
    bool completed; /* false only for a last step that is a `rep` cut short: its iterations count, but it does not */
    struct source before[REG_COUNT], after[REG_COUNT];
    uint32_t vectors[WANTED_VECTORS]; /* the index of each one's first word among the values */
    struct repeat repeat;             /* if its kind is FORM_REP */
};

/* At least one step, and at most MAX_TRACE_INSTRUCTIONS. */
struct route {
    uint32_t counter;
    unsigned length;
    const struct step *steps;
    uint32_t record_size;
};

/* ---- Batches ---- */

/* Something that one observer found and later ones may attribute, such as a cache miss. */
struct finding {
    const struct record *record;
    uint32_t step;
    uint32_t counter; /* that the finder added `amount` to; its kind says what was found */
    uint64_t amount;
};

/* Records of one thread, all counted in one bank. At the end of a process another thread may be the one reading. */
struct batch {
    struct thread *thread;
    struct bank *bank;
    const struct record *first, *end;
    const struct finding *findings; /* in the log's order, up to one with no `record`; an observer may advance it */
    bool locked;                    /* the engine's lock is held already */
};

/* The log has just been read when observers hear of one of these. */
enum happening {
    THREAD_STARTED,   /* its state is zero, or as an ended thread left it */
    HANDLER_ENTERED,  /* the thread's registers are those that the signal's handler starts with */
    HANDLER_RETURNED, /* the thread's registers are still those of the sigreturn call */
    THREAD_FORKED,    /* in the child, which has a copy of the tables, empty banks and no other thread */
    THREAD_ENDING,
    PROCESS_ENDING, /* by exit, a fault, or an exec that may yet fail; told once, after all its threads' logs are read
                     */
};

/* Callers of all but `read` hold the engine's lock. `wants` and `notice` may be NULL. */
struct observer {
    /* Whether the settings turn it on. Called once, before any of the program's code is read. */
    bool (*start)(void);
    /* Adds to what other observers want. The answer may depend on the instruction alone. */
    void (*wants)(const struct instruction *instruction, struct wants *wants);
    /* Returns the route's summary, which is not NULL. The route is good only during the call. */
    const void *(*prepare)(const struct route *route);
    /* May not touch the program's memory: it can run with all signals blocked. */
    void (*read)(void *state, struct batch *batch);
    void (*notice)(void *state, struct thread *thread, enum happening happening);
    size_t state_size;      /* for each thread; page-aligned, and zero at first */
    const void **summaries; /* by route; set by the log */
};

extern struct observer calls_observer;
extern struct observer cachesim_observer;

/* Memory for a summary: zeroed, aligned to 8, never freed, and directly after the last that was asked for.
 * The caller holds the engine's lock. */
void *observer_allocate(size_t size);

/* Has every observer prepare the route. */
void observer_prepare(struct batch *batch, uint32_t route);

static inline const void *observer_summary(const struct observer *observer, struct batch *batch, uint32_t route) {
    const void *summary = __atomic_load_n(&observer->summaries[route], __ATOMIC_ACQUIRE);
    if (__builtin_expect(summary == NULL, false)) {
        observer_prepare(batch, route);
        summary = observer->summaries[route];
    }
    return summary;
}

/* Around whatever `read` does to the ledger or to other shared state. */
void batch_lock(const struct batch *batch);
void batch_unlock(const struct batch *batch);

/* Whether an observer comes after this one, so that findings are of use. */
bool observer_is_followed(const struct observer *observer);
void batch_add_finding(struct batch *batch, struct finding finding);

extern struct observer opcodes_observer;
