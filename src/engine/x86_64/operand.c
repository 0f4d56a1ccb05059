#include "engine/x86_64/operand.h"

#include "engine/path.h"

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
        *(loose_int32 *)(start + instruction->form.modrm_offset + 1) =
            (int32_t)(instruction_rip_operand(instruction) - (uintptr_t)code->at);
    }
}

/* [rip + x] becomes [base + 0], which has the same length. */
static void emit_copy_with_base(struct code *code, const struct instruction *instruction, enum reg base) {
    struct code modrm = {code->at + instruction->form.modrm_offset};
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
        mark_flags(builder, MARK_GS_SWAPPED, 0);
    }
    if (far) {
        emit_copy_with_base(code, instruction, base);
    } else {
        emit_copy(code, instruction);
    }
    if (completes) {
        builder->state.instruction++;
        mark_flags(builder, builder->state.flags & MARK_IN_REP ? MARK_PAST_REP : 0, MARK_IN_REP);
    }
    if (swaps) {
        mark_flags(builder, MARK_UNSETTLED, 0);
        emit_rdgsbase(code, theirs);
        emit_wrgsbase(code, ours);
        emit_store_slot(code, SLOT_PROGRAM_GS, theirs);
        mark_flags(builder, 0, MARK_UNSETTLED | MARK_GS_SWAPPED);
    }
    for (unsigned borrowed = builder->state.spilled & ~already_spilled; borrowed != 0; borrowed &= borrowed - 1) {
        restore(builder, __builtin_ctz(borrowed));
    }
}

/* Adds rcx to a counter, or takes it away as not (not counter + rcx). */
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
    emit_load_slot(code, R11, counter * sizeof(uint64_t));
    if (subtract) {
        emit_not(code, R11);
    }
    emit_lea_sum(code, R11, amount);
    if (subtract) {
        emit_not(code, R11);
    }
    emit_store_slot(code, counter * sizeof(uint64_t), R11);
    mark_flags(builder, subtract ? 0 : MARK_IN_REP, MARK_PAST_REP);
    restore(builder, R11);
    if (amount != RCX) {
        restore(builder, amount);
    }
}

static bool may_stop_early(const struct instruction *instruction) {
    enum { CMPS = 0xa6, SCAS = 0xae };
    return (instruction->form.opcode & ~1) == CMPS || (instruction->form.opcode & ~1) == SCAS;
}

void operand_emit_instruction(struct builder *builder, const struct instruction *instruction, uint32_t block,
                              unsigned index) {
    const struct form *form = &instruction->form;
    if (form->kind != FORM_REP && !(form->traits & TRAIT_GS) && !needs_base_register(builder, instruction)) {
        mark_copy(builder, index);
        emit_copy(&builder->code, instruction);
        builder->copy_end = builder->code.at;
        return;
    }
    mark_place(builder, AT_INSTRUCTION, index);
    if (form->kind != FORM_REP) {
        emit_rewritten(builder, instruction, true);
        return;
    }
    uint32_t counter = path_special_counter(path_extend(NONE, block), index + 1, COUNTS_REP_ITERATIONS);
    emit_add_rcx(builder, instruction, counter, false);
    emit_rewritten(builder, instruction, true);
    if (may_stop_early(instruction)) {
        emit_add_rcx(builder, instruction, counter, true);
    }
    mark_flags(builder, 0, MARK_PAST_REP);
}

/* `jmp OPERAND` and `call OPERAND` become `mov rcx, OPERAND`. */
void operand_emit_target(struct builder *builder, const struct instruction *branch) {
    enum { REX_INDEX_AND_BASE = 3, MOV = 0x8b };
    const struct form *form = &branch->form;
    uint8_t bytes[2 * MAX_INSTRUCTION];
    struct code load = {bytes};
    if (form->traits & (TRAIT_FS | TRAIT_GS)) {
        emit_byte(&load, form->traits & TRAIT_FS ? PREFIX_FS : PREFIX_GS);
    }
    if (form->traits & TRAIT_ADDRESS_32) {
        emit_byte(&load, PREFIX_ADDRESS_32);
    }
    emit_byte(&load, REX_W | (form->rex & REX_INDEX_AND_BASE));
    emit_byte(&load, MOV);
    struct instruction instruction = {.bytes = bytes, .form = *form};
    instruction.form.modrm_offset = load.at - bytes;
    uint8_t modrm = branch->bytes[form->modrm_offset];
    emit_modrm(&load, modrm >> 6, RCX, modrm);
    emit_bytes(&load, branch->bytes + form->modrm_offset + 1, form_length(form) - form->modrm_offset - 1);
    instruction.form.shape = load.at - bytes;
    instruction.address = instruction_end(branch) - instruction.form.shape;
    emit_rewritten(builder, &instruction, false);
}
