#include <tally/bench.h>

#include "lib/counters.h"
#include "lib/error.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_SAMPLES = 51, DEFAULT_WARMUP_MS = 20, SAMPLE_NS = 1000000 };

struct result {
    tally_bench bench;        /* first, so that one pointer is both */
    tally_counters *counters; /* owns the figures' strings */
};

/* Column N holds event N; the one after the last event holds time. Events skip the samples that they missed. */
struct column {
    double *values;
    size_t count;
    tally_count last;
    double shares;
};

struct subject {
    void (*function)(void *);
    void *argument;
    struct column columns[TALLY_MAX_EVENTS + 1];
};

static void do_nothing(void *argument) {
    (void)argument;
}

/* The function is hidden from the compiler, so that the empty one runs through the very same instructions. */
__attribute__((noinline)) static uint64_t repeat(const struct subject *subject, uint64_t iterations) {
    void (*function)(void *) = subject->function;
    void *argument = subject->argument;
    __asm__ volatile("" : "+r"(function));
    uint64_t start = tally_ticks();
    for (uint64_t i = 0; i < iterations; i++) {
        function(argument);
    }
    return tally_ticks() - start;
}

/* Returns how many calls fill a sample. */
static uint64_t warm_up(const struct subject *subject, uint32_t milliseconds) {
    uint64_t iterations = 1;
    repeat(subject, 1); /* a first call may set things up, and so says nothing of the others */
    for (double spent = 0; spent < milliseconds * 1e6;) {
        double ns = tally_ticks_to_ns(repeat(subject, iterations));
        spent += ns + 1;
        iterations *= ns < SAMPLE_NS && iterations < UINT32_MAX ? 2 : 1;
    }
    return iterations;
}

__attribute__((noinline)) static int take_sample(struct subject *subject, tally_counters *counters, size_t events,
                                                 uint64_t iterations) {
    tally_reading before, after;
    int first_status = tally_counters_read(counters, &before);
    uint64_t ticks = repeat(subject, iterations);
    int status = tally_counters_read(counters, &after);
    if (first_status != 0 || status != 0) {
        return status != 0 ? status : first_status;
    }
    for (size_t i = 0; i <= events; i++) {
        struct column *column = &subject->columns[i];
        tally_count time = {.event = "time (ns)", .share = 1, .source = TALLY_SOURCE_KERNEL};
        tally_count count = i < events ? tally_counters_subtract(counters, i, &before, &after) : time;
        if (count.source != TALLY_SOURCE_NONE || column->count == 0) {
            column->last = count;
        }
        if (count.source != TALLY_SOURCE_NONE) {
            column->values[column->count++] = i < events ? (double)count.value : tally_ticks_to_ns(ticks);
            column->shares += count.share;
        }
    }
    return 0;
}

