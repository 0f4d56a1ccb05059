/* An image's bytes and pointers as a process would see them once loaded, for any byte order and pointer size. */
#pragma once

#include "symbols/image.h"

struct range {
    uint64_t start, end;
};

/* `ranges` is an stb_ds array. */
bool ranges_contain(const struct range *ranges, uint64_t address);

/* For qsort and bsearch, on rows that begin with an address. */
int compare_addresses(const void *left, const void *right);

struct binary {
    struct image *image; /* borrowed */
    unsigned machine;    /* EM_* */
    unsigned pointer_size;
    bool is_big_endian;
    bool is_fixed;            /* not position-independent, so its code may hold addresses as plain numbers */
    struct range *code;       /* the executable sections */
    struct range descriptors; /* .opd: where function pointers lead in 64-bit PowerPC's first ABI */
    struct relocation *relocations;
    struct symbol *symbols; /* by address; that of a function is the address of its code */
};

struct binary *binary_open(struct image *image, struct error *error);
void binary_close(struct binary *binary);

/* The bytes from `address` to the end of its segment, or NULL if the file holds none there. */
const uint8_t *binary_bytes(const struct binary *binary, uint64_t address, size_t *size);
/* An unsigned integer of 1 to 8 bytes. */
bool binary_integer(const struct binary *binary, uint64_t address, unsigned width, uint64_t *value);
/* False also for a pointer into another image. */
bool binary_pointer(struct binary *binary, uint64_t address, uint64_t *value);
/* A pointer to a label or function, as the address of its code. */
bool binary_code_pointer(struct binary *binary, uint64_t address, uint64_t *value);
/* The symbol that the loader stores at `address`, or NULL. */
const char *binary_import(struct binary *binary, uint64_t address);
const char *binary_string(const struct binary *binary, uint64_t address);
/* The symbol that starts at `address` or spans it, or NULL. */
const struct symbol *binary_symbol_at(const struct binary *binary, uint64_t address);

/* Whether a symbol has a name that one of the comma-separated globs describes, as it is written in the source: `table`
 * matches gcc's `table.0`, clang's `run.table` and C++'s `Vm::run()::table`, and `run` matches `run.cold`. */
bool symbol_matches(const struct symbol *symbol, const char *globs);
/* The largest symbol that matches and is, or is not, code. NULL if there is none. */
const struct symbol *binary_find(const struct binary *binary, const char *globs, bool is_code);

/* Whether `name` matches one of the comma-separated globs. */
bool globs_match(const char *globs, const char *name);
