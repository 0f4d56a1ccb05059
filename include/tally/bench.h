/* Benchmarks one function: warms it up, repeats it, and subtracts what measuring an empty function costs.
 *
 *     tally_bench_options options = {.size = sizeof options, .items = 4096};
 *     tally_bench *bench = tally_bench_run(sum_array, array, &options, &error);
 *     tally_bench_print(bench, "sum", stdout);
 *     tally_bench_free(bench);
 */
#ifndef TALLY_BENCH_H
#define TALLY_BENCH_H

#include "counters.h"

#include <stdio.h>

/* Makes the compiler compute a scalar or pointer, and assume that all memory is then read and changed. */
#define TALLY_KEEP(value) __asm__ __volatile__("" : : "g"(value) : "memory")

#ifdef __cplusplus
extern "C" {
#endif

/* Zero is the default for every field but the first. */
typedef struct tally_bench_options {
    size_t size;         /* sizeof(tally_bench_options), so that the structure can grow */
    const char *events;  /* default: "cycles,instructions,branches,branch-misses" */
    uint64_t items;      /* how many items one call processes; default 1 */
    uint64_t iterations; /* calls in each sample; default: enough to fill a millisecond */
    uint32_t samples;    /* default 51 */
    uint32_t warmup_ms;  /* default 20; there is always at least one call */
} tally_bench_options;

typedef struct tally_bench_summary {
    double minimum, median, mean;
} tally_bench_summary;

typedef struct tally_bench_figure {
    const char *event;
    const char *why; /* if the source is TALLY_SOURCE_NONE, the cause; the summaries are then NaN */
    tally_source source;
    double share; /* of the time, counted */
    tally_bench_summary per_iteration, per_item;
} tally_bench_figure;

/* Made by the library, which may add fields at the end. */
typedef struct tally_bench {
    uint64_t iterations, items;
    uint32_t samples;
    double instructions_per_cycle; /* of the medians; NaN unless the hardware counted both */
    tally_bench_figure time;       /* wall-clock nanoseconds */
    size_t event_count;
    tally_bench_figure events[TALLY_MAX_EVENTS];
} tally_bench;

/* `options` may be NULL. Returns NULL on error. The call of `function` and its return are not in the figures. */
TALLY_API tally_bench *tally_bench_run(void (*function)(void *), void *argument, const tally_bench_options *options,
                                       tally_error *error);
TALLY_API void tally_bench_print(const tally_bench *bench, const char *title, FILE *stream);
TALLY_API void tally_bench_free(tally_bench *bench);

#ifdef __cplusplus
}
#endif

#endif
