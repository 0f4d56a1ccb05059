/* Counts the LLVM IR instructions that a module executes, by running it in the helper program tally-ir. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

/* `command` is the module's path and its arguments. `libraries` is an stb_ds array of shared objects that it needs. */
struct profile *ir_collect(char *const *command, const char *const *libraries, struct error *error);