static int compare_doubles(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static tally_bench_summary summarize(struct column *column) {
    size_t count = column->count;
    if (count == 0) {
        return (tally_bench_summary){NAN, NAN, NAN};
    }
    double *values = column->values, sum = 0;
    qsort(values, count, sizeof *values, compare_doubles);
    for (size_t i = 0; i < count; i++) {
        sum += values[i];
    }
    return (tally_bench_summary){values[0], (values[(count - 1) / 2] + values[count / 2]) / 2, sum / (double)count};
}

static double net(double gross, double overhead, double divisor) {
    return gross < overhead ? 0 : (gross - overhead) / divisor;
}

static tally_bench_summary net_summary(tally_bench_summary gross, double overhead, double divisor) {
    return (tally_bench_summary){net(gross.minimum, overhead, divisor), net(gross.median, overhead, divisor),
                                 net(gross.mean, overhead, divisor)};
}

static tally_bench_figure make_figure(const tally_bench *bench, struct column *work, struct column *empty) {
    tally_bench_summary gross = summarize(work);
    double overhead = summarize(empty).median;
    const tally_count *count = empty->count == 0 ? &empty->last : &work->last;
    return (tally_bench_figure){
        .event = count->event,
        .why = count->why,
        .source = count->source,
        .share = work->shares / bench->samples,
        .per_iteration = net_summary(gross, overhead, (double)bench->iterations),
        .per_item = net_summary(gross, overhead, (double)bench->iterations * (double)bench->items),
    };
}

static double instructions_per_cycle(const tally_bench *bench, const struct tally_events *events) {
    for (size_t i = 0; i < events->count; i++) {
        for (size_t j = 0; j < events->count; j++) {
            const struct tally_event *instructions = &events->list[i], *cycles = &events->list[j];
            if (instructions->kind == TALLY_KIND_INSTRUCTIONS && cycles->kind == TALLY_KIND_CYCLES &&
                instructions->modes == cycles->modes && bench->events[j].per_iteration.median > 0) {
                return bench->events[i].per_iteration.median / bench->events[j].per_iteration.median;
            }
        }
    }
    return NAN;
}

/* Samples of the work and of the empty function alternate, so that both meet the same clock speeds. */
static bool measure(struct result *result, struct subject *work, tally_error *error) {
    tally_bench *bench = &result->bench;
    struct subject empty = {.function = do_nothing};
    size_t events = bench->event_count;
    double *values = calloc(2 * (events + 1) * bench->samples, sizeof *values);
    if (values == NULL) {
        return tally_fail(error, "out of memory; ask for fewer samples");
    }
    for (size_t i = 0; i <= events; i++) {
        work->columns[i].values = values + 2 * i * bench->samples;
        empty.columns[i].values = work->columns[i].values + bench->samples;
    }
    int status = 0;
    for (uint64_t i = 0; status == 0 && i < 2 * (uint64_t)bench->samples; i++) {
        status = take_sample(i % 2 == 0 ? work : &empty, result->counters, events, bench->iterations);
    }
    for (size_t i = 0; i <= events; i++) {
        *(i < events ? &bench->events[i] : &bench->time) = make_figure(bench, &work->columns[i], &empty.columns[i]);
    }
    bench->instructions_per_cycle = instructions_per_cycle(bench, &result->counters->events);
    free(values);
    return status == 0 || tally_fail(error, "cannot read the counters: %s", strerror(-status));
}

tally_bench *tally_bench_run(void (*function)(void *), void *argument, const tally_bench_options *given,
                             tally_error *error) {
    tally_bench_options options = given != NULL && given->size == sizeof options ? *given : (tally_bench_options){0};
    if (given != NULL && given->size != sizeof options) {
        tally_fail(error, "options.size is %zu, not sizeof(tally_bench_options) of libtally " TALLY_VERSION,
                   given->size);
        return NULL;
    }
    struct result *result = calloc(1, sizeof *result);
    if (result == NULL) {
        tally_fail(error, "out of memory");
        return NULL;
    }
    tally_bench *bench = &result->bench;
    const char *events = options.events != NULL ? options.events : "cycles,instructions,branches,branch-misses";
    result->counters = tally_counters_open(events, error);
    if (result->counters != NULL) {
        struct subject work = {.function = function, .argument = argument};
        uint64_t filling = warm_up(&work, options.warmup_ms != 0 ? options.warmup_ms : DEFAULT_WARMUP_MS);
        bench->iterations = options.iterations != 0 ? options.iterations : filling;
        bench->items = options.items != 0 ? options.items : 1;
        bench->samples = options.samples != 0 ? options.samples : DEFAULT_SAMPLES;
        bench->event_count = result->counters->events.count;
        if (measure(result, &work, error)) {
            return bench;
        }
    }
    tally_bench_free(bench);
    return NULL;
}

void tally_bench_free(tally_bench *bench) {
    if (bench != NULL) {
        tally_counters_close(((struct result *)bench)->counters);
        free(bench);
    }
}

static void print_summary(tally_bench_summary summary, FILE *stream) {
    fprintf(stream, " %12.2f %12.2f %12.2f", summary.minimum, summary.median, summary.mean);
}

static void print_figure(const tally_bench *bench, const tally_bench_figure *figure, FILE *stream) {
    fprintf(stream, "  %-22s", figure->event);
    if (figure->source == TALLY_SOURCE_NONE) {
        fprintf(stream, " not counted: %s\n", figure->why);
        return;
    }
    print_summary(figure->per_iteration, stream);
    if (bench->items > 1) {
        print_summary(figure->per_item, stream);
    }
    fprintf(stream, "  %s", tally_source_name(figure->source));
    if (figure->share < 1) {
        fprintf(stream, ", scaled from %.0f%% of the time", 100 * figure->share);
    }
    fputc('\n', stream);
}

void tally_bench_print(const tally_bench *bench, const char *title, FILE *stream) {
    fprintf(stream, "%s: %" PRIu32 " samples of %" PRIu64 " calls\n", title, bench->samples, bench->iterations);
    fprintf(stream, "  %-22s %12s %12s %12s", "", "min/call", "median/call", "mean/call");
    if (bench->items > 1) {
        fprintf(stream, " %12s %12s %12s", "min/item", "median/item", "mean/item");
    }
    fputc('\n', stream);
    print_figure(bench, &bench->time, stream);
    for (size_t i = 0; i < bench->event_count; i++) {
        print_figure(bench, &bench->events[i], stream);
    }
    if (!isnan(bench->instructions_per_cycle)) {
        fprintf(stream, "  %.2f instructions per cycle\n", bench->instructions_per_cycle);
    }
}
