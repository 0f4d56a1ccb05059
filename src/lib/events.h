/* Events by name, and the state of each in a set of counters. */
#pragma once

#include <tally/counters.h>

#include <stdbool.h>

enum tally_event_class {
    TALLY_CLASS_HARDWARE, /* counts user mode unless told otherwise */
    TALLY_CLASS_EXACT,    /* only `tally count` has it */
    TALLY_CLASS_CLOCK,    /* nanoseconds, which the kernel does not split by mode */
    TALLY_CLASS_SOFTWARE, /* counts both modes unless told otherwise */
};

/* The names are perf's, and for exact events `tally count`'s. Each source maps the kinds that it has. */
#define TALLY_EVENTS(X)                                      \
    X(CYCLES, "cycles", HARDWARE)                            \
    X(INSTRUCTIONS, "instructions", HARDWARE)                \
    X(BRANCHES, "branches", HARDWARE)                        \
    X(BRANCH_MISSES, "branch-misses", HARDWARE)              \
    X(CACHE_REFERENCES, "cache-references", HARDWARE)        \
    X(CACHE_MISSES, "cache-misses", HARDWARE)                \
    X(REFERENCE_CYCLES, "ref-cycles", HARDWARE)              \
    X(STALLED_FRONTEND, "stalled-cycles-frontend", HARDWARE) \
    X(STALLED_BACKEND, "stalled-cycles-backend", HARDWARE)   \
    X(L1D_LOADS, "L1-dcache-loads", HARDWARE)                \
    X(L1D_LOAD_MISSES, "L1-dcache-load-misses", HARDWARE)    \
    X(L1D_STORES, "L1-dcache-stores", HARDWARE)              \
    X(L1I_MISSES, "L1-icache-load-misses", HARDWARE)         \
    X(LLC_LOADS, "LLC-loads", HARDWARE)                      \
    X(LLC_LOAD_MISSES, "LLC-load-misses", HARDWARE)          \
    X(DTLB_LOADS, "dTLB-loads", HARDWARE)                    \
    X(DTLB_LOAD_MISSES, "dTLB-load-misses", HARDWARE)        \
    X(ITLB_MISSES, "iTLB-load-misses", HARDWARE)             \
    X(LOADS, "loads", EXACT)                                 \
    X(STORES, "stores", EXACT)                               \
    X(PREFETCHES, "prefetches", EXACT)                       \
    X(CONDITIONAL_BRANCHES, "conditional_branches", EXACT)   \
    X(CALLS, "calls", EXACT)                                 \
    X(RETURNS, "returns", EXACT)                             \
    X(INDIRECT_BRANCHES, "indirect_branches", EXACT)         \
    X(SYSCALLS, "syscalls", EXACT)                           \
    X(REP_ITERATIONS, "rep_iterations", EXACT)               \
    X(ATOMICS, "atomics", EXACT)                             \
    X(DIVISIONS, "divisions", EXACT)                         \
    X(TASK_CLOCK, "task-clock", CLOCK)                       \
    X(CPU_CLOCK, "cpu-clock", CLOCK)                         \
    X(PAGE_FAULTS, "page-faults", SOFTWARE)                  \
    X(MINOR_FAULTS, "minor-faults", SOFTWARE)                \
    X(MAJOR_FAULTS, "major-faults", SOFTWARE)                \
    X(CONTEXT_SWITCHES, "context-switches", SOFTWARE)        \
    X(CPU_MIGRATIONS, "cpu-migrations", SOFTWARE)            \
    X(ALIGNMENT_FAULTS, "alignment-faults", SOFTWARE)

enum tally_kind {
#define X(KIND, name, CLASS) TALLY_KIND_##KIND,
    TALLY_EVENTS(X)
#undef X
        TALLY_KIND_RAW, /* a hardware event given by its perf_event encoding */
    TALLY_KIND_COUNT
};

enum { TALLY_MODE_BOTH = TALLY_MODE_USER | TALLY_MODE_KERNEL };

struct tally_event {
    char name[128];
    enum tally_kind kind;
    unsigned modes;
    bool modes_given; /* by a suffix, so that no source may count others instead */
    struct {
        uint32_t type;
        uint64_t config, config1, config2;
    } raw;
    tally_source source; /* TALLY_SOURCE_NONE until a source takes it */
    tally_error why;     /* why none has */
    bool refused;        /* `why` is final: no later source may take it */
};

/* It happens only in the kernel, so in user mode it would count 0. */
static inline bool tally_event_is_kernels(const struct tally_event *event) {
    return event->kind == TALLY_KIND_CONTEXT_SWITCHES || event->kind == TALLY_KIND_CPU_MIGRATIONS;
}

static inline bool tally_event_is_free(const struct tally_event *event) {
    return event->source == TALLY_SOURCE_NONE && !event->refused;
}

struct tally_events {
    size_t count;
    bool sampled; /* unlike their counts, the samples of a clock can be kept to one mode */
    struct tally_event list[TALLY_MAX_EVENTS];
};

/* Knows more names than libtally does: fills `raw`, and the modes if the name gives them. */
typedef bool tally_event_resolver(struct tally_event *event);

/* Appends a comma-separated list. `resolver` may be NULL. */
bool tally_events_parse(struct tally_events *events, const char *list, tally_event_resolver *resolver,
                        tally_error *error);

/* The listed name of the event that `name` spells, or else `name`. `modes` are its suffix's, or user mode. */
const char *tally_event_plain_name(const char *name, unsigned *modes);

enum tally_event_class tally_event_class(const struct tally_event *event);

/* What an event counted between two raw values, scaled up for the time that it had no counter. */
tally_count tally_event_subtract(const struct tally_event *event, const struct tally_raw *before,
                                 const struct tally_raw *after);
