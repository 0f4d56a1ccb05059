/* Each handler's assembly, in a form that stays the same when code only moves: addresses are labels and names. */
#pragma once

#include "vm/vm.h"

struct vm_counts {
    unsigned instructions, loads, stores;
};

struct vm_line {
    uint64_t address;
    const char *label; /* or NULL */
    const char *text;
    const char *shape; /* `text` without what differs between builds of the same code, for comparing */
    bool loads, stores, is_on_shortest_path;
    struct source_line source; /* `file` is NULL if unknown */
};

struct vm_listing {
    const struct handler *handler;
    struct vm_line *lines;     /* stb_ds array */
    struct vm_counts all;      /* of `lines` */
    struct vm_counts shortest; /* of the shortest path to the next dispatch, or out of the interpreter */
    unsigned shared;           /* instructions left out: slow paths that many handlers have in common */
    bool dispatches;
};

/* An stb_ds array in the order of the opcodes. Its strings live as long as `vm`. */
struct vm_listing *vm_listings_make(struct vm *vm, bool keeps_shared);
void vm_listings_free(struct vm_listing *listings);

/* One row of two listings side by side. Either line may be NULL. */
struct vm_line_pair {
    const struct vm_line *lines[2];
    bool differs;
};

/* An stb_ds array that pairs as many equal lines as can be. Either listing may be NULL. */
struct vm_line_pair *vm_listings_align(const struct vm_listing *left, const struct vm_listing *right);
