/* Tests that some blocks make before they go on, and that enter the engine when they fail. */
#include "engine/arch/aarch64/sequences.h"

/*        b    1f
 * stale: b    engine
 *     1: adrp x16, address            for every eight bytes
 *        ldr  x16, [x16, offset]
 *        ldr  x17, =bytes
 *        eor  x16, x16, x17
 *        cbnz x16, stale */
void emit_byte_check(struct builder *builder, const struct instruction *instructions, unsigned index, unsigned count) {
    struct code *code = &builder->code;
    const struct instruction *first = &instructions[index];
    const struct instruction *last = first;
    while (last < &instructions[count - 1] && !(last->form.shape & SHAPE_STORE)) {
        last++;
    }
    mark_place(builder, AT_INSTRUCTION, index);
    claim(builder, X16);
    claim(builder, X17);
    mark_flags(builder, MARK_IN_CHECK, 0);
    uint32_t *start = emit(code, OPCODE_B);
    const uint8_t *stale = code->at;
    emit_exit(builder, EXIT_STALE, false);
    land(code, start);
    for (const struct instruction *next = first; next <= last; next += 2) {
        unsigned size = next < last ? sizeof(uint64_t) : sizeof(uint32_t);
        uint64_t bytes = word_of(next) | (next < last ? (uint64_t)word_of(next + 1) << 32 : 0);
        unsigned offset = emit_address(builder, X16, next->address, size);
        emit_access(code, next < last ? OPCODE_LDR : OPCODE_LDR_32, X16, X16, offset);
        emit_constant(builder, X17, bytes);
        emit_eor(code, X16, X16, X17);
        emit_branch(code, OPCODE_CBNZ | X16, stale);
    }
    mark_flags(builder, 0, MARK_IN_CHECK);
}

/* The frame of a function that has just returned is level with the stack pointer, so the engine decides on that too.
 *
 *          ldr  x16, [x18, WATCHED_FRAME]
 *          tbnz x16, 63, below
 *          sub  x16, sp, x16
 *          tbz  x16, 63, engine
 *   below: ldr  w16, [x18, WATCHED_ENTRY]   if there is one
 *          ldr  x17, =entry
 *          eor  x16, x16, x17
 *          cbz  x16, past
 *  engine: b    stub
 *    past: */
void emit_watch(struct builder *builder, uint32_t entry) {
    struct code *code = &builder->code;
    mark_place(builder, AT_INSTRUCTION, 0);
    claim(builder, X17);
    emit_ldr(code, claim(builder, X16), X18, SLOT(watched_frame));
    uint32_t *none = emit(code, OPCODE_TBNZ_SIGN | X16);
    emit_sub(code, X16, SP, X16);
    uint32_t *above = emit(code, OPCODE_TBZ_SIGN | X16);
    land(code, none);
    if (entry != NONE) {
        emit_access(code, OPCODE_LDR_32, X16, X18, SLOT(watched_entry));
        emit_constant(builder, X17, entry);
        emit_eor(code, X16, X16, X17);
    }
    uint32_t *past = emit(code, entry != NONE ? OPCODE_CBZ | X16 : OPCODE_B);
    land(code, above);
    emit_exit(builder, EXIT_WATCH, false);
    land(code, past);
}

/*     ldr x16, [x18, FUEL]
 *     tbz x16, 63, engine */
void emit_fuel_test(struct builder *builder, const struct instruction *next, unsigned index) {
    (void)next;
    mark_place(builder, AT_INSTRUCTION, index);
    emit_ldr(&builder->code, claim(builder, X16), X18, SLOT(fuel));
    emit_stop(builder, OPCODE_TBZ_SIGN | X16, EXIT_FUEL);
}

const struct instruction *emit_choose_fuel_test(const struct instruction *first, const struct instruction *last) {
    (void)last;
    return first;
}
