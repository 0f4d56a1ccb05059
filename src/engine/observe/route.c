#include "engine/observe/route.h"

#include "engine/block.h"
#include "engine/observe/log.h"
#include "engine/path.h"
#include "engine/trace.h"

/* Sources keep clear of overflow: a path has few enough instructions that moves of this size cannot add up to it. */
enum { LARGEST_MOVE = INT32_MAX / MAX_TRACE_INSTRUCTIONS };

struct wants route_wants(const struct instruction *instruction) {
    struct wants wants = {0};
    if (instruction->form.kind == FORM_REP) {
        wants.before = wants.after = 1 << RCX;
    }
    for (unsigned i = 0; i < observers.count; i++) {
        if (observers.active[i]->wants != NULL) {
            observers.active[i]->wants(instruction, &wants);
        }
    }
    return wants;
}

unsigned layout_add_registers(struct layout *layout, unsigned registers) {
    unsigned fresh = registers & ~layout->known;
    for (unsigned left = fresh; left != 0; left &= left - 1) {
        layout->sources[__builtin_ctz(left)] = (struct source){layout->words++, 0};
    }
    layout->known |= fresh;
    return fresh;
}

uint32_t layout_add_vector(struct layout *layout, struct wanted_vector vector) {
    uint32_t first = layout->words;
    layout->words += (vector.size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    return first;
}

/* Whether the instruction is `opcode` with no prefix but REX, which rules out the other opcode maps and widths. */
static bool is_bare(const struct instruction *instruction, unsigned opcode, unsigned mask) {
    return (instruction->bytes[instruction->form.rex != 0] & mask) == opcode;
}

/* The constant that an instruction adds to all 64 bits of `reg`, which it writes; or 0 if that is not all it does. */
static int64_t constant_move(const struct instruction *instruction, enum reg reg) {
    enum { PUSH = 0x50, POP = 0x58, ANY_REGISTER = 0xf8, WITH_IMMEDIATE = 0x81, ANY_IMMEDIATE = 0xfd };
    enum { ADD_TO_REGISTER = 0xc0, SUBTRACT_FROM_REGISTER = 0xe8, WIDE = 8, WORD = sizeof(uint64_t) };
    const struct form *form = &instruction->form;
    if (form_kind_is_call(form->kind) || is_bare(instruction, PUSH, ANY_REGISTER)) {
        return -WORD;
    }
    if (form->kind == FORM_RETURN) {
        return WORD + (uint16_t)instruction_immediate(instruction);
    }
    if (is_bare(instruction, POP, ANY_REGISTER)) {
        return reg == RSP && form->written != 1 << RSP ? WORD : 0;
    }
    if (!is_bare(instruction, WITH_IMMEDIATE, ANY_IMMEDIATE) || !(form->rex & WIDE)) {
        return 0;
    }
    unsigned operation = instruction->bytes[form->modrm_offset] & ANY_REGISTER;
    int64_t amount = instruction_immediate(instruction);
    return operation == ADD_TO_REGISTER ? amount : operation == SUBTRACT_FROM_REGISTER ? -amount : 0;
}

void layout_pass(struct layout *layout, const struct instruction *instruction) {
    for (unsigned changed = layout->known & instruction->form.written; changed != 0; changed &= changed - 1) {
        enum reg reg = __builtin_ctz(changed);
        int64_t move = constant_move(instruction, reg);
        if (move != 0 && move >= -LARGEST_MOVE && move <= LARGEST_MOVE) {
            layout->sources[reg].offset += (int32_t)move;
        } else {
            layout->known &= ~(1U << reg);
        }
    }
}

static void take_sources(struct layout *layout, unsigned registers, struct source sources[REG_COUNT]) {
    layout_add_registers(layout, registers);
    for (; registers != 0; registers &= registers - 1) {
        sources[__builtin_ctz(registers)] = layout->sources[__builtin_ctz(registers)];
    }
}

static void lay_out_step(struct layout *layout, struct step *step) {
    const struct instruction *instruction = &step->instruction;
    struct wants wants = route_wants(instruction);
    take_sources(layout, wants.before, step->before);
    for (int i = 0; i < WANTED_VECTORS; i++) {
        step->vectors[i] = layout_add_vector(layout, wants.vectors[i]);
    }
    layout_pass(layout, instruction);
    take_sources(layout, wants.after, step->after);
    if (instruction->form.kind == FORM_REP) {
        uint32_t counter = path_special_counter(path_extend(NONE, step->block), step->index + 1, COUNTS_REP_ITERATIONS);
        step->repeat =
            (struct repeat){step->before[RCX], step->after[RCX], counter, instruction->form.traits & TRAIT_ADDRESS_32};
    }
}

/* Writes the steps of a path, up to `count` instructions of its last block. Returns their end. */
static struct step *add_steps(struct step *step, struct layout *layout, uint32_t path, unsigned count) {
    static struct instruction instructions[MAX_BLOCK_INSTRUCTIONS];
    const struct counts_path *row = path_row(path);
    if (row->parent != NONE) {
        step = add_steps(step, layout, row->parent, block_row(path_row(row->parent)->block)->instructions);
    }
    unsigned whole = block_decode(row->block, instructions);
    for (unsigned i = 0; i < count; i++, step++) {
        step->instruction = instructions[i];
        step->block = row->block;
        step->index = i;
        step->ending = i + 1 == whole ? block_row(row->block)->ending : ENDING_PLAIN;
        step->completed = true;
        lay_out_step(layout, step);
    }
    return step;
}

struct route route_of(uint32_t counter, struct layout *layout) {
    static struct step steps[MAX_TRACE_INSTRUCTIONS];
    const struct counts_counter *row = &LEDGER_ROWS(COUNTERS, counter)[counter];
    layout->words = layout->known = 0;
    struct step *end = add_steps(steps, layout, row->path, row->instructions);
    end[-1].completed = row->kind == COUNTS_RUNS;
    return (struct route){counter, end - steps, steps, layout_record_size(layout)};
}
