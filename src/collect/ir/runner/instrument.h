/* Adds counters to a module. */
#pragma once

#include "base/error.h"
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

/* Fails for an instruction that is newer than tally, which might be a load or a branch. Call it first. */
bool instrument_check(LLVMModuleRef module, const char *path, struct error *error);
struct inventory instrument(LLVMModuleRef module);
