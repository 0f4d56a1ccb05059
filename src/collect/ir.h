/* Counts the LLVM IR instructions that a module executes, by running it in the helper program tally-ir. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

struct ir_options {
    const char **libraries; /* stb_ds array: shared libraries that the module uses */
    const char *llvm;       /* LLVM's own, or NULL to choose among those installed */
};

/* command[0] is the module's file. */
struct profile *ir_collect(char *const *command, const struct ir_options *options, struct error *error);
