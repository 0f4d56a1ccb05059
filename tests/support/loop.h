#pragma once

#include <stdint.h>

/* Exactly two instructions for each turn, one of them a branch. `turns` is not 0. */
static inline __attribute__((always_inline)) void loop(uint64_t turns) {
#ifdef __x86_64__
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
#else
    __asm__ volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc");
#endif
}
