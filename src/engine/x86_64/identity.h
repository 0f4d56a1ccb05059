/* The processor that a repeatable run is shown. Instructions that it does not advertise still run if the real one has
 * them. */
#pragma once

#include "engine/util/text.h"

struct cpuid {
    uint32_t a, b, c, d;
};

/* False for `--cpu native`. */
bool identity_is_fixed(void);

struct cpuid identity_cpuid(uint32_t leaf, uint32_t subleaf);

/* What xgetbv says of a fixed identity. */
uint32_t identity_enabled_state(void);

/* Its lines in /proc/cpuinfo. */
void identity_describe(struct text *text);
