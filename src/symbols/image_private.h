/* What the files of this folder share about an image. */
#pragma once

#include "symbols/image.h"

#include <gelf.h>

struct section {
    uint64_t address, size;
    const char *name;
    Elf_Scn *handle;
    bool is_code;
};

/* A symtab or dynsym. `sections` is indexed as in the file that it came from. */
struct symbol_table {
    Elf_Data *rows;
    size_t count;
    const char *strings; /* ends in a NUL */
    size_t strings_size;
    const struct section *sections;
    bool relative; /* values are offsets in their sections */
    bool is_64_bit;
};

/* A distance from `image.base` in the high half, and an index in the low half: keys sort by address. */
typedef uint64_t address_key;

/* The unwinding entries in order of address: the linker's own table if there is one, else `keys`. */
struct frame_index {
    bool ready;
    Elf_Data *entries;
    uint64_t entries_address;
    size_t count;
    const int32_t *table; /* pairs of code address and entry address, relative to `table_base` */
    uint64_t table_base;
    address_key *keys; /* the index is the entry's offset */
};

struct plt_slot {
    uint64_t key; /* the address of a word of the GOT */
    const char *value;
};

struct line_index;
struct inline_index;

struct image {
    char *path, *name, *build_id;
    void *memory; /* the file's bytes, if they are ours to free */
    Elf *elf, *debug_elf;
    GElf_Ehdr header;
    GElf_Phdr *segments;
    struct section *sections, *debug_sections;
    uint64_t base; /* the lowest address of code */
    bool debug_sought, symbols_ready, stripped, functions_ready, plt_ready, dwarf_sought, variants_ready, folded_ready;
    struct symbol_table symbols;
    address_key *functions; /* the index is the symbol's */
    uint32_t *reach;        /* for each of `functions`, the furthest end of it or one before it, from `base` */
    size_t function_count;
    struct symbol *indirect_functions; /* stb_ds array, made with `functions` */
    struct alias *variants, *folded;
    struct frame_index frames;
    struct plt_slot *plt_slots;
    Dwarf *dwarf;
    struct line_index *lines;
    struct inline_index *inlines;
};

/* A run of addresses, without its end. */
struct span {
    uint64_t start, end;
};

/* image.c */
Elf *elf_map(int fd);
struct section *elf_sections(Elf *elf);
const struct section *section_named(const struct section *sections, const char *name);
const struct section *code_section_at(const struct image *image, uint64_t address);

/* debug_file.c: NULL if there is none. */
Elf *image_debug_elf(struct image *image);

/* symbols.c */
bool symbol_table_open(struct symbol_table *table, Elf *elf, const struct section *sections, uint32_t type);
const char *symbol_table_name(const struct symbol_table *table, const GElf_Sym *row);

/* functions.c: the best name that starts at `address`, preferring symbols of `type`. */
const char *symbol_starting_at(struct image *image, uint64_t address, uint8_t type);
/* As image_function_at, but a variant with no symbol of its own stays nameless. */
struct function function_by_own_symbol(struct image *image, uint64_t address);

/* aliases.c: of those in a sorted array, the first at `address`; or NULL. */
const struct alias *alias_at(const struct alias *aliases, uint64_t address);

/* frames.c: the entry that holds `address`, or else (returning false) the gap between entries that does. */
bool frame_at(struct image *image, uint64_t address, struct span *span);

/* plt.c: false unless `address` is in a stub with a known target. */
bool plt_at(struct image *image, const struct section *section, uint64_t address, struct function *function);
/* The symbol that the dynamic linker puts in a word of the GOT, or NULL. */
const char *got_symbol_at(struct image *image, uint64_t address);

/* line_table.c: a unit's rows are an stb_ds array. Each reaches to the next, and line 0 is none. */
struct line_row {
    uint64_t address;
    uint32_t file, line;
};
struct line_row *line_table_read(const struct image *image, Dwarf_Die *unit);
/* NULL if the address has no line. */
const struct line_row *line_table_find(const struct line_row *rows, uint64_t address);

/* lines.c: units are numbered from 0, and `unit_at` is false if none holds the address. */
bool unit_at(struct image *image, uint64_t address, size_t *unit);
/* With split DWARF, the entry in the unit's .dwo file. */
Dwarf_Die unit_entry(const struct image *image, size_t unit);
/* The path of a file of the unit's line table, or NULL. */
const char *unit_file(struct image *image, size_t unit, uint64_t file);
void line_index_free(struct line_index *lines);

/* inlines.c */
void inline_index_free(struct inline_index *inlines);

/* scopes.c: starts zeroed. */
struct scope_index {
    struct children_of_entry *children;
};
/* The entry's name after those of the namespaces, classes and functions around it. The caller frees it. */
char *scope_qualified_name(struct scope_index *scopes, Dwarf_Die *entry);
void scope_index_free(struct scope_index *scopes);

/* keys.c */
bool key_of(const struct image *image, uint64_t address, uint32_t index, address_key *key);
/* Sorts stably by address. `spare` has room for as many keys. */
void keys_sort(address_key *keys, address_key *spare, size_t count);
/* How many of the sorted keys are at or before `address`. */
size_t keys_up_to(const struct image *image, const address_key *keys, size_t count, uint64_t address);

static inline uint64_t key_address(const struct image *image, address_key key) {
    return image->base + (key >> 32);
}
