/* An account: one thread's stack of calls, and what it has cost since the last dump. Like a thread's number in
 * Valgrind, it passes to a later thread, with its costs.
 *
 * Whoever reads the thread's log may use it. Anyone else must hold the engine's lock and know that nobody is reading.
 */
#pragma once

#include "engine/tools/callgrind/predictor.h"
#include "engine/tools/callgrind/spans.h"

enum { FOUND_EVENTS = CG_EVENT_COUNT - CG_STATIC_COUNT };

enum frame_kind {
    FRAME_CALLED,
    FRAME_SKIPPED, /* its own costs, and its calls, are those of the nearest site in a function that is not */
    FRAME_ROOT,    /* nobody was seen to call it */
    FRAME_HANDLER, /* a root too: the frames below do not pay for it */
};

struct frame {
    uint64_t stack_pointer; /* once the call was made; the frame is over when that is passed */
    uint32_t function;      /* NONE for a root that has yet to run */
    uint32_t callee;
    uint32_t arc; /* for a root, the step that it began at */
    uint8_t kind, flags;
    uint8_t level;                   /* how many outer calls of the function there are, below the settings' `levels` */
    bool has_found;                  /* `found` is not all zero */
    uint64_t began[CG_STATIC_COUNT]; /* the account's `totals` */
    uint64_t found[FOUND_EVENTS];    /* the other events since then, but for those of the frames above */
    uint32_t jumps;                  /* how many frames in a row below it were left by a jump */
};

/* Where the thread stands between two spans. */
struct position {
    const struct span *last; /* or NULL */
    uint64_t stack_pointer;  /* before the branch that ended it */
    uint32_t function;       /* that the next span is in unless a frame begins or ends; NONE if one is sure to */
    bool is_collecting;
};

/* Memory that grows by moving, since there is too little address space for arrays in every thread. New rows are zero.
 */
struct rows {
    void *first;
    uint32_t count, capacity;
};

void rows_grow(struct rows *rows, size_t capacity, size_t row_size);

static inline void *rows_at(struct rows *rows, size_t row, size_t row_size) {
    if (__builtin_expect(row >= rows->capacity, false)) {
        rows_grow(rows, row + 1, row_size);
    }
    return (char *)rows->first + row * row_size;
}

#define ROWS_AT(rows, type, row) ((type *)rows_at(rows, row, sizeof(type)))
#define ROWS_PUSH(rows, type) ROWS_AT(rows, type, (rows)->count++)

struct ran {
    const struct span *span;
    uint32_t level;
};

/* Where the findings of one counter have lately gone. A program may miss the cache at every tenth instruction. */
struct outlet {
    uint32_t counter; /* one more than that, or 0 */
    uint32_t row;     /* of `amounts`, which knows the level and the event */
};

enum { OUTLETS = 1 << 10 };

struct account {
    struct position position;
    struct frame *top;
    uint64_t totals[CG_STATIC_COUNT]; /* that it has collected; only differences matter */
    struct rows frames;
    struct rows interrupted;   /* a position for each FRAME_HANDLER */
    struct rows depths;        /* by callee: how many of its frames there are */
    struct rows runs;          /* by span and level */
    struct rows ran;           /* those of them that are not 0 */
    struct rows amounts, arcs; /* of struct counts_dump_cost and counts_dump_call */
    struct map amounts_by_key, arcs_by_key;
    struct outlet outlets[OUTLETS];
    struct predictor predictor;

    uint32_t number;       /* from 1; 0 for a child process in the same memory */
    struct thread *thread; /* that had it last */
    bool is_in_use;        /* by a reader of the log */
    bool is_executing;     /* its thread is in an exec */
    struct account *next;
};

static inline struct counts_dump_call *account_arc(const struct account *account, uint32_t arc) {
    return (struct counts_dump_call *)account->arcs.first + arc;
}

static inline void frame_add_found(struct frame *frame, unsigned place, uint64_t amount) {
    frame->found[place] += amount;
    frame->has_found = true;
}

/* ---- account.c ---- */

/* Ends all frames, and has the next span begin a root. */
void account_restart(struct account *account);

/* Control has come to that span, from `position.last`, and it is not plain that the top frame goes on. */
void account_arrive(struct account *account, const struct span *span);

void account_enter_handler(struct account *account, uint64_t stack_pointer);
void account_leave_handler(struct account *account);

/* Charges a step of the top frame, if the thread is collecting. Returns the row of `amounts` that took it, or NONE. */
uint32_t account_charge(struct account *account, uint32_t step, enum callgrind_event event, uint64_t amount);

/* Gives the arcs what their open frames have cost so far. */
void account_settle(struct account *account);

/* ---- follow.c ---- */

void follow_start(void);
void account_follow(struct account *account, struct batch *batch);

/* ---- dump.c. Callers hold the engine's lock. ---- */

extern struct accounts {
    struct account *first; /* in the order that they were made */
    uint32_t parts;        /* that this process has dumped */
    struct counts_origin origin;
} accounts;

/* Tells the collector of something that has no costs. */
void dump_announce(enum counts_dump_kind kind, const struct thread *thread);

/* Hands over the costs and zeroes them. Where threads are kept apart, any but the last dump is of that account alone.
 * The name of the function that has `step` follows the trigger, unless that is NONE. */
void dump_costs(struct account *account, enum counts_dump_kind kind, const char *trigger, uint32_t step);

void dump_zero(struct account *account);
