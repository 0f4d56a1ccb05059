/* Instructions that are no branches: copied as they are, unless an operand depends on rip or gs, or they repeat. */
#include "engine/arch/x86_64/sequences.h"

/* A margin for the few bytes between the point being written and the end of the instruction. */
enum { REACH = INT32_MAX - 256 };

static bool needs_base_register(const struct builder *builder, const struct instruction *instruction) {
    if (!(instruction->form.traits & TRAIT_RIP_RELATIVE)) {
        return false;
    }
    int64_t distance = (int64_t)(instruction_rip_operand(instruction) - (uintptr_t)builder->code.at);
    return distance < -REACH || distance > REACH;
}

static void emit_copy(struct code *code, const struct instruction *instruction) {
    uint8_t *start = code->at;
    emit_bytes(code, instruction->bytes, form_length(&instruction->form));
    if (instruction->form.traits & TRAIT_RIP_RELATIVE) {
        *(loose_int32 *)(start + ENCODING(&instruction->form)->modrm_offset + 1) =
            (int32_t)(instruction_rip_operand(instruction) - (uintptr_t)code->at);
    }
}

/* [rip + x] becomes [base + 0], which has the same length. */
static void emit_copy_with_base(struct code *code, const struct instruction *instruction, enum reg base) {
    struct code modrm = {code->at + ENCODING(&instruction->form)->modrm_offset};
    emit_bytes(code, instruction->bytes, form_length(&instruction->form));
    emit_modrm(&modrm, 2, *modrm.at >> 3, base);
    emit_int32(&modrm, 0);
}

static enum reg borrow(struct builder *builder, const struct instruction *instruction, unsigned unfit) {
    enum reg reg = free_register(instruction_registers(instruction) | builder->state.spilled | unfit);
    spill(builder, reg);
    return reg;
}

/* Out of reach of rip:                       With the program's own gs:
 *
 *     mov gs:[SPILL], base                       (spill two registers)
 *     mov base, address                          mov      ours, gs:[SELF]
 *     INSTRUCTION [base]                         mov      theirs, gs:[PROGRAM_GS]
 *     mov base, gs:[SPILL]                       wrgsbase theirs
 *                                                INSTRUCTION
 *                                                rdgsbase theirs
 *                                                wrgsbase ours
 *                                                mov      gs:[PROGRAM_GS], theirs
 *
 * `completes` says whether this is the program's instruction itself, rather than a step toward it. */
static void emit_rewritten(struct builder *builder, const struct instruction *instruction, bool completes) {
    struct code *code = &builder->code;
    unsigned already_spilled = builder->state.spilled;
    bool far = needs_base_register(builder, instruction);
    bool swaps = instruction->form.traits & TRAIT_GS;
    enum reg base = RAX;
    enum reg ours = RAX;
    enum reg theirs = RAX;
    if (far) {
        /* ModRM has three bits for the base; the fourth is in a prefix that stays as it is. */
        base = borrow(builder, instruction, instruction->form.traits & TRAIT_EXTENDED_BASE ? 0x00ff : 0xff00);
        emit_mov_constant(code, base, instruction_rip_operand(instruction));
    }
    if (swaps) {
        ours = borrow(builder, instruction, 0);
        theirs = borrow(builder, instruction, 0);
        emit_load_slot(code, ours, SLOT_SELF);
        emit_load_slot(code, theirs, SLOT_PROGRAM_GS);
        emit_wrgsbase(code, theirs);
        mark_flags(builder, MARK_BASE_SWAPPED, 0);
    }
    if (far) {
        emit_copy_with_base(code, instruction, base);
    } else {
        emit_copy(code, instruction);
    }
    if (completes) {
        builder->state.instruction++;
        mark_flags(builder, builder->state.flags & MARK_IN_ITERATIONS ? MARK_PAST_ITERATIONS : 0, MARK_IN_ITERATIONS);
    }
    if (swaps) {
        mark_flags(builder, MARK_UNSETTLED, 0);
        emit_rdgsbase(code, theirs);
        emit_wrgsbase(code, ours);
        emit_store_slot(code, SLOT_PROGRAM_GS, theirs);
        mark_flags(builder, 0, MARK_UNSETTLED | MARK_BASE_SWAPPED);
    }
    for (unsigned borrowed = builder->state.spilled & ~already_spilled; borrowed != 0; borrowed &= borrowed - 1) {
        restore(builder, __builtin_ctz(borrowed));
    }
}

/* Subtracts as not (not slot + amount), which leaves the flags alone. */
static void add_to_slot(struct code *code, int64_t slot, enum reg amount, bool subtract) {
    emit_load_slot(code, R11, slot);
    if (subtract) {
        emit_not(code, R11);
    }
    emit_lea_sum(code, R11, amount);
    if (subtract) {
        emit_not(code, R11);
    }
    emit_store_slot(code, slot, R11);
}

