/* Stopwatches cheap enough to leave in a hot path. `tally probes PID` shows them live.
 *
 *     TALLY_PROBE(parsing, "parse");
 *
 *     tally_mark mark = tally_probe_start();
 *     parse(input);
 *     tally_probe_stop(&parsing, mark);
 *
 * Each thread records into memory of its own. Only a thread's first span of each probe takes a lock, so that one must
 * not be in a signal handler. Probes of the same name are one probe. A forked child starts from zero.
 * With TALLY_NO_PROBES defined, all of this is no code, and there is nothing to link. */
#ifndef TALLY_PROBE_H
#define TALLY_PROBE_H

#include "base.h"

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#define TALLY_STATIC_ASSERT static_assert
#else
#define TALLY_STATIC_ASSERT __extension__ _Static_assert
#endif

#define TALLY_INLINE static __inline__ __attribute__((always_inline, unused))

enum { TALLY_PROBE_NAME_SIZE = 128 };

typedef struct tally_probe {
    const char *name;
    uint32_t index; /* the library's; 0 until registered */
} tally_probe;

/* A moment, as the processor gave it. On x86-64 the halves stay apart: joining them would wait for the read. */
typedef struct tally_mark {
#ifdef __x86_64__
    uint32_t low, high;
#else
    uint64_t ticks;
#endif
    uint32_t cpu;
} tally_mark;

/* The `migrated` fields say how many of the spans, and how much of their time, ended on another CPU than they began on.
 * With a count of 0, what needs a span is NaN. */
typedef struct tally_probe_stats {
    char name[TALLY_PROBE_NAME_SIZE];
    uint64_t count, bytes;
    double total_ns, minimum_ns, mean_ns, maximum_ns;
    double p50_ns, p90_ns, p99_ns, p999_ns; /* from a histogram, within about 3% */
    double bytes_per_second;                /* of time inside the spans */
    uint64_t migrated;
    double migrated_ns;
    uint64_t dropped; /* spans for which there was no memory: raise TALLY_PROBE_MIB */
} tally_probe_stats;

#ifndef TALLY_NO_PROBES

/* Defines a probe, at file scope. `name` is a string literal. */
#define TALLY_PROBE(variable, name)                                            \
    static tally_probe variable = {name, 0};                                   \
    __attribute__((constructor)) static void tally_register_##variable(void) { \
        tally_probe_register(&(variable));                                     \
    }                                                                          \
    TALLY_STATIC_ASSERT(sizeof(name) <= TALLY_PROBE_NAME_SIZE, "a probe's name has at most 127 bytes")

/* For a probe made at run time as {name, 0}. The name is copied. Returns 0, -ENAMETOOLONG, -ENOSPC past 1,023 names,
 * or another negative errno. A probe that could not be registered records nothing. */
TALLY_API int tally_probe_register(tally_probe *probe);

/* Fills up to `capacity` rows, in order of registration, and returns how many probes there are. */
TALLY_API size_t tally_probes_read(tally_probe_stats *rows, size_t capacity);
TALLY_API void tally_probes_print(FILE *stream);
TALLY_API void tally_probes_reset(void);

/* ---- Not for direct use: what the inline functions below stand on ---- */

#ifdef __GLIBC__
#define TALLY_THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#else
#define TALLY_THREAD_LOCAL __thread
#endif

/* Where the kernel keeps this thread's CPU number. NULL before its first mark, and if marks need the library. */
TALLY_API extern TALLY_THREAD_LOCAL const volatile uint32_t *tally_probe_cpu;
TALLY_API tally_mark tally_probe_mark_slowly(void);
TALLY_API void tally_probe_record(tally_probe *probe, uint64_t ticks, uint32_t moved, uint64_t bytes);

TALLY_INLINE void tally_mark_read_counter(tally_mark *mark) {
#if defined(__x86_64__)
    __asm__ __volatile__("rdtsc" : "=a"(mark->low), "=d"(mark->high) : : "memory");
#elif defined(__aarch64__)
    __asm__ __volatile__("mrs %0, cntvct_el0" : "=r"(mark->ticks) : : "memory");
#else
#error "libtally supports x86-64 and AArch64; define TALLY_NO_PROBES elsewhere"
#endif
}

