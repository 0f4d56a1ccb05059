/* Runtimes that compile to machine code. They have no probes: the engine has them name their code, and keeps mixed
 * stacks, in which each block of generated code is a function. The collector finds the script's functions in those. */
#pragma once

#include "engine/linux/syscall.h"

/* What this process runs. It is known before any code is translated. */
extern enum jit_kind {
    NO_JIT,
    JIT_ON_NATIVE_STACK,
    JIT_ON_OWN_STACKS, /* which move, so that callers are not followed */
} running_jit;

/* Adds the options that make it name its code. */
void jits_edit_launch(struct launch *launch);

/* Has its files of names written in the collector's folder. */
long jits_filter(struct syscall *call);

/* Of generated code, in a JIT_ON_OWN_STACKS. The caller holds the engine's lock. */
enum generated_code { CODE_OF_FUNCTION, CODE_SHARED, CODE_OF_SCHEDULER };
enum generated_code jits_classify(uint64_t address);
