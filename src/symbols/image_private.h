/* What the files of this folder share about an image. */
#pragma once

#include "symbols/image.h"

#include <gelf.h>
#include <sys/uio.h>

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

/* An ELF file that goes with an image. */
struct elf_file {
    Elf *elf; /* NULL if there is none */
    struct section *sections;
    char *path;
};

/* How one file names another that has debug information: by a build-id if there is one, or else by a checksum. */
struct debug_link {
    const char *name; /* or NULL */
    const void *id;
    ssize_t id_size;
    GElf_Word checksum;
};

struct line_index;
struct inline_index;

/* A word of the GOT. */
struct got_slot {
    uint64_t key; /* its address */
    const char *symbol;
    uint64_t own_address; /* of the symbol, if the image defines it too; or 0 */
};

struct image {
    char *path, *name, *build_id;
    void *memory; /* the file's bytes, if they are ours to free */
    Elf *elf;
    struct elf_file debug, supplement, mini_debug;
    GElf_Ehdr header;
    GElf_Phdr *segments;
    struct section *sections;
    uint64_t base; /* the lowest address of code */
    bool debug_sought, symbols_ready, stripped, functions_ready, plt_ready, dwarf_sought, variants_ready, folded_ready;
    struct symbol_table symbols, mini_symbols;
    bool go_sought;
    struct go_table *go;
    struct go_copy *go_copies;
    address_key *functions; /* the index is the symbol's */
    uint32_t *reach;        /* for each of `functions`, the furthest end of it or one before it, from `base` */
    size_t function_count;
    struct symbol *indirect_functions; /* stb_ds array, made with `functions` */
    struct alias *variants, *folded;
    struct frame_index frames;
    struct got_slot *plt_slots;
    Dwarf *dwarf, *supplement_dwarf;
    struct line_index *lines;
    struct inline_index *inlines;
    char **problems;                     /* stb_ds arrays */
    void **blocks;                       /* to free with the image */
    const struct section_keeper *keeper; /* or NULL */
    struct iovec *kept;                  /* what it found, to unmap */
};

/* A run of addresses, without its end. */
struct span {
    uint64_t start, end;
};

/* image.c */
Elf *elf_map(int fd);
/* `elf` may be NULL, which fails. */
bool elf_check_header(Elf *elf, GElf_Ehdr *header, const char *path, struct error *error);
void elf_file_close(struct elf_file *file);
struct section *elf_sections(Elf *elf);
const struct section *section_named(const struct section *sections, const char *name);
const struct section *code_section_at(const struct image *image, uint64_t address);
/* Empty if `size` is not positive. The caller frees it. */
char *hexadecimal(const void *bytes, ssize_t size);
/* Adds to image_problems, unless that has the same sentence. */
void image_note_problem(struct image *image, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* debug_file.c: NULL if there is none. */
const struct elf_file *image_debug_file(struct image *image);
/* Fills `image->supplement` with the file that the DWARF of `linker`, a path, goes on in. */
bool supplement_find(struct image *image, const char *linker, const struct debug_link *link);

/* dwarf.c: what a .debug_sup section says. */
bool supplement_link_read(const struct section *sections, struct debug_link *link);
/* Replaces the entry with the one that its attribute refers to. */
bool entry_follow(Dwarf_Die *entry, unsigned name);
/* The same for an attribute that is in hand, or NULL. */
bool attribute_follow(Dwarf_Attribute *attribute, Dwarf_Die *target);
/* A string attribute of the entry, or of one that it is a copy or the definition of; or NULL. */
const char *entry_text(const Dwarf_Die *entry, unsigned name);

/* False if no name in the image's DWARF holds the word, as far as its strings alone show. */
bool dwarf_may_name(struct image *image, const char *word);

/* compressed.c: these note what goes wrong as the image's problem. */
bool section_expand(struct image *image, const struct elf_file *file, const struct section *section);
bool sections_expand(struct image *image, const struct elf_file *file);
bool mini_debug_open(struct image *image, struct symbol_table *table);

/* go.c: the image's own functions, for what only Go's table knows. */
size_t go_symbol_count(struct image *image);
bool go_symbol(struct image *image, size_t index, struct symbol *symbol);
bool go_line_at(struct image *image, uint64_t address, struct source_line *line);
struct inlined_call *go_inlined_at(struct image *image, uint64_t address);
struct host_piece *go_find_hosts(struct image *image, const struct copy_search *search);
void go_free(struct image *image);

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
/* All zero if the dynamic linker puts no symbol there. */
struct got_slot got_slot_at(struct image *image, uint64_t address);

/* line_table.c: a unit's rows are an stb_ds array. Each reaches to the next, and line 0 is none. */
struct line_row {
    uint64_t address;
    uint32_t file, line;
};
struct line_file {
    const char *name, *folder; /* each may be NULL */
    const char *path;          /* NULL at first, and the caller's to set */
};
/* Two stb_ds arrays. There are no rows if it is damaged. */
struct line_table {
    struct line_row *rows;
    struct line_file *files;
};
struct line_table line_table_read(const struct image *image, Dwarf_Die *unit);
/* NULL if the address has no line. */
const struct line_row *line_table_find(const struct line_row *rows, uint64_t address);

/* lines.c: units are numbered from 0, and `unit_at` is false if none holds the address. */
size_t unit_count(struct image *image);
bool unit_at(struct image *image, uint64_t address, size_t *unit);
/* With split DWARF, the entry in the unit's .dwo file. */
Dwarf_Die unit_entry(struct image *image, size_t unit);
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

/* ---- aarch64.c ---- */

/* `data` is a procedure linkage table at `base`. */
bool aarch64_plt_at(struct image *image, const Elf_Data *data, uint64_t base, uint64_t address,
                    struct function *function);

/* An stb_ds array of what the code at `address` may point registers at. */
uint64_t *aarch64_addresses_taken(struct image *image, const uint8_t *code, size_t size, uint64_t address);
