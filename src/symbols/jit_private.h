/* What the readers of JIT files add names through. */
#pragma once

#include "symbols/jit.h"

#include <stdbool.h>

/* Reaches to the next. */
struct jit_line {
    uint64_t offset;
    struct source_line source;
};

struct jit_lines {
    size_t count;
    struct jit_line rows[];
};

struct jit_name {
    uint64_t start, end;
    uint64_t date, removed;
    const char *symbol;
    const uint8_t *code;           /* a jitdump's copy of the code, or NULL */
    struct image *object;          /* a GDB JIT object, which is never registered late; or NULL */
    const struct jit_lines *lines; /* a jitdump's, or NULL */
    /* The rest is jit.c's. */
    size_t order;
    const uint8_t *entry; /* the first code seen at `start` under this name */
    size_t entry_size;
    uint64_t written;        /* `date` as it was given */
    uint64_t earliest;       /* code from before this date was another function, which had no name */
    struct seen_byte *bytes; /* what ran in its place before it was written */
};

void jit_names_append(struct jit_names *names, struct jit_name name);
/* Frees `block` with the names. */
void jit_names_own(struct jit_names *names, void *block);
