/* Usage: probe_threads WAVES THREADS SPANS. Threads come and go on one probe while the main one reads it.
 * Prints the spans kept and the spans dropped. */
#include <tally/probe.h>

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

TALLY_PROBE(shared, "shared");

static pthread_barrier_t all_done;
static pthread_key_t last_words;

static void one_more_span(void *unused) {
    (void)unused;
    TALLY_PROBE_SCOPE(&shared);
}

/* The last span comes from a destructor that runs after libtally's own. */
static void *work(void *spans) {
    pthread_setspecific(last_words, spans);
    for (long i = 1; i < *(long *)spans; i++) {
        tally_probe_stop(&shared, tally_probe_start());
    }
    pthread_barrier_wait(&all_done);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc != 4) {
        return 2;
    }
    long waves = strtol(argv[1], NULL, 10), count = strtol(argv[2], NULL, 10), spans = strtol(argv[3], NULL, 10);
    pthread_t threads[256];
    tally_probe_stats stats;
    pthread_key_create(&last_words, one_more_span);
    pthread_barrier_init(&all_done, NULL, (unsigned)count);
    for (long wave = 0; wave < waves; wave++) {
        for (long i = 0; i < count; i++) {
            pthread_create(&threads[i], NULL, work, &spans);
        }
        for (long i = 0; i < count; i++) {
            tally_probes_read(&stats, 1);
            pthread_join(threads[i], NULL);
        }
    }
    tally_probes_read(&stats, 1);
    printf("%" PRIu64 " %" PRIu64 "\n", stats.count, stats.dropped);
    return 0;
}
