/* The layout of a run queue differs between releases, and most builds have no DWARF. But the exported function
 * erts_get_total_reductions is a loop over that very sum, so its code gives the stride and the offset:
 *
 *     add r12, [r15+0xe8]
 *     add r13, 0x1c0
 */
#include "vm/reductions.h"

enum { DIRTY_QUEUES = 2, CACHE_LINE = 64, STACK_POINTER = 4, LARGEST_QUEUE = UINT16_MAX };

/* Takes `value` if it is the first, or the same again. */
static bool agrees(unsigned *field, int64_t value) {
    *field = *field ? *field : value;
    return *field == value;
}

static bool take_effect(struct reductions *reductions, const struct effect *effect) {
    if (effect->base == STACK_POINTER || effect->base == REGISTER_NONE || effect->index != REGISTER_NONE ||
        effect->offset <= 0 || effect->offset > LARGEST_QUEUE) {
        return true;
    }
    if (effect->kind == EFFECT_LOAD && effect->width == sizeof(uint64_t)) {
        return agrees(&reductions->offset, effect->offset);
    }
    return effect->kind != EFFECT_SUM || effect->offset % CACHE_LINE != 0 ||
           agrees(&reductions->stride, effect->offset);
}

bool reductions_locate(struct vm *vm, struct reductions *reductions) {
    const struct symbol *function = binary_find(vm->binary, "erts_get_total_reductions", true);
    const struct symbol *queues = binary_find(vm->binary, "erts_aligned_run_queues", false);
    const struct symbol *count = binary_find(vm->binary, "erts_no_run_queues", false);
    if (function == NULL || queues == NULL || count == NULL) {
        return false;
    }
    *reductions = (struct reductions){.queues = queues->address, .count = count->address, .extra = DIRTY_QUEUES};
    struct instruction instruction;
    for (uint64_t address = function->address; address < function->address + function->size;
         address += instruction.size) {
        if (!decode(&vm->decoder, address, false, &instruction) || !take_effect(reductions, &instruction.effect)) {
            return false;
        }
    }
    return reductions->offset != 0 && reductions->offset < reductions->stride;
}
