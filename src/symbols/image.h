/* One ELF image: its functions, symbols and source lines, with those of its separate debug file.
 *
 * Addresses are the image's own, as `nm` and `objdump` print them. Each table is read when it is first needed. An
 * image holds no file descriptor. Strings that it returns as `const` live until image_close. Not thread-safe. */
#pragma once

#include "base/demangle.h"
#include "base/error.h"

#include <elfutils/libdw.h>
#include <stddef.h>
#include <stdint.h>

/* The name of code that neither a symbol nor unwinding data bounds. */
#define UNKNOWN_FUNCTION "[unknown]"

struct image;

/* Any class, byte order and architecture will do. */
struct image *image_open(const char *path, struct error *error);
/* Reads the open file `fd`, which stays the caller's. */
struct image *image_from_file(int fd, const char *path, struct error *error);
/* The same, but all of it is read now, so that the file may change. */
struct image *image_copy_file(int fd, const char *path, struct error *error);
/* For the vDSO and JIT objects. Copies the bytes. */
struct image *image_from_memory(const void *bytes, size_t size, const char *name, struct error *error);
void image_close(struct image *image);

struct packed_section {
    const void *bytes;
    size_t size, plain_size;
};

/* Somewhere that decompressed sections outlast a run. */
struct section_keeper {
    void *(*find)(const struct packed_section *section); /* a private mapping, which the image then owns; or NULL */
    void (*keep)(const struct packed_section *section, const void *plain);
};

void image_set_keeper(struct image *image, const struct section_keeper *keeper);

/* The file's name without its folder, shortened to the name it is linked by: `libgc.so.1` for libgc.so.1.5.1. */
const char *image_name(const struct image *image);
const char *image_path(const struct image *image);
/* In hexadecimal; empty if there is none. */
const char *image_build_id(const struct image *image);
/* Whether it is a main program, position-independent or not, rather than a library. */
bool image_is_executable(const struct image *image);
Elf *image_elf(const struct image *image);
/* From the image or its debug file; NULL if neither has any. Slow: it decompresses every debug section. */
Dwarf *image_dwarf(struct image *image);
/* A sentence for each piece of debug information that was needed so far and could not be read: an stb_ds array. */
char *const *image_problems(const struct image *image);

/* Between offsets in the file and addresses. False if no segment loads the byte. */
bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address);
bool image_offset_of(const struct image *image, uint64_t address, uint64_t *offset);
/* What to add to its addresses in a process, given the address minus the file offset of its mapping of code. */
uint64_t image_bias(const struct image *image, uint64_t mapping_base);

/* ---- Symbols ---- */

struct symbol {
    const char *name; /* as in the table: mangled, and perhaps with an `@VERSION` */
    uint64_t address, size;
    uint8_t type, binding; /* STT_* and STB_* */
    bool is_code;          /* in an executable section */
};

/* The rows of the fullest table there is: the image's symtab, else its debug file's; else its dynsym, with the symbols
 * of its .gnu_debugdata and the functions of Go's table. */
size_t image_symbol_count(struct image *image);
/* False for a row that defines no address: an import, a file, a section or a thread-local variable. */
bool image_symbol(struct image *image, size_t index, struct symbol *symbol);
/* The first symbol of this (mangled) name, in any version. */
bool image_find_symbol(struct image *image, const char *name, struct symbol *symbol);
/* Whether it has no symtab, nor has a debug file. */
bool image_is_stripped(struct image *image);

/* ---- Functions ---- */

enum function_kind {
    FUNCTION_NAMED,
    FUNCTION_PLT,      /* a stub that jumps to `symbol` */
    FUNCTION_RESOLVER, /* picks the code of the indirect function `symbol` */
    FUNCTION_NAMELESS, /* bounded by .eh_frame alone */
    FUNCTION_UNKNOWN,  /* a stretch between functions; `start` is 0 */
};

/* Within an image, `start` identifies the function. */
struct function {
    uint64_t start;
    uint64_t from, end; /* addresses around the one asked about that are in this same function */
    const char *symbol; /* of several aliases, the one that users know; NULL if there is none */
    enum function_kind kind;
};

/* Sorts the symbols now, which the first look-up would otherwise do. */
void image_index_functions(struct image *image);
struct function image_function_at(struct image *image, uint64_t address);
/* `main`, `ns::f(int)`, `memcpy@plt`, `memcpy.resolver`, `libgc.so.1+0xf020` or UNKNOWN_FUNCTION. The caller frees it.
 */
char *image_function_name(const struct image *image, const struct function *function);

/* ---- Aliases: further names of a function's code ---- */

struct alias {
    uint64_t start;
    const char *symbol;
};

/* Each function that the resolver of an indirect function can pick, under the indirect function's name. An stb_ds array
 * that belongs to the image, in order of address. */
const struct alias *image_variants(struct image *image);
/* The same for functions that the linker folded into others, and whose names only the debug information has kept. */
const struct alias *image_folded_functions(struct image *image);
/* The other symbols by which people may know the function: those of the functions that were merged
 * with it, and of the indirect functions that it is a variant of. An stb_ds array, which the caller frees. */
const char **image_function_aliases(struct image *image, const struct function *function);

/* ---- Source lines ---- */

struct source_line {
    const char *file; /* joined to the compiler's working directory; equal paths are the same pointer */
    uint32_t line;
};

/* False if the address has no line. The first call costs as much as image_dwarf. */
bool image_line_at(struct image *image, uint64_t address, struct source_line *line);

/* ---- Structures ---- */

struct member {
    const char *name;
    uint64_t offset, size;
};

/* Of the first structure of that name outside any namespace: an stb_ds array, which the caller frees. */
struct member *image_members(struct image *image, const char *name);

/* ---- Inlined calls ---- */

/* One copy of a function, at the place where the compiler put it in for a call. */
struct inlined_call {
    struct inlined_call *outer; /* the copy that holds the call; NULL if the function itself does */
    const char *symbol;         /* of the function that was called, for symbol_demangle */
    struct source_line site;    /* of the call; its line is 0 if unknown */
    uint32_t tag;               /* 0 at first, and the caller's to set */
};

/* The innermost copy that holds the address, whose line image_line_at gives; or NULL. One copy is always the same
 * pointer, which lives until image_close. */
struct inlined_call *image_inlined_at(struct image *image, uint64_t address);

/* A piece of a function into which another was inlined. */
struct host_piece {
    uint64_t start, end;
    uint64_t entry; /* of the function */
};

struct copy_search {
    const char *word; /* which the name or the symbol of each wanted function holds; may be empty */
    bool (*is_wanted)(void *context, const char *symbol);
    void *context;
};

/* All the code of the functions that hold a wanted copy: an stb_ds array, which the caller frees. Slow, unless the
 * image lacks the word. */
struct host_piece *image_find_hosts(struct image *image, const struct copy_search *search);
