/* Tests that some blocks make before they go on, and that enter the engine when they fail. */
#include "engine/arch/x86_64/sequences.h"

/*     (save the flags)
 *     mov rcx, address
 *     cmp dword [rcx + n], bytes      for every four bytes
 *     jne stale
 *     (restore the flags) */
void emit_byte_check(struct builder *builder, const struct instruction *instructions, unsigned index, unsigned count) {
    const struct instruction *first = &instructions[index];
    const struct instruction *last = first;
    while (last < &instructions[count - 1] && !(last->form.shape & SHAPE_STORE)) {
        last++;
    }
    int32_t size = (int32_t)(instruction_end(last) - first->address);
    int32_t step = size >= 4 ? 4 : 1;
    mark_place(builder, AT_INSTRUCTION, index);
    spill(builder, RCX);
    save_flags(builder);
    emit_mov_constant(&builder->code, RCX, first->address);
    uint8_t *stale = NULL;
    for (int32_t offset = 0; offset < size; offset += step) {
        offset = offset + step > size ? size - step : offset;
        emit_cmp_memory(&builder->code, step, RCX, offset, *(const loose_int32 *)(first->bytes + offset));
        if (stale == NULL) {
            stale = emit_exit(builder, IF_NOT_ZERO, EXIT_STALE, false);
        } else {
            emit_jump(&builder->code, IF_NOT_ZERO, stale);
        }
    }
    restore_flags(builder);
    restore(builder, RCX);
}

/*     (save the flags)
 *     cmp rsp, gs:[WATCHED_FRAME]
 *     ja  engine
 *     cmp dword gs:[WATCHED_ENTRY], entry       if there is one
 *     jne engine
 *     (restore the flags) */
void emit_watch(struct builder *builder, uint32_t entry) {
    mark_place(builder, AT_INSTRUCTION, 0);
    save_flags(builder);
    emit_cmp_slot(&builder->code, RSP, SLOT_WATCHED_FRAME);
    emit_exit(builder, IF_ABOVE, EXIT_WATCH, false);
    if (entry != NONE) {
        emit_cmp_slot_any_32(&builder->code, SLOT_WATCHED_ENTRY, entry);
        emit_exit(builder, IF_NOT_ZERO, EXIT_WATCH, false);
    }
    restore_flags(builder);
}

/* Before an instruction that kills the flags:        Otherwise:
 *
 *     cmp dword gs:[FUEL + 4], 0                          mov   gs:[SPILL], rcx
 *     jns engine                                          nop                     which hides a jump to the engine
 *                                                         mov   ecx, gs:[FUEL + 4]
 *                                                         jrcxz that jump
 *                                                         mov   rcx, gs:[SPILL]
 *
 * A signal that lands just after the first kind finds flags that the program is about to overwrite. */
void emit_fuel_test(struct builder *builder, const struct instruction *next, unsigned index) {
    struct code *code = &builder->code;
    mark_place(builder, AT_INSTRUCTION, index);
    if (next->form.traits & TRAIT_KILLS_FLAGS) {
        emit_cmp_slot_32(code, SLOT_FUEL + 4, 0);
        emit_exit(builder, IF_NOT_NEGATIVE, EXIT_FUEL, false);
        return;
    }
    spill(builder, RCX);
    const uint8_t *jump = emit_hidden_jump(code, code->at);
    exit_at(builder, code->at, EXIT_FUEL, false);
    emit_load_slot_32(code, RCX, SLOT_FUEL + 4);
    emit_short_jump(code, JUMP_IF_RCX_ZERO, jump);
    restore(builder, RCX);
}

const struct instruction *emit_choose_fuel_test(const struct instruction *first, const struct instruction *last) {
    for (const struct instruction *instruction = first; instruction <= last; instruction++) {
        if ((instruction->form.traits & (TRAIT_KILLS_FLAGS | TRAIT_GS | TRAIT_RIP_RELATIVE)) == TRAIT_KILLS_FLAGS) {
            return instruction;
        }
    }
    return first;
}
