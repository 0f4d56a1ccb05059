/* From the slices that the engine counted to the cost of each opcode. */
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
    const struct fold *fold;
    struct mapped *mappings;
};

static bool is_in_loop(const struct folding *folding, const struct counts_block *block) {
    const struct mapped *mapped = &folding->mappings[block->mapping];
    return mapped->interpreter != NULL && ranges_contain(mapped->interpreter->vm->loop, block->address - mapped->bias);
}

/* Also false for what ran before any handler. */
static bool slice_is_sound(const struct folding *folding, const struct counts_slice *slice) {
    const struct counts_file *file = folding->file;
    size_t handlers = arrlenu(folding->run->handlers);
    if (slice->entry == SLICE_AMOUNT) {
        return slice->handler < handlers && slice->other < file->header.rows[TABLE_COUNTERS] &&
               file->COUNTERS[slice->other].event != COUNTS_RUNS;
    }
    return slice->handler < handlers && (slice->other < handlers || slice->other == COUNTS_NONE) &&
           slice->path < file->header.rows[TABLE_PATHS] &&
           slice->instructions <= file->BLOCKS[file->PATHS[slice->path].block].instructions;
}

static void charge(const struct folding *folding, struct profile_opcode *opcode, const struct counts_block *block,
                   const struct events *events) {
    fold_charge(folding->fold, opcode->inclusive, events);
    if (is_in_loop(folding, block)) {
        fold_charge(folding->fold, opcode->cost, events);
    }
}

static void charge_amount(const struct folding *folding, struct profile_opcode *opcode,
                          const struct counts_slice *slice) {
    const struct counts_file *file = folding->file;
    const struct counts_counter *counter = &file->COUNTERS[slice->other];
    struct events events = {0};
    events.of[counter->event] = slice->amount;
    charge(folding, opcode, &file->BLOCKS[file->PATHS[counter->path].block], &events);
}

static void charge_blocks(const struct folding *folding, struct profile_opcode *opcode,
                          const struct counts_slice *slice) {
    const struct counts_file *file = folding->file;
    uint32_t path = slice->path;
    for (unsigned i = 0; i < slice->blocks && path != COUNTS_NONE; i++, path = file->PATHS[path].parent) {
        const struct counts_block *block = &file->BLOCKS[file->PATHS[path].block];
        struct events events = {0};
        counts_add_runs(events.of,
                        counts_weigh_block(file->CODE, block, 0, i == 0 ? slice->instructions : block->instructions),
                        slice->amount);
        charge(folding, opcode, block, &events);
    }
}

static void fold_slice(const struct folding *folding, const struct counts_slice *slice) {
    struct profile *profile = folding->fold->profile;
    struct numbered_handler *handlers = folding->run->handlers;
    uint32_t row = profile_opcode(profile, handlers[slice->handler].name);
    (slice->entry == SLICE_AMOUNT ? charge_amount : charge_blocks)(folding, &profile->opcodes[row], slice);
    if (slice->entry == SLICE_EXECUTES) {
        profile->opcodes[row].executions += slice->amount;
    }
    if (slice->entry == SLICE_EXECUTES && slice->other != COUNTS_NONE) {
        uint32_t pair = profile_opcode_pair(profile, profile_opcode(profile, handlers[slice->other].name), row);
        profile->opcode_pairs[pair].executions += slice->amount;
    } else if (slice->entry == SLICE_SHARES && slice->other != COUNTS_NONE) {
        handlers[slice->other].direct_entries += slice->amount;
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

void opcodes_fold(void *context, const struct counts_file *file, struct fold *fold) {
    uint32_t mappings = file->header.rows[TABLE_MAPPINGS];
    struct folding folding = {context, file, fold, xcalloc(mappings, sizeof *folding.mappings)};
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
    for (uint32_t i = 0; i < file->header.rows[TABLE_SLICES]; i++) {
        struct counts_slice slice = file->SLICES[i];
        if (slice.amount != 0 && slice_is_sound(&folding, &slice)) {
            fold_slice(&folding, &slice);
        }
    }
    if (has_handlers && file->header.state == COUNTS_RUNNING) {
        profile_incomplete(fold->profile,
                           "an interpreter did not exit, so the last opcodes of each of its threads, up to tens of "
                           "thousands, are in the totals but in no opcode's row");
    }
    /* A forked child has only a copy of its parent's reductions. */
    if (has_reductions && !file->header.forked) {
        fold_reductions(context, file);
    }
    free(folding.mappings);
}
