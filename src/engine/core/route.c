#include "engine/core/route.h"

#include "engine/core/state.h"

/* Sources keep clear of overflow: a path has few enough instructions that moves of this size cannot add up to it. */
enum { LARGEST_MOVE = INT32_MAX / MAX_PATH_INSTRUCTIONS };

struct wants route_wants(const struct instruction *instruction) {
    struct wants wants = {0};
    if (instruction->form.kind == FORM_ITERATED) {
        wants.before = wants.after = 1U << arch.iteration_register;
    }
    EACH_TOOL(tool, wants) {
        tool->wants(instruction, &wants);
    }
    return wants;
}

/* Gives each of these registers a source, also in `copies` unless that is NULL. Returns those that need a new word. */
static register_set add_registers(struct layout *layout, register_set registers, struct source *copies) {
    register_set fresh = registers & ~layout->known;
    for (register_set left = fresh; left != 0; left &= left - 1) {
        layout->sources[__builtin_ctz(left)] = (struct source){layout->words++, 0};
    }
    for (; copies != NULL && registers != 0; registers &= registers - 1) {
        copies[__builtin_ctz(registers)] = layout->sources[__builtin_ctz(registers)];
    }
    layout->known |= fresh;
    return fresh;
}

/* Accounts for what the instruction does to registers. */
static void pass(struct layout *layout, const struct instruction *instruction) {
    for (register_set changed = layout->known & instruction->form.written; changed != 0; changed &= changed - 1) {
        unsigned reg = __builtin_ctz(changed);
        int64_t move = instruction_constant_move(instruction, reg);
        if (move != 0 && move >= -LARGEST_MOVE && move <= LARGEST_MOVE) {
            layout->sources[reg].offset += (int32_t)move;
        } else {
            layout->known &= ~(1U << reg);
        }
    }
}

/* Also tells the steps on either side of that point where their values are, unless they are NULL. */
static struct log_values advance(struct layout *layout, const struct instruction *instruction, struct step *before,
                                 struct step *step) {
    struct log_values values = {layout->words};
    values.late = add_registers(layout, layout->owed, before != NULL ? before->after : NULL);
    if (instruction == NULL) {
        return values;
    }
    struct wants wants = route_wants(instruction);
    values.registers = add_registers(layout, wants.before, step != NULL ? step->before : NULL);
    for (int i = 0; i < LOGGED_VECTORS; i++) {
        if (step != NULL) {
            step->vectors[i] = layout->words;
        }
        values.vectors[i] = wants.vectors[i];
        layout->words += logged_vector_words(wants.vectors[i]);
    }
    pass(layout, instruction);
    layout->owed = wants.after;
    return values;
}

struct log_values layout_advance(struct layout *layout, const struct instruction *instruction) {
    return advance(layout, instruction, NULL, NULL);
}

/* Writes the steps of a path, up to `count` instructions of its last block. Returns their end. */
static struct step *add_steps(struct step *step, uint32_t path, unsigned count) {
    const struct counts_path *row = path_row(path);
    if (row->parent != NONE) {
        step = add_steps(step, row->parent, block_row(path_row(row->parent)->block)->instructions);
    }
    const struct counts_block *block = block_row(row->block);
    for (unsigned i = 0, offset = 0; i < count; i++, step++) {
        step->instruction = block_instruction_at(block, offset);
        step->block = row->block;
        step->index = i;
        step->ending = i + 1 == block->instructions ? block->ending : ENDING_PLAIN;
        step->completed = true;
        offset += form_length(&step->instruction.form);
    }
    return step;
}

struct route route_of(uint32_t counter) {
    const struct counts_counter *row = &LEDGER_ROWS(COUNTERS, counter)[counter];
    struct step *end = add_steps(core.steps, row->path, row->instructions);
    end[-1].completed = row->event == COUNTS_RUNS;
    struct layout layout;
    layout.words = layout.known = layout.owed = 0;
    for (struct step *step = core.steps; step < end; step++) {
        advance(&layout, &step->instruction, step != core.steps ? step - 1 : NULL, step);
    }
    advance(&layout, NULL, end - 1, NULL);
    for (struct step *step = core.steps; step < end; step++) {
        if (step->instruction.form.kind == FORM_ITERATED) {
            step->iterations =
                (struct iterations){step->before[arch.iteration_register], step->after[arch.iteration_register],
                                    instruction_iteration_mask(&step->instruction),
                                    instruction_counter(step->block, step->index, EVENT_REP_ITERATIONS)};
        }
    }
    return (struct route){counter, end - core.steps, core.steps, layout.words};
}
