/* Adds counters to a module. */
#pragma once

#include "collect/ir/counts.h"

#include <llvm-c/Core.h>

/* The function that instrumented code calls for its thread's bank: `uint64_t *(void)`. */
#define BANK_FUNCTION "__tally_ir_bank"

/* The module as it was before. */
struct inventory {
    struct ir_site *sites; /* stb_ds arrays */
    char *text;
    uint32_t counters;
};

struct inventory instrument(LLVMModuleRef module);
