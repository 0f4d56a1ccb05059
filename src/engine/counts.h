/* The counts file: all that the engine and the collector share.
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
 * End. A file past COUNTS_LAUNCHING is final once F_SEAL_WRITE succeeds, that is, once no process maps it.
 *
 * Counting. A block is a run of instructions. A path is a block with the path that led to it, back to the head of its
 * trace. A counter of kind COUNTS_RUNS says how often a path ran to its end. So a block ran as often as all paths
 * through it together. Single counters may be negative; sums wrap modulo 2^64 and come out right. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define COUNTS_MAGIC UINT64_C(0x31544e43594c4154)
#define COUNTS_FD_VARIABLE "TALLY_COUNTS_FD"
#define COUNTS_NONE UINT32_MAX

/* The exact events, in the order of every `events` array here. */
#define COUNTS_EVENTS(X)                          \
    X(INSTRUCTIONS, instructions)                 \
    X(LOADS, loads)                               \
    X(STORES, stores)                             \
    X(PREFETCHES, prefetches)                     \
    X(BRANCHES, branches)                         \
    X(CONDITIONAL_BRANCHES, conditional_branches) \
    X(CALLS, calls)                               \
    X(RETURNS, returns)                           \
    X(INDIRECT_BRANCHES, indirect_branches)       \
    X(SYSCALLS, syscalls)                         \
    X(REP_ITERATIONS, rep_iterations)

enum counts_event {
#define X(NAME, name) EVENT_##NAME,
    COUNTS_EVENTS(X)
#undef X
        EVENT_COUNT,
    /* What simulated caches add. Extra reads and writes are the accesses beyond one for each load and store. */
    EVENT_EXTRA_READS = EVENT_COUNT,
    EVENT_EXTRA_WRITES,
    EVENT_I1_MISSES,
    EVENT_D1_READ_MISSES,
    EVENT_D1_WRITE_MISSES,
    EVENT_LL_INSTRUCTION_MISSES,
    EVENT_LL_READ_MISSES,
    EVENT_LL_WRITE_MISSES,
    EVENT_COUNT_WITH_CACHES
};

/* Bytes in the TEXT table. Strings end in a NUL, which `size` includes; a list is strings back to back. */
struct counts_text {
    uint32_t offset, size;
};

/* ---- Code ---- */

/* One byte that describes an instruction, so that counting needs no decoder. */
enum {
    SHAPE_LENGTH = 0x0f,
    SHAPE_LOAD = 0x10,
    SHAPE_STORE = 0x20,
    SHAPE_PREFETCH = 0x40,
};

/* What the last instruction of a block is. No other instruction of a block is a branch or a system call. */
enum counts_ending {
    ENDING_PLAIN,
    ENDING_JUMP,
    ENDING_CONDITIONAL,
    ENDING_CALL,
    ENDING_INDIRECT_JUMP,
    ENDING_INDIRECT_CALL,
    ENDING_RETURN,
    ENDING_SYSCALL,
    ENDING_COUNT
};

/* The events of one instruction, as a set of 1 << EVENT_*. `ending` is ENDING_PLAIN for all but a block's last. */
static inline unsigned counts_instruction_events(uint8_t shape, enum counts_ending ending) {
    enum { BRANCH = 1 << EVENT_BRANCHES, CALL = BRANCH | 1 << EVENT_CALLS, INDIRECT = 1 << EVENT_INDIRECT_BRANCHES };
    static const uint16_t of_ending[ENDING_COUNT] = {
        [ENDING_JUMP] = BRANCH,
        [ENDING_CONDITIONAL] = BRANCH | 1 << EVENT_CONDITIONAL_BRANCHES,
        [ENDING_CALL] = CALL,
        [ENDING_INDIRECT_JUMP] = BRANCH | INDIRECT,
        [ENDING_INDIRECT_CALL] = CALL | INDIRECT,
        [ENDING_RETURN] = BRANCH | 1 << EVENT_RETURNS,
        [ENDING_SYSCALL] = 1 << EVENT_SYSCALLS,
    };
    return 1U << EVENT_INSTRUCTIONS | (shape >> 4 & 7U) << EVENT_LOADS | of_ending[ending];
}

/* Blocks may overlap, and may run past the end of a function. Changed code gets new blocks at the old addresses. */
struct __attribute__((packed, aligned(4))) counts_block {
    uint64_t address;
    uint32_t mapping;
    uint32_t code; /* in the CODE table: `size` bytes of machine code, then one shape for each instruction */
    uint16_t size;
    uint8_t instructions;
    uint8_t ending;
};

