/* Source lines from DWARF. Units are found by their own ranges, since Clang writes no .debug_aranges. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <dwarf.h>
#include <string.h>

struct unit {
    Dwarf_Die die;
    bool is_read;
    struct line_table table;
};

struct unit_range {
    struct span span;
    size_t unit;
};

struct line_index {
    struct unit *units;
    struct unit_range *ranges, *last_range;
    struct {
        char *key;
    } * paths;
    struct {
        struct span span;
        struct source_line line;
    } last; /* the latest answer, and addresses that share it */
};

static int by_start(const void *one, const void *other) {
    return ORDER(((const struct unit_range *)one)->span.start, ((const struct unit_range *)other)->span.start);
}

static void note_damage(struct image *image, const char *part) {
    image_note_problem(image, "%s lacks source lines: %s of its DWARF is damaged, or of an unknown version",
                       image->name, part);
}

static struct line_index *index_units(struct image *image) {
    struct line_index *lines = xcalloc(1, sizeof *lines);
    sh_new_arena(lines->paths);
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    int status = 1;
    bool is_damaged = false;
    while (image_dwarf(image) != NULL &&
           (status = dwarf_get_units(image->dwarf, unit, &unit, NULL, NULL, &die, NULL)) == 0) {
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
        is_damaged |= next < 0 || dwarf_tag(&die) == DW_TAG_invalid;
    }
    if (is_damaged || status < 0) {
        note_damage(image, "a unit");
    }
    arrsort(lines->ranges, by_start);
    return lines;
}

static int by_cover(const void *address, const void *range) {
    uint64_t wanted = *(const uint64_t *)address;
    const struct span *span = &((const struct unit_range *)range)->span;
    return (wanted >= span->end) - (wanted < span->start);
}

static char *joined(const char *folder, const char *path) {
    return folder == NULL || path[0] == '/' ? xstrdup(path) : xformat("%s/%s", folder, path);
}

/* A working folder that is relative, as reproducible builds record it, is in the file's own already. */
static const char *full_path(struct line_index *lines, Dwarf_Die *unit, const struct line_file *file) {
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    char *within = joined(file->folder, file->name);
    char *path = joined(folder != NULL && folder[0] == '/' ? folder : NULL, within);
    free(within);
    ptrdiff_t index = shgeti(lines->paths, path);
    if (index < 0) {
        index = shlen(lines->paths);
        shputs(lines->paths, (__typeof__(*lines->paths)){path});
    }
    free(path);
    return lines->paths[index].key;
}

static struct line_index *index_of(struct image *image) {
    if (image->lines == NULL) {
        image->lines = index_units(image);
    }
    return image->lines;
}

size_t unit_count(struct image *image) {
    return arrlenu(index_of(image)->units);
}

bool unit_at(struct image *image, uint64_t address, size_t *unit) {
    struct line_index *lines = index_of(image);
    struct unit_range *ranges = lines->ranges, *range = lines->last_range;
    if (ranges != NULL && (range == NULL || by_cover(&address, range) != 0)) {
        range = lines->last_range = bsearch(&address, ranges, arrlen(ranges), sizeof *ranges, by_cover);
    }
    *unit = range != NULL ? range->unit : 0;
    return range != NULL;
}

Dwarf_Die unit_entry(struct image *image, size_t unit) {
    Dwarf_Die whole = image->lines->units[unit].die;
    Dwarf_Die split = {0};
    uint8_t type = 0;
    dwarf_cu_info(whole.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
    if (type == DW_UT_skeleton && split.addr == NULL) {
        image_note_problem(image, "%s lacks inlined functions: its .dwo files are not where it was built", image->name);
    }
    return type == DW_UT_skeleton && split.addr != NULL ? split : whole;
}

static struct unit *read_unit(struct image *image, size_t index) {
    struct unit *unit = &image->lines->units[index];
    if (!unit->is_read) {
        unit->is_read = true;
        unit->table = line_table_read(image, &unit->die);
        if (unit->table.rows == NULL && dwarf_hasattr(&unit->die, DW_AT_stmt_list)) {
            note_damage(image, "a line table");
        }
    }
    return unit;
}

const char *unit_file(struct image *image, size_t unit, uint64_t file) {
    struct unit *read = read_unit(image, unit);
    struct line_file *row = file < arrlenu(read->table.files) ? &read->table.files[file] : NULL;
    if (row != NULL && row->name != NULL && row->path == NULL) {
        row->path = full_path(image->lines, &read->die, row);
    }
    return row != NULL ? row->path : NULL;
}

bool image_line_at(struct image *image, uint64_t address, struct source_line *line) {
    struct line_index *lines = index_of(image);
    if (address >= lines->last.span.start && address < lines->last.span.end) {
        *line = lines->last.line;
        return true;
    }
    size_t unit = 0;
    if (!unit_at(image, address, &unit)) {
        return go_line_at(image, address, line);
    }
    const struct line_row *rows = read_unit(image, unit)->table.rows;
    const struct line_row *row = line_table_find(rows, address);
    const char *file = row != NULL ? unit_file(image, unit, row->file) : NULL;
    if (file != NULL) {
        *line = lines->last.line = (struct source_line){file, row->line};
        lines->last.span = (struct span){address, row < &arrlast(rows) ? row[1].address : address};
    }
    return file != NULL;
}

void line_index_free(struct line_index *lines) {
    if (lines != NULL) {
        for (size_t i = 0; i < arrlenu(lines->units); i++) {
            arrfree(lines->units[i].table.rows);
            arrfree(lines->units[i].table.files);
        }
        arrfree(lines->units);
        arrfree(lines->ranges);
        shfree(lines->paths);
        free(lines);
    }
}
