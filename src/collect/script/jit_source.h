/* Reads the function of a script from the name that V8, HotSpot or BEAM gives to its code. */
#pragma once

#include "base/arena.h"
#include "symbols/image.h"

struct jit_source {
    const char *name;
    const char *file; /* absolute, or in angle brackets */
    uint32_t line;
};

/* `first` is the code's first line, if the JIT gave lines. False for the runtime's own code. */
bool jit_source_read(const char *symbol, struct source_line first, struct jit_source *source, struct arena *arena);