struct counts_path {
    uint32_t parent; /* an earlier path, all of whose instructions ran first, or COUNTS_NONE */
    uint32_t block;
};

/* Past COUNTS_RUNS, a counter holds an amount of one event for one instruction: the last of its `instructions`. */
enum counts_counter_kind {
    COUNTS_RUNS,
    COUNTS_REP_ITERATIONS, /* the events that follow this one have the kinds that follow */
    COUNTS_LAST_AMOUNT = COUNTS_REP_ITERATIONS + EVENT_LL_WRITE_MISSES - EVENT_REP_ITERATIONS,
    COUNTS_KIND_COUNT
};

static inline bool counts_is_amount(enum counts_counter_kind kind) {
    return kind >= COUNTS_REP_ITERATIONS && kind <= COUNTS_LAST_AMOUNT;
}

static inline enum counts_event counts_amount_event(enum counts_counter_kind kind) {
    return kind - COUNTS_REP_ITERATIONS + EVENT_REP_ITERATIONS;
}

/* Row N of the COUNTERS table gives the meaning of word N of every bank. A row that is all zero stands for nothing, and
 * may get a meaning later. */
struct counts_counter {
    uint32_t path;
    uint16_t instructions; /* how much of the path's own block ran; less than all where a signal cut it short */
    uint16_t kind;
};

enum counts_mapping_kind {
    MAPPING_FILE,
    MAPPING_VDSO,      /* `path` holds a copy of the ELF image */
    MAPPING_ANONYMOUS, /* JIT code, in anonymous memory or a memfd */
};

/* Where code came from. The byte at `address` is at offset `address - base` of the file. */
struct counts_mapping {
    uint64_t base;
    uint64_t device, inode, size, modified_ns; /* to tell whether `path` is still that file */
    struct counts_text path;
    uint32_t kind;
    uint32_t unused;
};

/* ---- Threads ---- */

/* A vfork child is a thread with a pid of its own. After an exec the same pid and tid go on in the next file. */
struct counts_thread {
    uint32_t pid, tid, parent_pid;
    uint32_t unused;
    char name[16];
};

/* One thread at a time owns a bank; when it ends, the bank passes to a later thread with its counts in it. */
struct counts_bank {
    uint32_t thread; /* the last owner: it made all counts that no share claims */
    uint32_t region; /* see counts_bank_region; COUNTS_NONE outside all regions */
};

/* What an earlier owner added to a bank. */
struct counts_share {
    uint32_t thread, bank;
    uint64_t events[EVENT_COUNT_WITH_CACHES];
};

/* ---- Regions ---- */

enum counts_region_kind {
    REGION_MARKED,    /* costs what the banks of it and of the regions inside it hold */
    REGION_FUNCTIONS, /* the chosen functions: the banks with BANK_IN_FUNCTION, and no others, are to be reported */
    REGION_COLLECTED, /* the banks with BANK_COLLECTING */
    REGION_SUMMED,    /* costs `events` */
    REGION_KIND_COUNT
};

/* One name may have several rows, under different parents. No marked region lies inside one of the same name. */
struct counts_region {
    uint32_t kind;
    uint32_t parent; /* an earlier row, or COUNTS_NONE */
    struct counts_text name;
    uint64_t entries;
    uint64_t events[EVENT_COUNT_WITH_CACHES];
};

enum counts_bank_flag { BANK_IN_FUNCTION = 1, BANK_COLLECTING = 2 };

/* A bank's `region` combines its innermost marked region, which may be COUNTS_NONE, with a set of flags. */
static inline uint32_t counts_bank_region(uint32_t marker, unsigned flags) {
    return ((marker + 1) << 2 | flags) - 1;
}

static inline uint32_t counts_bank_marker(uint32_t region) {
    return ((region + 1) >> 2) - 1;
}

static inline unsigned counts_bank_flags(uint32_t region) {
    return (region + 1) & 3;
}

/* ---- Opcodes ---- */

/* The value of a HOOK_HANDLER is the handler's number and these flags. */
enum {
    HANDLER_NUMBER = (1 << 24) - 1,
    HANDLER_FUSED = 1 << 24,   /* reaching it in any way is an execution; otherwise only an indirect branch is */
    HANDLER_RETURNS = 1 << 25, /* the loop calls it, and what the loop does next is its cost too */
};

