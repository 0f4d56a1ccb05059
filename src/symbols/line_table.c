/* Runs a unit's line program, as section 6.2 of DWARF 5 describes it.
 *
 * libdw can do so too, but sorts the rows of all sequences into one list. The linker leaves the sequences of code that
 * it discarded at address 0, and their rows would then be mixed with those of the code that is really there. */
#include "base/memory.h"
#include "base/varint.h"
#include "symbols/image_private.h"

#include <dwarf.h>
#include <sys/param.h>

struct program {
    const struct image *image;
    const uint8_t *next, *end;
    uint8_t instruction_size, line_range, first_special;
    int8_t line_base;
    uint8_t operand_counts[UINT8_MAX];
    struct line_row state;
    struct line_row *rows; /* stb_ds array */
    size_t sequence;       /* where the current one starts in `rows` */
};

/* Where the next `size` bytes end, or else the program does. */
static const uint8_t *end_after(const struct program *program, uint64_t size) {
    return program->next + MIN(size, (uint64_t)(program->end - program->next));
}

static uint64_t read_fixed(struct program *program, size_t size) {
    bool is_big_endian = program->image->header.e_ident[EI_DATA] == ELFDATA2MSB;
    const uint8_t *start = program->next;
    program->next = end_after(program, size);
    uint64_t value = 0;
    for (ptrdiff_t i = 0; i < program->next - start; i++) {
        value = value << 8 | (is_big_endian ? start[i] : program->next[-1 - i]);
    }
    return value;
}

static uint64_t read_unsigned(struct program *program) {
    uint64_t value = 0;
    varint_read(&program->next, program->end, &value);
    return value;
}

static uint64_t read_signed(struct program *program) {
    const uint8_t *start = program->next;
    uint64_t value = read_unsigned(program);
    size_t bits = 7 * (program->next - start);
    return bits > 0 && bits < 64 && value >> (bits - 1) != 0 ? value | UINT64_MAX << bits : value;
}

/* The tables of folders and files are skipped: libdw reads those. */
static bool read_header(struct program *program) {
    uint64_t size = read_fixed(program, 4);
    size_t offset_size = size == UINT32_MAX ? 8 : 4;
    program->end = end_after(program, offset_size == 8 ? read_fixed(program, 8) : size);
    uint64_t version = read_fixed(program, 2);
    read_fixed(program, version >= 5 ? 2 : 0); /* the sizes of addresses and segments */
    const uint8_t *code = end_after(program, read_fixed(program, offset_size));
    program->instruction_size = read_fixed(program, 1);
    read_fixed(program, version >= 4 ? 2 : 1); /* operations in an instruction, and whether rows are statements */
    program->line_base = (int8_t)read_fixed(program, 1);
    program->line_range = read_fixed(program, 1);
    program->first_special = read_fixed(program, 1);
    for (size_t opcode = 1; opcode < program->first_special; opcode++) {
        program->operand_counts[opcode] = read_fixed(program, 1);
    }
    program->next = code;
    return program->line_range != 0;
}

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
    const uint8_t *end = end_after(program, read_unsigned(program));
    uint8_t opcode = read_fixed(program, end > program->next);
    if (opcode == DW_LNE_end_sequence) {
        end_sequence(program);
    } else if (opcode == DW_LNE_set_address) {
        program->state.address = read_fixed(program, end - program->next);
    }
    program->next = end;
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
        advance(program, read_unsigned(program));
        break;
    case DW_LNS_advance_line:
        program->state.line += read_signed(program);
        break;
    case DW_LNS_set_file:
        program->state.file = read_unsigned(program);
        break;
    case DW_LNS_const_add_pc:
        advance(program, (UINT8_MAX - program->first_special) / program->line_range);
        break;
    case DW_LNS_fixed_advance_pc:
        program->state.address += read_fixed(program, 2);
        break;
    default:
        for (size_t i = 0; i < program->operand_counts[opcode]; i++) {
            read_unsigned(program);
        }
    }
}

static void run_next(struct program *program) {
    uint8_t opcode = *program->next++;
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

/* libdw has decompressed the section in place. */
static Elf_Data *line_programs(const struct image *image) {
    const struct section *sections = dwarf_getelf(image->dwarf) == image->elf ? image->sections : image->debug.sections;
    const struct section *section = section_named(sections, ".debug_line");
    section = section ? section : section_named(sections, ".zdebug_line");
    return section ? elf_getdata(section->handle, NULL) : NULL;
}

struct line_row *line_table_read(const struct image *image, Dwarf_Die *unit) {
    Elf_Data *data = line_programs(image);
    Dwarf_Attribute attribute;
    Dwarf_Word offset = 0;
    if (data == NULL || data->d_buf == NULL ||
        dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) != 0 || offset >= data->d_size) {
        return NULL;
    }
    const uint8_t *bytes = data->d_buf;
    struct program program = {.image = image, .next = bytes + offset, .end = bytes + data->d_size};
    if (!read_header(&program)) {
        return NULL;
    }
    begin_sequence(&program);
    while (program.next < program.end) {
        run_next(&program);
    }
    arrsort(program.rows, by_address);
    return program.rows;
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
