/* Source lines from DWARF. Units are found by their own ranges, since Clang writes no .debug_aranges. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <dwarf.h>
#include <string.h>

struct unit {
    Dwarf_Die die;
    bool is_read;
    Dwarf_Files *files;
    struct line_row *rows;
};

struct unit_range {
    struct span span;
    size_t unit;
};

struct line_index {
    struct unit *units;
    struct unit_range *ranges;
    struct {
        char *key;
    } * paths;
    struct {
        const char *key; /* libdw's string for one file of one unit, by its address */
        const char *value;
    } * files;
};

/* A JIT registers a relocatable object with its sections' addresses filled in, and leaves the rest to the reader. */
static void relocate_section(struct image *image, Elf_Data *relocations, Elf_Data *target) {
    GElf_Rela relocation;
    GElf_Sym row;
    for (int i = 0; gelf_getrela(relocations, i, &relocation) != NULL; i++) {
        uint32_t type = GELF_R_TYPE(relocation.r_info);
        size_t size = type == R_X86_64_64 ? 8 : type == R_X86_64_32 ? 4 : 0;
        if (relocation.r_offset > target->d_size || size > target->d_size - relocation.r_offset ||
            gelf_getsym(image->symbols.rows, GELF_R_SYM(relocation.r_info), &row) == NULL ||
            row.st_shndx >= arrlen(image->sections)) {
            continue;
        }
        const struct section *section = &image->sections[row.st_shndx];
        uint64_t base = strncmp(section->name, ".debug", 6) == 0 ? 0 : section->address;
        uint64_t value = base + row.st_value + relocation.r_addend;
        memcpy((char *)target->d_buf + relocation.r_offset, &value, size);
    }
}

static void relocate_debug_sections(struct image *image) {
    image_symbol_count(image);
    for (ptrdiff_t i = 0; i < arrlen(image->sections); i++) {
        GElf_Shdr header;
        if (strncmp(image->sections[i].name, ".rela.debug", 11) != 0 ||
            gelf_getshdr(image->sections[i].handle, &header) == NULL) {
            continue;
        }
        Elf_Data *target = elf_getdata(elf_getscn(image->elf, header.sh_info), NULL);
        if (target != NULL && target->d_buf != NULL) {
            relocate_section(image, elf_getdata(image->sections[i].handle, NULL), target);
        }
    }
}

Dwarf *image_dwarf(struct image *image) {
    if (!image->dwarf_sought) {
        image->dwarf_sought = true;
        if (image->memory != NULL && image->header.e_type == ET_REL && image->header.e_machine == EM_X86_64) {
            relocate_debug_sections(image);
        }
        bool own = section_named(image->sections, ".debug_info") || section_named(image->sections, ".zdebug_info");
        Elf *elf = own ? image->elf : image_debug_elf(image);
        image->dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    }
    return image->dwarf;
}

static int by_start(const void *one, const void *other) {
    return ORDER(((const struct unit_range *)one)->span.start, ((const struct unit_range *)other)->span.start);
}

static struct line_index *index_units(struct image *image) {
    struct line_index *lines = xcalloc(1, sizeof *lines);
    sh_new_arena(lines->paths);
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    while (dwarf_get_units(image_dwarf(image), unit, &unit, NULL, NULL, &die, NULL) == 0) {
        struct unit_range range = {.unit = arrlenu(lines->units)};
        arrput(lines->units, (struct unit){.die = die});
        Dwarf_Addr base = 0;
        ptrdiff_t next = 0;
        while ((next = dwarf_ranges(&die, next, &base, &range.span.start, &range.span.end)) > 0) {
            /* The linker leaves the ranges of code that it discarded at address 0. */
            if (range.span.start >= image->base && range.span.end > range.span.start) {
                arrput(lines->ranges, range);
            }
        }
    }
    arrsort(lines->ranges, by_start);
    return lines;
}

static int by_cover(const void *address, const void *range) {
    uint64_t wanted = *(const uint64_t *)address;
    const struct span *span = &((const struct unit_range *)range)->span;
    return (wanted >= span->end) - (wanted < span->start);
}

static const char *full_path(struct line_index *lines, Dwarf_Die *unit, const char *file) {
    const char *known = hmget(lines->files, file);
    if (known != NULL) {
        return known;
    }
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    /* libdw has already joined some files to the folder, which shows only if the folder is absolute. */
    bool joined = file[0] == '/' || folder == NULL || folder[0] != '/';
    char *path = joined ? xstrdup(file) : xformat("%s/%s", folder, file);
    ptrdiff_t index = shgeti(lines->paths, path);
    if (index < 0) {
        index = shlen(lines->paths);
        shputs(lines->paths, (__typeof__(*lines->paths)){path});
    }
    free(path);
    hmput(lines->files, file, lines->paths[index].key);
    return lines->paths[index].key;
}

bool unit_at(struct image *image, uint64_t address, size_t *unit) {
    if (image->lines == NULL) {
        image->lines = index_units(image);
    }
    struct unit_range *ranges = image->lines->ranges;
    struct unit_range *range = ranges ? bsearch(&address, ranges, arrlen(ranges), sizeof *ranges, by_cover) : NULL;
    *unit = range != NULL ? range->unit : 0;
    return range != NULL;
}

Dwarf_Die unit_entry(const struct image *image, size_t unit) {
    Dwarf_Die whole = image->lines->units[unit].die;
    Dwarf_Die split = {0};
    uint8_t type = 0;
    dwarf_cu_info(whole.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
    return type == DW_UT_skeleton && split.addr != NULL ? split : whole;
}

static struct unit *read_unit(struct image *image, size_t index) {
    struct unit *unit = &image->lines->units[index];
    if (!unit->is_read) {
        unit->is_read = true;
        unit->rows = dwarf_getsrcfiles(&unit->die, &unit->files, NULL) == 0 ? line_table_read(image, &unit->die) : NULL;
    }
    return unit;
}

const char *unit_file(struct image *image, size_t unit, uint64_t file) {
    struct unit *read = read_unit(image, unit);
    const char *name = dwarf_filesrc(read->files, file, NULL, NULL);
    return name != NULL ? full_path(image->lines, &read->die, name) : NULL;
}

bool image_line_at(struct image *image, uint64_t address, struct source_line *line) {
    size_t unit = 0;
    const struct line_row *row =
        unit_at(image, address, &unit) ? line_table_find(read_unit(image, unit)->rows, address) : NULL;
    const char *file = row != NULL ? unit_file(image, unit, row->file) : NULL;
    if (file != NULL) {
        *line = (struct source_line){file, row->line};
    }
    return file != NULL;
}

void line_index_free(struct line_index *lines) {
    if (lines != NULL) {
        for (size_t i = 0; i < arrlenu(lines->units); i++) {
            arrfree(lines->units[i].rows);
        }
        arrfree(lines->units);
        arrfree(lines->ranges);
        shfree(lines->paths);
        hmfree(lines->files);
        free(lines);
    }
}
