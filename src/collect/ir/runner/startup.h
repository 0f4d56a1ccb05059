/* Constructors and destructors, run as the C library would run those of a linked program. The JIT's own way ignores
 * priorities and .init_array, and passes no arguments. */
#pragma once

#include "base/error.h"

#include <llvm-c/Core.h>

/* The names of arrays of functions, in the order of calling, that end in NULL. */
#define CONSTRUCTORS "__tally_ir_constructors"
#define DESTRUCTORS "__tally_ir_destructors"

/* Adds those two to the module. */
bool startup_list(LLVMModuleRef module, const char *path, struct error *error);
