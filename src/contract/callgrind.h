/* `tally valgrind`: costs as Callgrind and Cachegrind define them, and the dumps in which the engine hands them over.
 *
 * The engine fills DUMP_COSTS, DUMP_CALLS and the header's `dump`, sends REQUEST_DUMP, and waits until the collector
 * has written its files. So they exist by the time that the process ends, as Valgrind's do. */
#pragma once

#include "contract/base.h"

#define CALLGRIND_EVENTS(X)  \
    X(IR, Ir)                \
    X(DR, Dr)                \
    X(DW, Dw)                \
    X(BC, Bc)                \
    X(BI, Bi)                \
    X(GE, Ge)                \
    X(I1MR, I1mr)            \
    X(D1MR, D1mr)            \
    X(D1MW, D1mw)            \
    X(ILMR, ILmr)            \
    X(DLMR, DLmr)            \
    X(DLMW, DLmw)            \
    X(BCM, Bcm)              \
    X(BIM, Bim)              \
    X(SYSCALLS, sysCount)    \
    X(SYSCALL_TIME, sysTime) \
    X(SYSCALL_CPU_TIME, sysCpuTime)

enum callgrind_event {
#define X(NAME, name) CG_##NAME,
    CALLGRIND_EVENTS(X)
#undef X
        CG_EVENT_COUNT,
    CG_STATIC_COUNT = CG_I1MR, /* the events before this follow from the code, but for iterations */
    CG_RUNS = CG_EVENT_COUNT,  /* in place of an event: see struct counts_dump_cost */
};

/* The numbers of Valgrind's client requests. */
enum callgrind_request {
    RUNNING_ON_VALGRIND = 0x1001,
    CALLGRIND_DUMP = 0x43540000,
    CALLGRIND_ZERO,
    CALLGRIND_TOGGLE,
    CALLGRIND_DUMP_NAMED,
    CALLGRIND_START,
    CALLGRIND_STOP,
    CACHEGRIND_START = 0x43470000,
    CACHEGRIND_STOP,
};

/* How a process exits when its files cannot be written. */
enum { CG_STATUS_FAILED = 1 };

enum callgrind_mode { CG_OFF, CG_CALLGRIND, CG_CACHEGRIND };

enum { CG_MOST_LEVELS = 16, CG_MOST_PATTERNS = 512 };

struct counts_callgrind {
    uint32_t mode;
    uint32_t events;    /* a set of 1 << CG_* */
    uint32_t levels;    /* how many depths of recursion are told apart, from 1 to CG_MOST_LEVELS */
    uint32_t time_unit; /* of CG_SYSCALL_TIME, in nanoseconds */
    uint32_t cpu_level; /* of the processor's psABI */
    bool instruments_at_start, collects_at_start, separates_threads, follows_execs;
    bool inherits_instrumenting; /* after an exec it is as it was before */
    bool has_triggers;           /* some function may dump or zero the costs */
    char skipped_programs[CG_MOST_PATTERNS], skipped_arguments[CG_MOST_PATTERNS]; /* globs, separated by commas */
};

/* Valgrind's globs have only `*` and `?`. The pattern ends at a NUL or at `end`. */
static inline bool callgrind_glob_matches(const char *pattern, char end, const char *text) {
    const char *after_star = 0, *retry = text;
    for (;;) {
        bool is_over = *pattern == '\0' || *pattern == end;
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*text == '\0') {
            return is_over;
        } else if (!is_over && (*pattern == '?' || *pattern == *text)) {
            pattern++;
            text++;
        } else if (after_star != 0) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
}

/* An instruction of a block, with what one run of it counts. A block's steps are in a row. */
struct counts_step {
    uint32_t block;
    uint16_t offset; /* in bytes */
    uint8_t events[CG_STATIC_COUNT];
    uint8_t only_writes; /* so its misses are those of a write, even if it reads first */
};

/* An amount of an event for one step; or, with CG_RUNS, how often some steps in a row ran. */
struct counts_dump_cost {
    uint32_t step;
    uint8_t steps;
    uint8_t event;
    uint8_t level; /* how many outer calls of the same function there were, below `levels` */
    uint64_t amount;
};

/* Calls, or jumps to another function, with all that ran until they returned. */
struct counts_dump_call {
    uint32_t from, to; /* steps */
    uint8_t from_level, to_level;
    uint8_t is_skipped; /* it is not shown: `events` are the callee's own, and count as those of `from` */
    uint64_t count;
    uint64_t events[CG_EVENT_COUNT];
};

enum counts_dump_kind {
    DUMP_STARTED, /* a new program; this and the next have no costs */
    DUMP_FORKED,  /* `pid` may be that of a child which shares this file */
    DUMP_PART,
    DUMP_LAST_PART,
    DUMP_ENDED, /* comes after the last parts, with no costs */
    DUMP_KIND_COUNT
};

/* What a program started with. */
struct counts_origin {
    struct counts_text path, folder, environment;
};

struct counts_dump {
    uint64_t key; /* as in the request; no other file has it */
    uint32_t kind;
    uint32_t pid, parent_pid;
    uint32_t part, thread; /* from 1; `thread` is 0 for all together */
    struct counts_text trigger;
    uint32_t step; /* in the function whose name follows the trigger; or COUNTS_NONE */
    struct counts_origin origin;
};
