/* Benchmarks a function, per call and per item. Build with `cc -O2 bench.c -ltally`. */
#include <tally/bench.h>

enum { LENGTH = 4096 };

static void sum(void *array) {
    const int *numbers = array;
    long total = 0;
    for (int i = 0; i < LENGTH; i++) {
        total += numbers[i];
    }
    TALLY_KEEP(total);
}

int main(void) {
    static int numbers[LENGTH];
    tally_error error;
    tally_bench_options options = {.size = sizeof options, .items = LENGTH};
    tally_bench *bench = tally_bench_run(sum, numbers, &options, &error);
    if (bench == NULL) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    tally_bench_print(bench, "sum", stdout);
    tally_bench_free(bench);
    return 0;
}
