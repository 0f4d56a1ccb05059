/* Repeatable runs: the world that the program is shown, and what the collector learns of its use. */
#pragma once

#include "contract/aliases.h"
#include "contract/stopwatch.h"

#include <stdint.h>

enum {
    COUNTS_MOST_CORES = 64,
    COUNTS_REPEAT_MEMORY = 24 << 20,
    COUNTS_SCHEDULE_MEMORY = 6 << 20,
    COUNTS_MOST_FILE_USES = 1 << 18,
    COUNTS_CLAIMS = 1 << 16,
};

#define COUNTS_REPEAT_HOME "/tally-home"

struct counts_repeat {
    uint32_t enabled;
    uint32_t is_portable; /* it is to count the same on another machine, and in another checkout */
    uint32_t cpu_level;   /* of the processor's psABI; 0 for the real processor */
    uint32_t cores;
    int32_t segment; /* System V memory for the engines to share: COUNTS_REPEAT_MEMORY bytes, zero but for the token */
    uint32_t is_scheduled;     /* one thread of the run runs at a time, in an order that repeats */
    int32_t schedule_segment;  /* the same for the schedule, with COUNTS_SCHEDULE_MEMORY bytes */
    int32_t claims_segment;    /* COUNTS_CLAIMS words that all runs of this user share, for temporary names; or -1 */
    uint32_t shows_real_files; /* with their paths and dates */
    uint64_t variant;          /* of the schedule and of addresses; it is no secret, as the seed may be */
    uint64_t order;            /* another variant, of the schedule alone */
    uint64_t seed;
    uint64_t secret[2];      /* the key to the random streams; if zero, they follow from the seed alone */
    uint64_t date_ns;        /* when the run begins, since 1970 */
    uint64_t memory_bytes;   /* of the machine that the program is shown */
    uint32_t shows_topology; /* control groups, NUMA nodes and the cores' folders are not hidden */
    uint32_t logs_files;     /* fill `file_uses` */
    uint32_t clock_shift;    /* work and readings move the clock 2^this times as fast as usual */
    uint32_t wait_shift;     /* sleeps, timeouts and timers run out 2^this times as soon, in real time */
    char home[128];          /* the real folder that COUNTS_REPEAT_HOME stands for */
    struct counts_aliases aliases;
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

/* The start of the System V memory, which the collector writes before the run and reads after it. */
struct counts_repeat_log {
    uint8_t token[16];
    uint64_t clock_readings;
    uint32_t saw_work_take_time; /* the program read a clock that its instructions had moved */
    uint32_t wait_ran_out;
    uint32_t loader_cache_size; /* 0 if the loader gets the real one */
    uint8_t loader_cache[256 << 10];
    struct counts_stopwatch stopwatch;
    uint64_t file_use_count; /* may be more than there was room for */
    struct counts_file_use file_uses[COUNTS_MOST_FILE_USES];
};

/* The start of the schedule's memory. */
struct counts_schedule_log {
    uint8_t token[16];
    uint32_t wait_ran_out; /* while something else could run */
    uint32_t had_threads;  /* or processes that share memory */
    uint32_t had_processes;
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
    VARIATION_OUTSIDE,     /* a thread on a schedule waited for something that is not */
    VARIATION_UNSCHEDULED, /* a process ran beside the schedule */
    VARIATION_FULL_CONNECTION,
    VARIATION_PORT,
    VARIATION_PROCESS_LIST,
    VARIATION_COUNT
};
