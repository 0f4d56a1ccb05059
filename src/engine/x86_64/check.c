#include "engine/x86_64/check.h"

#include "engine/regions.h"

void check_emit_bytes(struct builder *builder, const struct instruction *instructions, unsigned index, unsigned count) {
    const struct instruction *first = &instructions[index];
    const struct instruction *last = first;
    while (last < &instructions[count - 1] && !(last->form.shape & SHAPE_STORE)) {
        last++;
    }
    int32_t size = (int32_t)(instruction_end(last) - first->address);
    int32_t step = size >= 4 ? 4 : 1;
    mark_place(builder, AT_INSTRUCTION, index);
    spill(builder, RCX);
    builder_save_flags(builder);
    emit_mov_constant(&builder->code, RCX, first->address);
    uint8_t *stale = NULL;
    for (int32_t offset = 0; offset < size; offset += step) {
        offset = offset + step > size ? size - step : offset;
        emit_cmp_memory(&builder->code, step, RCX, offset, *(const loose_int32 *)(first->bytes + offset));
        if (stale == NULL) {
            stale = builder_jump_to_exit(builder, IF_NOT_ZERO, EXIT_STALE, false);
        } else {
            emit_jump(&builder->code, IF_NOT_ZERO, stale);
        }
    }
    builder_restore_flags(builder);
    restore(builder, RCX);
}

void check_emit_region(struct builder *builder, bool chosen) {
    mark_place(builder, AT_INSTRUCTION, 0);
    builder_save_flags(builder);
    emit_cmp_slot(&builder->code, RSP, SLOT_REGION_FRAME);
    builder_jump_to_exit(builder, IF_ABOVE, EXIT_WATCH, false);
    if (chosen) {
        emit_cmp_slot_32(&builder->code, SLOT_REGION_FRAME + 4, (int8_t)(OUTSIDE_FUNCTION >> 32));
        builder_jump_to_exit(builder, IF_ZERO, EXIT_WATCH, false);
    }
    builder_restore_flags(builder);
}