TALLY_INLINE void tally_fence(void) {
#ifdef __x86_64__
    __asm__ __volatile__("lfence" : : : "memory");
#else
    __asm__ __volatile__("isb" : : : "memory");
#endif
}

TALLY_INLINE uint64_t tally_mark_ticks(tally_mark mark) {
#ifdef __x86_64__
    return (uint64_t)mark.high << 32 | mark.low;
#else
    return mark.ticks;
#endif
}

/* ---- Spans ---- */

TALLY_INLINE tally_mark tally_probe_start(void) {
    const volatile uint32_t *cpu = tally_probe_cpu;
    tally_mark mark;
    if (__builtin_expect(!cpu, 0)) {
        return tally_probe_mark_slowly();
    }
    mark.cpu = *cpu;
    tally_mark_read_counter(&mark);
    return mark;
}

/* Stops, and adds to the probe's byte count, for throughput. */
TALLY_INLINE void tally_probe_stop_bytes(tally_probe *probe, tally_mark start, uint64_t bytes) {
    const volatile uint32_t *cpu = tally_probe_cpu;
    tally_mark stop;
    if (__builtin_expect(!cpu, 0)) {
        stop = tally_probe_mark_slowly();
    } else {
        tally_mark_read_counter(&stop);
        stop.cpu = *cpu;
    }
    tally_probe_record(probe, tally_mark_ticks(stop) - tally_mark_ticks(start), stop.cpu ^ start.cpu, bytes);
}

TALLY_INLINE void tally_probe_stop(tally_probe *probe, tally_mark start) {
    tally_probe_stop_bytes(probe, start, 0);
}

/* The processor may overlap a plain start or stop with nearby work, by some tens of nanoseconds. This pair keeps the
 * work between its two reads, at a higher cost. */
TALLY_INLINE tally_mark tally_probe_start_fenced(void) {
    tally_mark mark;
    tally_fence();
    mark = tally_probe_start();
    tally_fence();
    return mark;
}

TALLY_INLINE void tally_probe_stop_fenced(tally_probe *probe, tally_mark start) {
    tally_fence();
    tally_probe_stop(probe, start);
}

typedef struct tally_probe_scope {
    tally_probe *probe;
    tally_mark start;
} tally_probe_scope;

TALLY_INLINE void tally_probe_leave(const tally_probe_scope *scope) {
    tally_probe_stop(scope->probe, scope->start);
}

/* A span from here to the end of the enclosing block: TALLY_PROBE_SCOPE(&parsing); */
#define TALLY_PROBE_SCOPE(probe) TALLY_PROBE_SCOPE_NUMBERED(probe, __COUNTER__)
#define TALLY_PROBE_SCOPE_NUMBERED(probe, number) TALLY_PROBE_SCOPE_PASTED(probe, number)
#define TALLY_PROBE_SCOPE_PASTED(probe, number)  \
    const tally_probe_scope tally_scope_##number \
        __attribute__((cleanup(tally_probe_leave), unused)) = {probe, tally_probe_start()}

#else /* TALLY_NO_PROBES */

/* clang-format off */
#define TALLY_PROBE(variable, name) static tally_probe variable __attribute__((unused))
#define TALLY_PROBE_SCOPE(probe) ((void)(probe))
TALLY_INLINE tally_mark tally_probe_start(void) { tally_mark mark; __builtin_memset(&mark, 0, sizeof mark); return mark; }
TALLY_INLINE tally_mark tally_probe_start_fenced(void) { return tally_probe_start(); }
TALLY_INLINE void tally_probe_stop(tally_probe *probe, tally_mark start) { (void)probe, (void)start; }
TALLY_INLINE void tally_probe_stop_fenced(tally_probe *probe, tally_mark start) { (void)probe, (void)start; }
TALLY_INLINE void tally_probe_stop_bytes(tally_probe *probe, tally_mark start, uint64_t bytes) {
    (void)probe, (void)start, (void)bytes;
}
TALLY_INLINE int tally_probe_register(tally_probe *probe) { (void)probe; return 0; }
TALLY_INLINE size_t tally_probes_read(tally_probe_stats *rows, size_t capacity) { (void)rows, (void)capacity; return 0; }
TALLY_INLINE void tally_probes_print(FILE *stream) { (void)stream; }
TALLY_INLINE void tally_probes_reset(void) {}
/* clang-format on */

#endif

#ifdef __cplusplus
}
#endif

#endif
