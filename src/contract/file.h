/* The counts file.
 *
 * Each process image (what lies between two execs, or a fork and an exec) has one sparse memfd of COUNTS_FILE_SIZE
 * bytes, made with MFD_ALLOW_SEALING. It holds a header, append-only tables at fixed offsets, and banks of counters.
 * Nothing is on disk, and SIGKILL loses only the path that each running thread was on. The program can write to the
 * file, so the collector trusts nothing in it.
 *
 * Launch. The collector makes the first file, fills `settings` and `launch`, and executes the engine with the
 * program's argv, the file's descriptor left open, and COUNTS_FD_VARIABLE as the whole environment. Later files reach
 * the collector over its socket, each before the file of its parent or predecessor is unmapped.
 *
 * End. A file past COUNTS_LAUNCHING is final once F_SEAL_WRITE succeeds, that is, once no process maps it. */
#pragma once

#include "contract/callgrind.h"
#include "contract/calls.h"
#include "contract/code.h"
#include "contract/notes.h"
#include "contract/opcodes.h"
#include "contract/regions.h"
#include "contract/saved.h"
#include "contract/settings.h"
#include "contract/threads.h"

#define COUNTS_MAGIC UINT64_C(0x31544e43594c4154)
#define COUNTS_FD_VARIABLE "TALLY_COUNTS_FD"

/* No row refers to a later table. */
#define COUNTS_TABLES(X)                               \
    X(TEXT, char)                                      \
    X(MAPPINGS, struct counts_mapping)                 \
    X(CODE, uint8_t)                                   \
    X(BLOCKS, struct counts_block)                     \
    X(PATHS, struct counts_path)                       \
    X(COUNTERS, struct counts_counter)                 \
    X(THREADS, struct counts_thread)                   \
    X(REGIONS, struct counts_region)                   \
    X(AMOUNTS, struct counts_amount)                   \
    X(BANKS, struct counts_bank)                       \
    X(CONTEXTS, struct counts_context)                 \
    X(CONTEXT_SUMS, struct counts_context_sum)         \
    X(SHARES, struct counts_share)                     \
    X(SLICES, struct counts_slice)                     \
    X(STEPS, struct counts_step)                       \
    X(DUMP_COSTS, struct counts_dump_cost)             \
    X(DUMP_CALLS, struct counts_dump_call)             \
    X(SCRIPT_FUNCTIONS, struct counts_script_function) \
    X(SCRIPT_CONTEXTS, struct counts_script_context)   \
    X(SCRIPT_CELLS, struct counts_script_cell)         \
    X(SCRIPT_AMOUNTS, struct counts_script_amount)     \
    X(NOTES, struct counts_note)

enum counts_table {
#define X(NAME, type) TABLE_##NAME,
    COUNTS_TABLES(X)
#undef X
        TABLE_COUNT,
    TABLE_FIRST_SAVED = TABLE_CODE, /* see saved.h */
};

static const uint16_t counts_row_sizes[TABLE_COUNT] = {
#define X(NAME, type) sizeof(type),
    COUNTS_TABLES(X)
#undef X
};

#define COUNTS_TABLE_SPAN (UINT64_C(1) << 32)
#define COUNTS_FILE_SIZE (UINT64_C(1) << 44)

static inline uint64_t counts_table_offset(enum counts_table table) {
    return (table + UINT64_C(1)) * COUNTS_TABLE_SPAN;
}

/* The banks that are not deposits follow the tables, each with room for `capacity` counters. */
static inline uint64_t counts_bank_offset(uint32_t capacity, uint32_t place) {
    return counts_table_offset(TABLE_COUNT) + (uint64_t)place * capacity * sizeof(uint64_t);
}

enum { COUNTS_SOCKETS = 2 };

/* A connection to one of the collector's sockets that is kept open. The inode is 0 if there is none. */
struct counts_lifeline {
    uint64_t inode;
    int32_t fd;
};

struct counts_launch {
    struct counts_text path; /* as given to execve; a script will do */
    struct counts_text environment;
    struct counts_text
        regions; /* that the exec was made in, outermost first: for each a byte of its kind, and its name */
    struct counts_text filters; /* of seccomp, in a form that only the engine knows */
    struct counts_lifeline lifelines[COUNTS_SOCKETS];
    int32_t program_fd;   /* the ELF file, open; or -1 if the engine is to resolve `path` */
    uint32_t is_first;    /* of the run */
    uint32_t is_untraced; /* as far as the engine before knew */
    uint32_t is_unnamed;  /* the exec gave only a descriptor, both of the program and of this engine */
};

enum counts_state {
    COUNTS_LAUNCHING, /* no engine has mapped the file yet */
    COUNTS_ABANDONED, /* the exec that it was made for failed */
    COUNTS_RUNNING,   /* if final, the process was killed */
    COUNTS_EXECUTED,  /* ended in an exec */
    COUNTS_EXITED,
    COUNTS_FAILED, /* the engine gave up: see `failure` */
};

/* What the collector has seen in /proc, where it looks from time to time. */
enum counts_tracer {
    TRACER_NONE,
    TRACER_ATTACHED,
    TRACER_LEFT, /* until the engine has taken note */
};

/* The events that tools have added, which are the same in every process of a run. They are complete before the engine
 * first speaks to the collector. */
struct counts_added_events {
    uint32_t is_complete;
    uint32_t count;
    struct counts_event_name names[EVENT_LIMIT - EVENT_COUNT];
};

struct counts_header {
    uint64_t magic;
    struct counts_settings settings;
    struct counts_launch launch;
    struct counts_added_events events;
    struct counts_dump dump;
    struct counts_bases bases;
    uint64_t renewal; /* not 0 from a REQUEST_FOLD until what was folded has been emptied */
    uint32_t copiers; /* forked children that have yet to copy the tables */
    uint32_t state;
    uint32_t pid;
    uint32_t tracer;            /* a counts_tracer */
    uint32_t forked;            /* began as a fork: its tables start as a copy of its parent's, its banks empty */
    uint32_t lost_children;     /* forked children that could not get a file to the collector, and ran uncounted */
    uint32_t variations;        /* a set of 1 << VARIATION_* */
    uint32_t bank_capacity;     /* in counters */
    struct counts_text command; /* argv, as a list */
    uint32_t rows[TABLE_COUNT]; /* raised after the rows are written */
    uint32_t failure_status;    /* a counts_status, which is also how the process exited */
    char failure[1024];         /* one line for the user */
};
