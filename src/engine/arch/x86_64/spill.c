/* Borrowing the program's registers and flags, and giving them back to a thread that was stopped meanwhile. */
#include "engine/arch/x86_64/sequences.h"
#include "engine/runtime/guest.h"

void spill(struct builder *builder, enum reg reg) {
    if (builder->cursor != 1U << reg) {
        emit_store_slot(&builder->code, SLOT_SPILL(reg), reg);
    }
    builder->cursor &= ~(1U << reg);
    builder->state.spilled |= 1U << reg;
    mark(builder);
}

void restore(struct builder *builder, enum reg reg) {
    emit_load_slot(&builder->code, reg, SLOT_SPILL(reg));
    builder->state.spilled &= ~(1U << reg);
    mark(builder);
}

enum reg free_register(register_set taken) {
    /* Those that compilers use least come first, since a spill delays whatever waits for the register. */
    static const uint8_t order[] = {R11, R10, R9, R8, R15, R14, R13, RCX, RSI, RDI, RDX, RBX, RBP, RAX};
    for (size_t i = 0; i < sizeof order; i++) {
        if (!(taken & 1U << order[i])) {
            return order[i];
        }
    }
    return R11;
}

void save_flags(struct builder *builder) {
    spill(builder, RAX);
    emit_flags_to_ax(&builder->code);
    mark_flags(builder, MARK_IN_CHECK, 0);
}

void restore_flags(struct builder *builder) {
    emit_overflow_from_al(&builder->code);
    emit_sahf(&builder->code);
    builder->state.flags &= ~MARK_IN_CHECK;
    restore(builder, RAX);
}

uint64_t recover_branch_target(const struct registers *registers) {
    return registers->r[RCX];
}

/* Does what a call's entry does. A signal's handler lacks the protection-key rights that the call had. */
static void store_return_address(const uint64_t *r) {
    if (!guest_write_locked(r[RSP], &r[RCX], sizeof *r)) {
        uint32_t rights = cpu_swap_key_rights(0);
        guest_write_locked(r[RSP], &r[RCX], sizeof *r);
        cpu_swap_key_rights(rights);
    }
}

void recover_registers(struct scratch *scratch, const struct mark *mark) {
    struct registers *registers = &scratch->cpu->registers;
    if (mark->flags & MARK_CALLING) {
        store_return_address(registers->r);
    }
    if (mark->flags & MARK_IN_CHECK) {
        uint8_t al = registers->r[RAX];
        bool overflow = al == 1 || al == 0x80;
        registers->flags &= ~(uint64_t)FLAGS_STATUS;
        registers->flags |= (registers->r[RAX] >> 8 & FLAGS_LOW_STATUS) | (overflow ? FLAG_OVERFLOW : 0);
    }
    for (unsigned spilled = mark->spilled; spilled != 0; spilled &= spilled - 1) {
        registers->r[__builtin_ctz(spilled)] = scratch->spills[__builtin_ctz(spilled)];
    }
    if (mark->flags & MARK_BASE_SWAPPED) {
        arch_use_scratch(scratch);
    }
}

void recover_from_call(struct scratch *scratch) {
    recover_registers(scratch, &(struct mark){.spilled = 1 << RCX, .flags = MARK_CALLING});
}
