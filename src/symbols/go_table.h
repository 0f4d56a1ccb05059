/* Go's own table of functions, lines and inlined calls. Its runtime needs it for stack traces, so stripping leaves it.
 *
 * The layout is that of Go 1.18 and later on 64-bit little-endian processors, as runtime/symtab.go declares it. All
 * input is untrusted. Strings point into the bytes that were given. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Part of a program, as it is loaded. */
struct loaded_bytes {
    const uint8_t *bytes;
    uint64_t address, size;
};

struct go_table;

/* `constants`, an stb_ds array, are the parts that may hold the table and the trees of inlined calls; their bytes must
 * outlive the result. `variables` holds the runtime's record of the module, with relocations applied. NULL if there is
 * no such table. */
struct go_table *go_table_open(const struct loaded_bytes *constants, struct loaded_bytes variables);
void go_table_close(struct go_table *table);

struct go_function {
    const char *name;
    uint64_t address, size;
};

size_t go_function_count(const struct go_table *table);
bool go_function(const struct go_table *table, size_t index, struct go_function *function);

/* Whether a function with a wanted name was inlined into this one. */
bool go_function_inlines(const struct go_table *table, size_t index, bool is_wanted(void *context, const char *name),
                         void *context);

struct go_position {
    const char *file;
    uint32_t line;
    const char *inlined; /* the function that the line is in, if it was inlined here; else NULL */
    uint64_t copy;       /* then a number for this copy of it */
    uint64_t call;       /* and an address whose position is that of the call, which is inlined less deeply */
};

bool go_position_at(struct go_table *table, uint64_t address, struct go_position *position);
