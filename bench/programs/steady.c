/* Does a fixed amount of work, and prints the seconds that it took. Each step waits for the last, so that what shares
 * the core barely matters, and a slowdown of 1% can be seen on a noisy machine. */
#include "timing.h"

#include <stdio.h>

int main(void) {
    double start = now_ns();
    uint64_t state = 1;
    for (long i = 0; i < 200000000; i++) {
        state = state * 6364136223846793005 + 1;
        __asm__ volatile("" : "+r"(state));
    }
    printf("%f\n", (now_ns() - start) / 1e9);
    return 0;
}