enum counts_step_entry {
    STEP_CONTINUES,
    STEP_EXECUTES, /* it starts an execution of `handler`, which follows one of `other` */
    STEP_SHARES,   /* it starts with the code of `other`, which `handler` reached directly */
    STEP_AMOUNT,   /* not a path, but `handler`'s part of the amount in row `other` of COUNTERS */
};

/* The end of a path, as one thread ran it on behalf of one handler. Rows with no `amount` mean nothing. */
struct counts_step {
    uint64_t amount;
    uint32_t path;
    uint32_t handler, other; /* numbers, or COUNTS_NONE */
    uint16_t blocks;         /* how many of the path's last blocks */
    uint8_t instructions;    /* of the very last */
    uint8_t entry;
};

/* ---- Calling contexts ---- */

enum counts_arrival {
    ARRIVAL_CALL,
    ARRIVAL_JUMP,
    ARRIVAL_BLOCK, /* from the start of a function whose bounds the engine does not know, to a later block */
};

/* A function as reached from a context. It cost its `lanes` and its row of CONTEXT_SUMS, if it has one. */
struct counts_context {
    uint32_t parent;   /* an earlier row, or COUNTS_NONE */
    uint32_t function; /* the engine's own number for it */
    uint32_t block;    /* with `instruction`, a place in the function */
    uint8_t instruction;
    uint8_t arrival;
    uint16_t unused;
    uint64_t lanes[2];
};

struct counts_context_sum {
    uint32_t context;
    uint32_t unused;
    uint64_t entries;
    uint64_t events[EVENT_COUNT_WITH_CACHES];
};

/* The commonest events share two words, so that two additions count them all. The top 12 bits count entries. */
static const struct counts_lane {
    uint8_t event, word, shift, bits;
} counts_lanes[] = {
    {EVENT_INSTRUCTIONS, 0, 0, 16},
    {EVENT_LOADS, 0, 16, 16},
    {EVENT_STORES, 0, 32, 16},
    {EVENT_BRANCHES, 0, 48, 16},
    {EVENT_CONDITIONAL_BRANCHES, 1, 0, 16},
    {EVENT_CALLS, 1, 16, 12},
    {EVENT_RETURNS, 1, 28, 12},
    {EVENT_INDIRECT_BRANCHES, 1, 40, 12},
};

#define COUNTS_ONE_ENTRY (UINT64_C(1) << 52)

/* No lane of 16 bits outruns the first. */
static inline bool counts_lanes_are_half_full(const uint64_t lanes[2]) {
    return ((lanes[0] & 0x8000) | (lanes[1] & UINT64_C(0x800800800800) << 16)) != 0;
}

/* Adds one of each event that has a lane, of a set of 1 << EVENT_*. */
static inline void counts_pack_events(uint64_t lanes[2], unsigned events) {
#pragma GCC unroll 8
    for (unsigned i = 0; i < sizeof counts_lanes / sizeof *counts_lanes; i++) {
        lanes[counts_lanes[i].word] += (uint64_t)(events >> counts_lanes[i].event & 1) << counts_lanes[i].shift;
    }
}

/* Adds to `events`, and returns the entries. */
static inline uint64_t counts_unpack_lanes(uint64_t *events, const uint64_t lanes[2]) {
#pragma GCC unroll 8
    for (unsigned i = 0; i < sizeof counts_lanes / sizeof *counts_lanes; i++) {
        struct counts_lane lane = counts_lanes[i];
        events[lane.event] += lanes[lane.word] >> lane.shift & ((1U << lane.bits) - 1);
    }
    return lanes[1] / COUNTS_ONE_ENTRY;
}

/* ---- Notes ---- */

enum counts_note_kind {
    NOTE_UNCOUNTED,   /* something ran uncounted, unless `value` is 0; `text` says what and why */
    NOTE_WARNING,     /* `text` is for the user */
    NOTE_JIT_OBJECT,  /* GDB JIT interface: `text` is the ELF object registered, `value` its entry's address */
    NOTE_JIT_REMOVED, /* the entry at `value` was unregistered */
    NOTE_PERF_MAP,    /* the perf map at path `text` has grown to `value` bytes */
    NOTE_JITDUMP,     /* the same for a jitdump */
    NOTE_SUM,         /* `value` is the sum that the HOOK_SUM_* describe, as the process exited */
};

