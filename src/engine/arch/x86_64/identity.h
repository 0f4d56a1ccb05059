/* What a struct machine answers to cpuid and xgetbv. */
#pragma once

#include "engine/arch/emulate.h"
#include "engine/arch/x86_64/features.h"

/* `machine` is NULL for the real one. */
struct cpuid identity_cpuid(const struct machine *machine, uint32_t leaf, uint32_t subleaf);

/* What xgetbv says of a machine with a level. */
uint32_t identity_enabled_state(const struct machine *machine);
