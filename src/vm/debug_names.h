/* The labels and enumerators in a binary's DWARF that begin with a prefix. */
#pragma once

#include "vm/binary.h"

struct debug_name {
    uint64_t value;   /* a label's address, or an enumerator's value */
    const char *name; /* without the prefix; lives as long as the image */
};

/* All are stb_ds arrays. */
struct debug_names {
    struct debug_name *labels;
    struct debug_name *enumerators; /* of the one enumeration with most that match, in either case */
    uint64_t *functions;            /* those of the units that have such enumerators */
};

/* Reads only the unit that holds the code at `address`, unless that is 0. `prefixes` is comma-separated. */
struct debug_names debug_names_read(struct image *image, const char *prefixes, uint64_t address);
void debug_names_free(struct debug_names *names);

/* What follows the prefix, or NULL if `name` has none of them. */
const char *skip_prefix(const char *name, const char *prefixes, bool ignores_case);

/* How many rows the array at `address` has by its type, or 0 if DWARF does not say. */
uint64_t debug_array_length(struct image *image, uint64_t address);
