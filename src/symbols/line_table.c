/* Reads a unit's files and runs its line program, as section 6.2 of DWARF 5 describes it.
 *
 * libdw can do so too, but sorts the rows of all sequences into one list. The linker leaves the sequences of code that
 * it discarded at address 0, and their rows would then be mixed with those of the code that is really there. */
#include "base/memory.h"
#include "symbols/cursor.h"
#include "symbols/image_private.h"

#include <dwarf.h>
#include <stdio.h>

struct program {
    const struct image *image;
    struct cursor cursor;
    struct cursor strings; /* of .debug_line_str */
    uint8_t instruction_size, line_range, first_special;
    int8_t line_base;
    uint8_t operand_counts[UINT8_MAX];
    struct line_row state;
    struct line_row *rows; /* stb_ds array */
    size_t sequence;       /* where the current one starts in `rows` */
};

/* libdw has decompressed the section in place. Empty if there is none. */
static struct cursor section_cursor(const struct image *image, const char *name, uint64_t offset) {
    const struct section *sections = dwarf_getelf(image->dwarf) == image->elf ? image->sections : image->debug.sections;
    char older[32];
    snprintf(older, sizeof older, ".z%s", name + 1);
    const struct section *section = section_named(sections, name);
    section = section != NULL ? section : section_named(sections, older);
    Elf_Data *data = section != NULL ? elf_getdata(section->handle, NULL) : NULL;
    bool has_bytes = data != NULL && data->d_buf != NULL && offset < data->d_size;
    const uint8_t *bytes = has_bytes ? data->d_buf : (const uint8_t *)"";
    return (struct cursor){bytes + (has_bytes ? offset : 0), bytes + (has_bytes ? data->d_size : 0),
                           image->header.e_ident[EI_DATA] == ELFDATA2MSB};
}

/* ---- Folders and files ---- */

struct field {
    uint64_t kind, form;
};

static const char *read_path(struct program *program, unsigned form) {
    struct cursor *cursor = &program->cursor;
    if (form == DW_FORM_line_strp) {
        struct cursor strings = program->strings;
        strings.next = cursor_after(&strings, cursor_fixed(cursor, cursor->offset_size));
        return cursor_string(&strings);
    }
    if (form == DW_FORM_strp) {
        return dwarf_getstring(program->image->dwarf, cursor_fixed(cursor, cursor->offset_size), NULL);
    }
    return form == DW_FORM_string ? cursor_string(cursor) : (cursor_skip(cursor, form), NULL);
}

static const char *folder_at(const struct line_file *folders, uint64_t number) {
    return number < arrlenu(folders) ? folders[number].name : NULL;
}

/* DWARF 5 describes each table's fields first. */
static struct line_file *read_described(struct program *program, const struct line_file *folders) {
    struct cursor *cursor = &program->cursor;
    struct field fields[UINT8_MAX];
    size_t count = cursor_fixed(cursor, 1);
    for (size_t i = 0; i < count; i++) {
        fields[i].kind = cursor_unsigned(cursor);
        fields[i].form = cursor_unsigned(cursor);
    }
    struct line_file *files = NULL;
    const uint8_t *last = NULL;
    for (uint64_t left = cursor_unsigned(cursor); left > 0 && cursor->next != last; left--) {
        struct line_file file = {0};
        last = cursor->next;
        for (const struct field *field = fields; field < fields + count; field++) {
            int size = cursor_form_size(cursor, field->form);
            if (field->kind == DW_LNCT_path) {
                file.name = read_path(program, field->form);
            } else if (field->kind == DW_LNCT_directory_index) {
                file.folder =
                    folder_at(folders, size == SIZE_VARIES ? cursor_unsigned(cursor) : cursor_fixed(cursor, size));
            } else {
                cursor_skip(cursor, field->form);
            }
        }
        arrput(files, file);
    }
    return files;
}

/* Earlier versions count from 1. Only the table of files has `folders`. */
static struct line_file *read_listed(struct cursor *cursor, const char *first, const struct line_file *folders) {
    struct line_file *files = NULL;
    arrput(files, (struct line_file){first});
    for (const char *name = NULL; (name = cursor_string(cursor)) != NULL && name[0] != '\0';) {
        arrput(files, (struct line_file){name});
        if (folders != NULL) {
            arrlast(files).folder = folder_at(folders, cursor_unsigned(cursor));
            cursor_unsigned(cursor); /* its time and size */
            cursor_unsigned(cursor);
        }
    }
    return files;
}

