/* Usage: measure_loop EVENTS TURNS... Prints, as JSON, what libtally counts for a loop of each length, for a benchmark
 * of 1000 turns, and for a probe around a sleep of 20 ms. */
#include "../support/loop.h"

#include <tally/bench.h>
#include <tally/probe.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <unistd.h>

TALLY_PROBE(sleeping, "sleep");

__attribute__((noinline)) static void measure(tally_counters *counters, uint64_t turns) {
    static tally_reading before, after;
    int first_status = tally_counters_read(counters, &before);
    loop(turns);
    if (tally_counters_read(counters, &after) != 0 || first_status != 0) {
        abort();
    }
    for (size_t i = 0; i < tally_counters_size(counters); i++) {
        tally_count count = tally_counters_subtract(counters, i, &before, &after);
        printf("%s{\"value\": %" PRIu64 ", \"share\": %f, \"source\": \"%s\", \"modes\": %u, \"why\": \"%s\"}",
               i == 0 ? "" : ", ", count.value, count.share, tally_source_name(count.source), count.modes,
               count.why != NULL ? count.why : "");
    }
}

static void thousand_turns(void *unused) {
    (void)unused;
    loop(1000);
}

static void print_number(const char *key, double value) {
    printf(isnan(value) ? "\"%s\": null, " : "\"%s\": %f, ", key, value);
}

int main(int argc, char **argv) {
    tally_counters *counters = tally_counters_open(argv[1], NULL);
    printf("{\"user_space\": %d, \"loops\": [", tally_counters_in_user_space(counters));
    for (int i = 2; i < argc; i++) {
        printf(i == 2 ? "[" : ", [");
        measure(counters, strtoull(argv[i], NULL, 10));
        printf("]");
    }
    printf("], ");
    tally_counters_close(counters);

    tally_bench_options options = {.size = sizeof options, .events = argv[1], .samples = 9, .iterations = 10};
    options.warmup_ms = 1;
    tally_bench *bench = tally_bench_run(thousand_turns, NULL, &options, NULL);
    print_number("per_call", bench->events[0].per_iteration.median);
    print_number("per_cycle", bench->instructions_per_cycle);
    tally_bench_free(bench);

    tally_probe_stats stats;
    tally_mark mark = tally_probe_start();
    usleep(20000);
    tally_probe_stop(&sleeping, mark);
    tally_probes_read(&stats, 1);
    printf("\"sleep_ms\": %f}\n", stats.total_ns / 1e6);
    return 0;
}