/* The engine starts new blocks for every address that a JIT names anew, so `blocks` dates a name exactly, provided
 * that the JIT wrote it out before running the code. */
struct counts_note {
    uint32_t kind;
    uint32_t blocks; /* how many blocks there were at the time */
    uint64_t value;
    struct counts_text text;
};

/* ---- Hooks: the engine reads no symbols, so it asks the collector ---- */

enum counts_hook_kind {
    HOOK_JIT_REGISTER,    /* __jit_debug_register_code */
    HOOK_JIT_DESCRIPTOR,  /* __jit_debug_descriptor */
    HOOK_CHOSEN_FUNCTION, /* the start of a function that `only_in_functions` is about */
    HOOK_HANDLER,         /* where an interpreter's code for an opcode starts */
    HOOK_SUM_ROWS,        /* a pointer to rows of `value >> 16` bytes, with a 64-bit word at offset `value & 0xffff` */
    HOOK_SUM_COUNT,       /* a 32-bit number; there are `value` more rows than that */
    HOOK_FUNCTION,        /* from here to the next of these, in rising order, code is in one function */
    HOOK_KIND_COUNT
};

/* The value of a HOOK_FUNCTION is flags plus BOUND_NUMBER times a number for the function, less than that of the rows.
 */
enum { BOUND_ENTRY = 1, BOUND_STUB = 2, BOUND_NUMBER = 4 };

struct counts_hook {
    uint64_t address; /* in the process */
    uint32_t kind;
    uint32_t value;
};

/* One message on a new connection to the collector's SOCK_SEQPACKET socket. */
enum counts_request_kind {
    REQUEST_ADOPT, /* carries a new counts file by SCM_RIGHTS; no reply */
    REQUEST_HOOKS, /* carries `mapping`'s file name in `path`; the reply is messages of counts_hook rows, then EOF */
};

enum { COUNTS_HOOKS_PER_MESSAGE = 1024 };

struct counts_request {
    uint8_t token[16];
    uint32_t kind;
    uint32_t wanted; /* a set of 1 << HOOK_* */
    struct counts_mapping mapping;
    char path[4096];
};

/* ---- The file ---- */

/* No row refers to a later table. */
#define COUNTS_TABLES(X)                       \
    X(TEXT, char)                              \
    X(CODE, uint8_t)                           \
    X(MAPPINGS, struct counts_mapping)         \
    X(BLOCKS, struct counts_block)             \
    X(PATHS, struct counts_path)               \
    X(COUNTERS, struct counts_counter)         \
    X(THREADS, struct counts_thread)           \
    X(REGIONS, struct counts_region)           \
    X(BANKS, struct counts_bank)               \
    X(CONTEXTS, struct counts_context)         \
    X(CONTEXT_SUMS, struct counts_context_sum) \
    X(SHARES, struct counts_share)             \
    X(STEPS, struct counts_step)               \
    X(NOTES, struct counts_note)

enum counts_table {
#define X(NAME, type) TABLE_##NAME,
    COUNTS_TABLES(X)
#undef X
        TABLE_COUNT
};

#define COUNTS_TABLE_SPAN (UINT64_C(1) << 32)
#define COUNTS_TABLE_OFFSET(table) (((table) + UINT64_C(1)) * COUNTS_TABLE_SPAN)
#define COUNTS_BANK_OFFSET(header, bank) \
    (COUNTS_TABLE_OFFSET(TABLE_COUNT) + (uint64_t)(bank) * (header)->bank_capacity * sizeof(uint64_t))
#define COUNTS_FILE_SIZE (UINT64_C(1) << 44)

enum counts_cache_level { CACHE_I1, CACHE_D1, CACHE_LL, CACHE_LEVELS };
enum { COUNTS_MAX_L1_LINES = 1 << 13, COUNTS_MAX_WAYS = 1024 };

/* A simulated cache. Its lines are a power of two, and the last level's are the longest. */
struct counts_cache {
    uint32_t sets, ways, line_bytes;
};

enum { COUNTS_MOST_CORES = 64, COUNTS_REPEAT_MEMORY = 16 << 20, COUNTS_MOST_FILE_USES = 1 << 18 };

#define COUNTS_REPEAT_HOME "/tally-home"

