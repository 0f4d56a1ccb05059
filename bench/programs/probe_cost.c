/* Usage: probe_cost THREADS. For each thread, prints the nanoseconds of two bare counter reads, of a span and of a
 * fenced span. All threads use one probe at once. */
#include "timing.h"

#include <tally/probe.h>

#include <pthread.h>
#include <stdio.h>

TALLY_PROBE(shared, "shared");

static pthread_barrier_t together;

static void bare_reads(long iterations) {
    for (long i = 0; i < iterations; i++) {
        tally_mark first, second;
        tally_mark_read_counter(&first);
        tally_mark_read_counter(&second);
    }
}

static void spans(long iterations) {
    for (long i = 0; i < iterations; i++) {
        tally_probe_stop(&shared, tally_probe_start());
    }
}

static void fenced_spans(long iterations) {
    for (long i = 0; i < iterations; i++) {
        tally_probe_stop_fenced(&shared, tally_probe_start_fenced());
    }
}

static void *measure(void *unused) {
    double ns[3];
    pthread_barrier_wait(&together);
    time_loops((timed_loop *[]){bare_reads, spans, fenced_spans}, 3, 50000, ns);
    printf("%f %f %f\n", ns[0], ns[1], ns[2]);
    return unused;
}

int main(int argc, char **argv) {
    pthread_t other;
    unsigned threads = argc > 1 && argv[1][0] == '2' ? 2 : 1;
    pthread_barrier_init(&together, NULL, threads);
    if (threads == 2 && pthread_create(&other, NULL, measure, NULL) != 0) {
        return 1;
    }
    measure(NULL);
    return threads == 2 ? pthread_join(other, NULL) : 0;
}
