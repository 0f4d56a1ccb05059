/* Reads a module, and checks that it can run here. */
#pragma once

#include "base/error.h"

#include <llvm-c/Core.h>

/* Bitcode or text. Fails if this LLVM does not understand all of it. */
LLVMModuleRef module_read(const char *path, struct error *error);
bool module_check(LLVMModuleRef module, const char *path, struct error *error);

/* A shared library for module_link() to take symbols from. */
bool module_load_library(const char *name, struct error *error);

/* Does what a linker would: finds every symbol that the module uses. */
bool module_link(LLVMModuleRef module, const char *path, struct error *error);