/* Adds rcx to a counter, or takes it away. */
static void emit_add_rcx(struct builder *builder, const struct instruction *instruction, uint32_t counter,
                         bool subtract) {
    struct code *code = &builder->code;
    enum reg amount = RCX;
    spill(builder, R11);
    if (instruction->form.traits & TRAIT_ADDRESS_32) {
        amount = R10;
        spill(builder, amount);
        emit_lea_32(code, amount, RCX, 0);
    }
    if (builder->count.fuel != 0) {
        add_to_slot(code, SLOT_ITERATIONS, amount, subtract);
        mark_flags(builder, MARK_UNSETTLED, 0);
    }
    add_to_slot(code, counter * (int64_t)sizeof(uint64_t), amount, subtract);
    mark_flags(builder, subtract ? 0 : MARK_IN_ITERATIONS, MARK_PAST_ITERATIONS | MARK_UNSETTLED);
    restore(builder, R11);
    if (amount != RCX) {
        restore(builder, amount);
    }
}

static bool may_stop_early(const struct instruction *instruction) {
    enum { CMPS = 0xa6, SCAS = 0xae };
    return (ENCODING(&instruction->form)->opcode & ~1) == CMPS || (ENCODING(&instruction->form)->opcode & ~1) == SCAS;
}

void emit_instruction(struct builder *builder, const struct instruction *instruction, unsigned index,
                      uint32_t iterations) {
    const struct form *form = &instruction->form;
    if ((instruction == builder->count.before && count_before(builder, index)) || form->kind >= FORM_JUMP) {
        return;
    }
    if (form->kind != FORM_ITERATED && !(form->traits & TRAIT_GS) && !needs_base_register(builder, instruction)) {
        mark_copy(builder, index);
        emit_copy(&builder->code, instruction);
        builder->copy_end = builder->code.at;
        return;
    }
    mark_place(builder, AT_INSTRUCTION, index);
    if (form->kind != FORM_ITERATED) {
        emit_rewritten(builder, instruction, true);
        return;
    }
    emit_add_rcx(builder, instruction, iterations, false);
    emit_rewritten(builder, instruction, true);
    if (may_stop_early(instruction)) {
        emit_add_rcx(builder, instruction, iterations, true);
    }
    mark_flags(builder, 0, MARK_PAST_ITERATIONS);
}

/* `jmp OPERAND` and `call OPERAND` become `mov rcx, OPERAND`. */
void emit_branch_target(struct builder *builder, const struct instruction *branch) {
    enum { REX_INDEX_AND_BASE = 3 };
    const struct form *form = &branch->form;
    uint8_t bytes[2 * MAX_INSTRUCTION];
    struct code load = {bytes};
    if (form->traits & (TRAIT_FS | TRAIT_GS)) {
        emit_byte(&load, form->traits & TRAIT_FS ? PREFIX_FS : PREFIX_GS);
    }
    if (form->traits & TRAIT_ADDRESS_32) {
        emit_byte(&load, PREFIX_ADDRESS_32);
    }
    emit_byte(&load, REX_W | (ENCODING(form)->rex & REX_INDEX_AND_BASE));
    emit_byte(&load, LOAD);
    struct instruction instruction = {.bytes = bytes, .form = *form};
    ENCODING(&instruction.form)->modrm_offset = load.at - bytes;
    uint8_t modrm = branch->bytes[ENCODING(form)->modrm_offset];
    emit_modrm(&load, modrm >> 6, RCX, modrm);
    emit_bytes(&load, branch->bytes + ENCODING(form)->modrm_offset + 1,
               form_length(form) - ENCODING(form)->modrm_offset - 1);
    instruction.form.shape = load.at - bytes;
    instruction.address = instruction_end(branch) - instruction.form.shape;
    emit_rewritten(builder, &instruction, false);
}

size_t emit_room(const struct instruction *instructions, unsigned count, unsigned fragments, bool pairs_calls) {
    enum {
        FRAGMENT = 84,
        GROWTH_OF_BRANCH = 20,
        GROWTH_OF_FAR_OPERAND = 28,
        GROWTH_OF_REP_OR_INDIRECT = 144,
        END = 112
    };
    size_t size = END + fragments * FRAGMENT;
    for (const struct instruction *instruction = instructions; instruction < instructions + count; instruction++) {
        const struct form *form = &instruction->form;
        if (form->traits & TRAIT_GS) {
            return ANY_SIZE;
        }
        size += form_length(form) + (form->traits & TRAIT_RIP_RELATIVE ? GROWTH_OF_FAR_OPERAND : 0);
        size += form->kind == FORM_ITERATED || form_is_indirect(form) ? GROWTH_OF_REP_OR_INDIRECT
                : form->kind >= FORM_JUMP                             ? GROWTH_OF_BRANCH
                                                                      : 0;
        size += pairs_calls && form_kind_is_call(form->kind) ? CALL_ROOM : 0;
    }
    return size;
}