struct counts_repeat {
    uint32_t enabled;
    uint32_t cpu_level; /* 2 or 3, of the x86-64 psABI; 0 for the real processor */
    uint32_t cores;
    int32_t segment; /* System V memory for the engines to share: COUNTS_REPEAT_MEMORY bytes, zero but for the token */
    uint64_t seed;
    uint64_t secret[2];      /* the key to the random streams; if zero, they follow from the seed alone */
    uint64_t date_ns;        /* when the run begins, since 1970 */
    uint64_t memory_bytes;   /* of the machine that the program is shown */
    uint32_t shows_topology; /* control groups, NUMA nodes and the cores' folders are not hidden */
    uint32_t logs_files;     /* fill `file_uses` */
    uint32_t clock_shift;    /* work and readings move the clock 2^this times as fast as usual */
    uint32_t wait_shift;     /* sleeps, timeouts and timers run out 2^this times as soon, in real time */
    char home[128];          /* the real folder that COUNTS_REPEAT_HOME stands for */
};

enum counts_file_action {
    FILE_LOOKED_FOR, /* also any call that failed */
    FILE_CREATED,
    FILE_WRITTEN,
    FILE_UPDATED, /* opened for both reading and writing */
    FILE_REMOVED,
};

struct counts_file_use {
    uint64_t folder; /* from its device and inode */
    uint32_t name;   /* a hash; 0 for the list of the folder's names */
    uint32_t action;
};

/* The start of the System V memory, which the collector reads after the run. */
struct counts_repeat_log {
    uint8_t token[16];
    uint64_t clock_readings;
    uint32_t saw_work_take_time; /* the program read a clock that its instructions had moved */
    uint32_t wait_ran_out;
    uint64_t file_use_count; /* may be more than there was room for */
    struct counts_file_use file_uses[COUNTS_MOST_FILE_USES];
};

/* What a repeatable run has met that may be different next time. */
enum counts_variation {
    VARIATION_THREADS,
    VARIATION_PROCESSES,
    VARIATION_TIMERS,
    VARIATION_FOLDER,
    VARIATION_NAME_TAKEN,
    VARIATION_ESTRANGED, /* a process could not use the shared memory */
    VARIATION_INPUT,
    VARIATION_COUNT
};

/* Passed on unchanged to every child. Zero is the default for each option. */
struct counts_settings {
    char socket[64]; /* the collector's abstract socket name, without the leading NUL; ends in a NUL */
    uint8_t token[16];
    uint32_t skip_children;       /* count the first process alone, through its execs */
    uint32_t only_in_functions;   /* ask for HOOK_CHOSEN_FUNCTION, and count those with all they call apart */
    uint32_t opcodes;             /* fill the STEPS table */
    uint32_t max_contexts;        /* of each process; 0 if calls are not followed */
    uint32_t trace_threshold;     /* for tests: runs of a branch before it heads a trace, a power of two up to 256 */
    uint32_t cache_kib;           /* for tests: the size of the code cache */
    uint32_t lavish_instructions; /* for tests: how many are traced before the program counts as large */
    struct counts_cache caches[CACHE_LEVELS]; /* all zero if none are simulated */
    struct counts_repeat repeat;
};

struct counts_launch {
    struct counts_text path; /* as given to execve; a script will do */
    struct counts_text environment;
    int32_t program_fd; /* the ELF file, open; or -1 if the engine is to resolve `path` */
};

enum counts_state {
    COUNTS_LAUNCHING, /* no engine has mapped the file yet */
    COUNTS_ABANDONED, /* the exec that it was made for failed */
    COUNTS_RUNNING,   /* if final, the process was killed */
    COUNTS_EXECUTED,  /* ended in an exec */
    COUNTS_EXITED,
    COUNTS_FAILED, /* the engine gave up: see `failure` */
};

struct counts_header {
    uint64_t magic;
    struct counts_settings settings;
    struct counts_launch launch;
    uint32_t state;
    uint32_t pid;
    uint32_t forked;            /* began as a fork: its tables start as a copy of its parent's, its banks empty */
    uint32_t lost_children;     /* forked children that could not get a file to the collector, and ran uncounted */
    uint32_t variations;        /* a set of 1 << VARIATION_* */
    uint32_t contexts_merged;   /* there was no room for all of them */
    uint32_t bank_capacity;     /* in counters */
    struct counts_text command; /* argv, as a list */
    uint32_t rows[TABLE_COUNT]; /* raised after the rows are written */
    uint32_t failure_status;    /* 125, 126 or 127, which is also how the process exited */
    char failure[1024];         /* one line for the user */
};
