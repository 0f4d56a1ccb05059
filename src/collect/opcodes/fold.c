/* From the steps that the engine counted to the cost of each opcode. */
#include "collect/exact/fold.h"
#include "collect/opcodes/run.h"

/* The interpreter in one of a process's mappings. */
struct mapped {
    const struct interpreter *interpreter;
    uint64_t bias;
};

struct folding {
    struct opcodes_run *run;
    const struct counts_file *file;
    const struct folder *folder;
    struct mapped *mappings;
};

static bool is_in_loop(const struct folding *folding, const struct counts_block *block) {
    const struct mapped *mapped = &folding->mappings[block->mapping];
    return mapped->interpreter != NULL && ranges_contain(mapped->interpreter->vm->loop, block->address - mapped->bias);
}

/* Also false for what ran before any handler. */
static bool step_is_sound(const struct folding *folding, const struct counts_step *step) {
    const struct counts_file *file = folding->file;
    size_t handlers = arrlenu(folding->run->handlers);
    if (step->entry == STEP_AMOUNT) {
        return step->handler < handlers && step->other < file->header.rows[TABLE_COUNTERS] &&
               counts_is_amount(file->COUNTERS[step->other].kind);
    }
    return step->handler < handlers && (step->other < handlers || step->other == COUNTS_NONE) &&
           step->path < file->header.rows[TABLE_PATHS] &&
           step->instructions <= file->BLOCKS[file->PATHS[step->path].block].instructions;
}

static void charge(const struct folding *folding, struct profile_opcode *opcode, const struct counts_block *block,
                   const struct events *events) {
    folder_charge(folding->folder, opcode->inclusive, events);
    if (is_in_loop(folding, block)) {
        folder_charge(folding->folder, opcode->cost, events);
    }
}

static void charge_amount(const struct folding *folding, struct profile_opcode *opcode,
                          const struct counts_step *step) {
    const struct counts_file *file = folding->file;
    const struct counts_counter *counter = &file->COUNTERS[step->other];
    struct events events = {0};
    events.of[counts_amount_event(counter->kind)] = step->amount;
    charge(folding, opcode, &file->BLOCKS[file->PATHS[counter->path].block], &events);
}

static void charge_blocks(const struct folding *folding, struct profile_opcode *opcode,
                          const struct counts_step *step) {
    const struct counts_file *file = folding->file;
    uint32_t path = step->path;
    for (unsigned i = 0; i < step->blocks && path != COUNTS_NONE; i++, path = file->PATHS[path].parent) {
        const struct counts_block *block = &file->BLOCKS[file->PATHS[path].block];
        struct events events = {0};
        add_runs(events.of, block_events(file, block, 0, i == 0 ? step->instructions : block->instructions),
                 step->amount);
        charge(folding, opcode, block, &events);
    }
}

static void fold_step(const struct folding *folding, const struct counts_step *step) {
    struct profile *profile = folding->folder->profile;
    struct numbered_handler *handlers = folding->run->handlers;
    uint32_t row = profile_opcode(profile, handlers[step->handler].name);
    (step->entry == STEP_AMOUNT ? charge_amount : charge_blocks)(folding, &profile->opcodes[row], step);
    if (step->entry == STEP_EXECUTES) {
        profile->opcodes[row].executions += step->amount;
    }
    if (step->entry == STEP_EXECUTES && step->other != COUNTS_NONE) {
        uint32_t pair = profile_opcode_pair(profile, profile_opcode(profile, handlers[step->other].name), row);
        profile->opcode_pairs[pair].executions += step->amount;
    } else if (step->entry == STEP_SHARES && step->other != COUNTS_NONE) {
        handlers[step->other].direct_entries += step->amount;
    }
}

static void fold_reductions(struct opcodes_run *run, const struct counts_file *file) {
    for (uint32_t i = file->header.rows[TABLE_NOTES]; i-- > 0;) {
        if (file->NOTES[i].kind == NOTE_SUM) {
            run->reductions += file->NOTES[i].value;
            run->sums_read++;
            return;
        }
    }
    run->sums_missed++;
}

void opcodes_fold(void *context, const struct counts_file *file, struct folder *folder) {
    uint32_t mappings = file->header.rows[TABLE_MAPPINGS];
    struct folding folding = {context, file, folder, xcalloc(mappings, sizeof *folding.mappings)};
    bool has_reductions = false, has_handlers = false;
    for (uint32_t i = 0; i < mappings; i++) {
        const struct interpreter *interpreter =
            opcodes_interpreter(context, counts_string(file, file->MAPPINGS[i].path));
        if (interpreter != NULL) {
            folding.mappings[i] =
                (struct mapped){interpreter, image_bias(interpreter->vm->binary->image, file->MAPPINGS[i].base)};
            has_handlers |= interpreter->vm->handlers != NULL;
            has_reductions |= interpreter->has_reductions;
        }
    }
    for (uint32_t i = 0; i < file->header.rows[TABLE_STEPS]; i++) {
        struct counts_step step = file->STEPS[i];
        if (step.amount != 0 && step_is_sound(&folding, &step)) {
            fold_step(&folding, &step);
        }
    }
    if (has_handlers && file->header.state == COUNTS_RUNNING) {
        profile_incomplete(folder->profile,
                           "an interpreter did not exit, so the last opcodes of each of its threads, up to tens of "
                           "thousands, are in the totals but in no opcode's row");
    }
    /* A forked child has only a copy of its parent's reductions. */
    if (has_reductions && !file->header.forked) {
        fold_reductions(context, file);
    }
    free(folding.mappings);
}
