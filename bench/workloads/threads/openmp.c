/* Heat spreads along a rod, with a barrier after each step. */
#include <stdio.h>

enum { CELLS = 200000, STEPS = 1000 };

static double rods[2][CELLS];

int main(void) {
    rods[0][CELLS / 2] = 1e6;
    for (int step = 0; step < STEPS; step++) {
        const double *from = rods[step % 2];
        double *to = rods[1 - step % 2];
#pragma omp parallel for num_threads(4) schedule(dynamic, 5000)
        for (int i = 1; i < CELLS - 1; i++) {
            to[i] = (from[i - 1] + from[i] + from[i + 1]) / 3 + 1;
        }
    }
    printf("%.3f\n", rods[0][CELLS / 2]);
}