static bool read_header(struct program *program, const char *working_folder, struct line_file **files) {
    struct cursor *cursor = &program->cursor;
    uint64_t size = cursor_length(cursor);
    cursor->end = cursor_after(cursor, size);
    uint64_t version = cursor_fixed(cursor, 2);
    cursor_fixed(cursor, version >= 5 ? 2 : 0); /* the sizes of addresses and segments */
    size = cursor_fixed(cursor, cursor->offset_size);
    const uint8_t *code = cursor_after(cursor, size);
    program->instruction_size = cursor_fixed(cursor, 1);
    cursor_fixed(cursor, version >= 4 ? 2 : 1); /* operations in an instruction, and whether rows are statements */
    program->line_base = (int8_t)cursor_fixed(cursor, 1);
    program->line_range = cursor_fixed(cursor, 1);
    program->first_special = cursor_fixed(cursor, 1);
    for (size_t opcode = 1; opcode < program->first_special; opcode++) {
        program->operand_counts[opcode] = cursor_fixed(cursor, 1);
    }
    if (version < 2 || version > 5 || program->line_range == 0) {
        return false;
    }
    struct line_file *folders =
        version == 5 ? read_described(program, NULL) : read_listed(cursor, working_folder, NULL);
    *files = version == 5 ? read_described(program, folders) : read_listed(cursor, NULL, folders);
    arrfree(folders);
    bool is_sound = cursor->next <= code;
    cursor->next = code;
    return is_sound;
}

/* ---- Rows ---- */

/* Of several rows at one address, the last holds. */
static void add_row(struct program *program) {
    if (arrlenu(program->rows) > program->sequence && arrlast(program->rows).address == program->state.address) {
        arrlast(program->rows) = program->state;
    } else {
        arrput(program->rows, program->state);
    }
}

static void begin_sequence(struct program *program) {
    program->sequence = arrlenu(program->rows);
    program->state = (struct line_row){.file = 1, .line = 1};
}

static void end_sequence(struct program *program) {
    program->state.line = 0;
    add_row(program);
    if (code_section_at(program->image, program->rows[program->sequence].address) == NULL) {
        arrsetlen(program->rows, program->sequence);
    }
    begin_sequence(program);
}

static void run_extended(struct program *program) {
    uint64_t size = cursor_unsigned(&program->cursor);
    const uint8_t *end = cursor_after(&program->cursor, size);
    uint8_t opcode = cursor_fixed(&program->cursor, end > program->cursor.next);
    if (opcode == DW_LNE_end_sequence) {
        end_sequence(program);
    } else if (opcode == DW_LNE_set_address) {
        program->state.address = cursor_fixed(&program->cursor, end - program->cursor.next);
    }
    program->cursor.next = end;
}

static void advance(struct program *program, uint64_t instructions) {
    program->state.address += instructions * program->instruction_size;
}

static void run_standard(struct program *program, uint8_t opcode) {
    switch (opcode) {
    case DW_LNS_copy:
        add_row(program);
        break;
    case DW_LNS_advance_pc:
        advance(program, cursor_unsigned(&program->cursor));
        break;
    case DW_LNS_advance_line:
        program->state.line += cursor_signed(&program->cursor);
        break;
    case DW_LNS_set_file:
        program->state.file = cursor_unsigned(&program->cursor);
        break;
    case DW_LNS_const_add_pc:
        advance(program, (UINT8_MAX - program->first_special) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        program->state.address += cursor_fixed(&program->cursor, 2);
        break;
    default:
        for (size_t i = 0; i < program->operand_counts[opcode]; i++) {
            cursor_unsigned(&program->cursor);
        }
    }
}

static void run_next(struct program *program) {
    uint8_t opcode = *program->cursor.next++;
    if (opcode >= program->first_special) {
        uint8_t special = opcode - program->first_special;
        advance(program, special / program->line_range);
        program->state.line += program->line_base + special % program->line_range;
        add_row(program);
    } else if (opcode == 0) {
        run_extended(program);
    } else {
        run_standard(program, opcode);
    }
}

/* The end of one sequence comes before the start of the next. */
static int by_address(const void *first, const void *second) {
    const struct line_row *one = first;
    const struct line_row *other = second;
    return one->address != other->address ? ORDER(one->address, other->address) : ORDER(one->line, other->line);
}

static bool are_in_order(const struct line_row *rows) {
    size_t i = 1;
    while (i < arrlenu(rows) && by_address(&rows[i - 1], &rows[i]) <= 0) {
        i++;
    }
    return i >= arrlenu(rows);
}

struct line_table line_table_read(const struct image *image, Dwarf_Die *unit) {
    struct line_table table = {0};
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0) {
        return table;
    }
    struct program program = {image, section_cursor(image, ".debug_line", offset),
                              section_cursor(image, ".debug_line_str", 0)};
    if (!read_header(&program, dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute)), &table.files)) {
        return table;
    }
    begin_sequence(&program);
    while (program.cursor.next < program.cursor.end) {
        run_next(&program);
    }
    if (!are_in_order(program.rows)) {
        arrsort(program.rows, by_address);
    }
    table.rows = program.rows;
    return table;
}

const struct line_row *line_table_find(const struct line_row *rows, uint64_t address) {
    size_t low = 0;
    for (size_t high = arrlenu(rows); low < high;) {
        size_t middle = (low + high) / 2;
        if (rows[middle].address <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 && rows[low - 1].line != 0 ? &rows[low - 1] : NULL;
}
