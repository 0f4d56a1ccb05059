/* The shared libraries of LLVM that this machine has. */
#pragma once

#include "base/arena.h"

enum { OLDEST_LLVM = 14 };

struct llvm {
    const char *path;
    unsigned version; /* the major one; 0 if its name does not say */
    unsigned order;   /* in which it was found */
};

struct llvm llvm_named(const char *path);
/* An stb_ds array, oldest first. The paths live in the arena. */
struct llvm *llvm_list_installed(struct arena *arena);
