/* An image's symbols, lines and inlined calls from Go's table. Which sections hold that depends on the version and the
 * linker. */
#include "base/memory.h"
#include "symbols/go_table.h"
#include "symbols/image_private.h"

#include <string.h>

/* As deep as the copies in DWARF may be. */
enum { DEEPEST_COPY = 1024 };

struct go_copy {
    uint64_t key;
    struct inlined_call *value;
};

static struct loaded_bytes bytes_of(const struct section *section) {
    Elf_Data *data = section != NULL ? elf_rawdata(section->handle, NULL) : NULL;
    return data != NULL && data->d_buf != NULL ? (struct loaded_bytes){data->d_buf, section->address, data->d_size}
                                               : (struct loaded_bytes){0};
}

/* lld leaves the pointers of a position-independent program zero, with their values only in the relocations. */
static void relocate(const struct image *image, uint8_t *copy, const struct loaded_bytes *part) {
    const struct section *section = section_named(image->sections, ".rela.dyn");
    Elf_Data *rows = section != NULL ? elf_getdata(section->handle, NULL) : NULL;
    GElf_Rela row;
    for (int i = 0; gelf_getrela(rows, i, &row) != NULL; i++) {
        uint64_t offset = row.r_offset - part->address;
        if (GELF_R_SYM(row.r_info) == 0 && offset < part->size && part->size - offset >= sizeof row.r_addend) {
            memcpy(copy + offset, &row.r_addend, sizeof row.r_addend);
        }
    }
}

static struct go_table *open_table(const struct image *image) {
    const struct section *module = section_named(image->sections, ".go.module");
    struct loaded_bytes variables = bytes_of(module != NULL ? module : section_named(image->sections, ".noptrdata"));
    if (variables.size == 0) {
        return NULL;
    }
    /* Zeros follow, since the record may be the last thing there, and shorter than that of a later version. */
    enum { SPARE = 256 };
    uint8_t *copy = memcpy(xcalloc(variables.size + SPARE, 1), variables.bytes, variables.size);
    relocate(image, copy, &variables);
    struct loaded_bytes *constants = NULL;
    for (ptrdiff_t i = 1; i < arrlen(image->sections); i++) {
        if (image->sections[i].address != 0 && !image->sections[i].is_code) {
            arrput(constants, bytes_of(&image->sections[i]));
        }
    }
    struct go_table *table =
        go_table_open(constants, (struct loaded_bytes){copy, variables.address, variables.size + SPARE});
    arrfree(constants);
    free(copy);
    return table;
}

static struct go_table *table_of(struct image *image) {
    if (!image->go_sought) {
        image->go_sought = true;
        bool is_go = section_named(image->sections, ".go.buildinfo") != NULL ||
                     section_named(image->sections, ".gopclntab") != NULL;
        if (is_go && (image->go = open_table(image)) == NULL) {
            image_note_problem(image,
                               "cannot read Go's table of functions and lines in %s: it is damaged, or from before Go "
                               "1.18; link without -s and -w",
                               image->name);
        }
    }
    return image->go;
}

size_t go_symbol_count(struct image *image) {
    return go_function_count(table_of(image));
}

bool go_symbol(struct image *image, size_t index, struct symbol *symbol) {
    struct go_function function;
    if (index >= go_function_count(image->go) || !go_function(image->go, index, &function)) {
        return false;
    }
    *symbol = (struct symbol){function.name, function.address, function.size,
                              STT_FUNC,      STB_GLOBAL,       code_section_at(image, function.address) != NULL};
    return true;
}

bool go_line_at(struct image *image, uint64_t address, struct source_line *line) {
    struct go_position position;
    if (!go_position_at(table_of(image), address, &position)) {
        return false;
    }
    *line = (struct source_line){position.file, position.line};
    return true;
}

static struct inlined_call *copy_at(struct image *image, uint64_t address, int depth) {
    struct go_position position;
    if (depth == DEEPEST_COPY || !go_position_at(table_of(image), address, &position) || position.inlined == NULL) {
        return NULL;
    }
    struct inlined_call *copy = hmget(image->go_copies, position.copy);
    if (copy == NULL) {
        copy = xcalloc(1, sizeof *copy);
        arrput(image->blocks, copy);
        *copy = (struct inlined_call){copy_at(image, position.call, depth + 1), position.inlined};
        go_line_at(image, position.call, &copy->site);
        hmput(image->go_copies, position.copy, copy);
    }
    return copy;
}

struct inlined_call *go_inlined_at(struct image *image, uint64_t address) {
    return copy_at(image, address, 0);
}

struct host_piece *go_find_hosts(struct image *image, const struct copy_search *search) {
    struct host_piece *pieces = NULL;
    for (size_t i = 0; i < go_symbol_count(image); i++) {
        struct go_function function;
        if (go_function_inlines(image->go, i, search->is_wanted, search->context) &&
            go_function(image->go, i, &function)) {
            arrput(pieces, ((struct host_piece){function.address, function.address + function.size, function.address}));
        }
    }
    return pieces;
}

void go_free(struct image *image) {
    go_table_close(image->go);
    hmfree(image->go_copies);
}
