/* Which of the processor's features a program may be told of. */
#pragma once

#include <stdint.h>

struct cpuid {
    uint32_t a, b, c, d;
};

/* Hides the instructions that Zydis 4.0 cannot decode. It knows all that subleaf 0 of leaf 7 advertises. New extensions
 * go into subleaf 1, so only known bits of that are kept, and those of tomorrow stay hidden too. */
static inline struct cpuid features_decodable(uint32_t leaf, uint32_t subleaf, struct cpuid real) {
    enum { AVX_VNNI = 1 << 4, AVX512_BF16 = 1 << 5, FAST_STRINGS = 7 << 10, HRESET = 1 << 22, LAM = 1 << 26 };
    enum { AMD_AVX512_BMM = 1 << 23 };
    enum { EXTENSIONS = 7, TILE_EXTENSIONS = 0x1e, AVX10 = 0x24, APX = 0x29 };
    if (leaf == EXTENSIONS && subleaf == 1) {
        return (struct cpuid){real.a & (AVX_VNNI | AVX512_BF16 | FAST_STRINGS | HRESET | LAM)};
    }
    if ((leaf == TILE_EXTENSIONS && subleaf != 0) || leaf == AVX10 || leaf == APX) {
        return (struct cpuid){0};
    }
    if (leaf == 0x80000021) {
        real.a &= ~AMD_AVX512_BMM;
    }
    return real;
}
