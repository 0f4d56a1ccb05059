#include "engine/x86_64/branch.h"

#include "engine/block.h"
#include "engine/observe/log.h"
#include "engine/x86_64/call.h"
#include "engine/x86_64/count.h"
#include "engine/x86_64/lookup.h"
#include "engine/x86_64/operand.h"
#include "engine/x86_64/switch.h"

/* The program's stack gets the program's address, in one instruction so that a fault leaves nothing half done. */
static void emit_push_return_address(struct code *code, const struct instruction *call) {
    uint64_t address = instruction_end(call);
    if (fits_int32((int64_t)address)) {
        emit_push_int32(code, (int32_t)address);
    } else {
        emit_push_literal(code, cache_literal(address));
    }
}

static int32_t bytes_popped(const struct instruction *ret) {
    return (int32_t)sizeof(uint64_t) + (uint16_t)instruction_immediate(ret);
}

static void emit_link(struct builder *builder, unsigned count, bool taken) {
    mark_place(builder, taken ? AT_TARGET : AT_INSTRUCTION, count);
    builder_jump_to_exit(builder, ALWAYS, EXIT_LINK, taken);
}

static enum condition condition_for(const struct instruction *branch, bool taken) {
    return (branch->form.opcode & 0x0f) ^ !taken;
}

/*        loop  taken
 *        jmp   next
 * taken: jmp   target */
static void emit_loop(struct builder *builder, const struct instruction *last, unsigned count) {
    if (last->form.traits & TRAIT_ADDRESS_32) {
        emit_byte(&builder->code, PREFIX_ADDRESS_32);
    }
    uint8_t *taken = emit_short_jump(&builder->code, last->form.opcode, NULL);
    emit_link(builder, count, false);
    land_short_jump(&builder->code, taken);
    emit_link(builder, count, true);
}

bool branch_borrows_rcx(const struct form *form, bool pairs_calls) {
    return form_is_indirect(form) || (form->kind == FORM_CALL && pairs_calls);
}

static void emit_paired_call(struct builder *builder, const struct instruction *call, unsigned count, bool steps_over) {
    uint8_t *site = call_emit(builder, call, count);
    if (!steps_over) {
        call_emit_landing(builder, instruction_end(call));
        emit_link(builder, count, false);
    }
    if (call->form.kind == FORM_INDIRECT_CALL) {
        call_emit_indirect_callee(builder, site);
    }
}

/* Leaves the target in rcx. */
static void emit_target(struct builder *builder, const struct instruction *last, bool rcx_is_lost) {
    struct code *code = &builder->code;
    if (last->form.kind != FORM_RETURN) {
        if (rcx_is_lost && (instruction_registers(last) & 1 << RCX)) {
            emit_load_slot(code, RCX, SLOT_SPILL(RCX));
        }
        operand_emit_target(builder, last);
    } else if (last->form.immediate_size == 0) {
        emit_pop_rcx(code);
    } else {
        emit_load(code, RCX, RSP, 0);
        emit_lea(code, RSP, RSP, bytes_popped(last));
    }
}

void branch_emit_borrowing(struct builder *builder, const struct instruction *last, unsigned count, uint32_t counter,
                           bool steps_over) {
    const struct form *form = &last->form;
    if (counter != NONE) {
        count_in_register(builder, counter, RCX);
    }
    if (form_is_indirect(form)) {
        emit_target(builder, last, counter != NONE || observers.count != 0);
    }
    if (builder->pairs_calls && form_kind_is_call(form->kind)) {
        emit_paired_call(builder, last, count, steps_over);
        return;
    }
    if (form->kind == FORM_INDIRECT_CALL) {
        emit_push_return_address(&builder->code, last);
    }
    mark_place(builder, AT_RCX, count);
    if (builder->pairs_calls && form->kind == FORM_RETURN && form->immediate_size == 0 &&
        !(block_get(path_row(builder->path)->block)->flags & BLOCK_UNWINDS)) {
        call_emit_return(builder);
    } else {
        lookup_emit_branch(builder);
    }
}

void branch_emit_final(struct builder *builder, const struct instruction *last, unsigned count, bool likely_taken) {
    if (last->form.kind < FORM_JUMP) {
        emit_link(builder, count, false);
        return;
    }
    mark_copy(builder, count - 1);
    if (branch_borrows_rcx(&last->form, builder->pairs_calls)) {
        builder->state.place = AT_INSTRUCTION;
        builder->state.instruction = count - 1;
        spill(builder, RCX);
        branch_emit_borrowing(builder, last, count, NONE, false);
        return;
    }
    switch (last->form.kind) {
    case FORM_CALL:
        emit_push_return_address(&builder->code, last);
        emit_link(builder, count, true);
        break;
    case FORM_JUMP:
        builder_jump_to_exit(builder, ALWAYS, EXIT_LINK, true);
        break;
    case FORM_CONDITIONAL:
        builder_jump_to_exit(builder, condition_for(last, likely_taken), EXIT_LINK, likely_taken);
        emit_link(builder, count, !likely_taken);
        break;
    case FORM_LOOP:
        emit_loop(builder, last, count);
        break;
    default:
        builder_exit(builder, emit_xbegin(&builder->code), EXIT_LINK, true);
        emit_link(builder, count, false);
    }
}

/*      mov   gs:[SPILL], rcx
 *      mov   rcx, TARGET
 *      lea   rcx, [rcx - next]
 *      jrcxz hit
 *      jmp   miss
 * hit: mov   rcx, gs:[SPILL]
 *
 * An address too large for `lea` is loaded into a second register. */
static void emit_guard(struct builder *builder, const struct instruction *last, uint64_t next) {
    struct code *code = &builder->code;
    spill(builder, RCX);
    if (last->form.kind == FORM_RETURN) {
        emit_load(code, RCX, RSP, 0);
    } else {
        operand_emit_target(builder, last);
    }
    if (next <= INT32_MAX) {
        emit_lea(code, RCX, RCX, -(int32_t)next);
    } else {
        spill(builder, R11);
        emit_mov_constant(code, R11, -next);
        emit_lea_sum(code, RCX, R11);
        restore(builder, R11);
    }
    uint8_t *hit = emit_short_jump(code, JUMP_IF_RCX_ZERO, NULL);
    builder_jump_to_exit(builder, ALWAYS, EXIT_MISS, false);
    land_short_jump(code, hit);
    restore(builder, RCX);
}

/* The words that a plain push, pop, call or return puts on the stack; 0 for anything else. */
static int words_pushed(const struct form *form) {
    enum { PUSH = 0x50, POP = 0x58 };
    if (form_kind_is_call(form->kind)) {
        return 1;
    }
    if (form->kind == FORM_RETURN) {
        return form->immediate_size == 0 ? -1 : 0;
    }
    bool plain = form->modrm_offset == 0 && form->operand_size == 8 && !(form->traits & TRAIT_LOADS_RSP);
    return !plain ? 0 : (form->opcode & ~7) == PUSH ? 1 : (form->opcode & ~7) == POP ? -1 : 0;
}

/* Whether the matching call lies after `first`, with nothing since that could have changed what it pushed. */
static bool return_is_certain(const struct instruction *first, const struct instruction *ret) {
    int depth = 0;
    for (const struct instruction *earlier = ret; earlier-- > first;) {
        const struct form *form = &earlier->form;
        int words = words_pushed(form);
        depth -= words;
        if (depth < 0) {
            return instruction_end(earlier) == ret[1].address && form->kind != FORM_PLAIN;
        }
        if (words == 0 && ((form->shape & SHAPE_STORE) || (form->written & 1 << RSP))) {
            return false;
        }
    }
    return false;
}

void branch_emit_inner(struct builder *builder, const struct instruction *first, const struct instruction *last,
                       unsigned count) {
    uint64_t next = last[1].address;
    enum form_kind kind = last->form.kind;
    if (kind <= FORM_JUMP) {
        return;
    }
    if (form_is_indirect(&last->form) && !(kind == FORM_RETURN && return_is_certain(first, last))) {
        mark_place(builder, AT_INSTRUCTION, count - 1);
        emit_guard(builder, last, next);
    } else {
        mark_copy(builder, count - 1);
    }
    if (kind == FORM_CONDITIONAL) {
        bool leaves_taken = next == instruction_end(last);
        builder_jump_to_exit(builder, condition_for(last, leaves_taken), EXIT_SIDE, leaves_taken);
    } else if (form_kind_is_call(kind)) {
        emit_push_return_address(&builder->code, last);
    } else if (kind == FORM_RETURN) {
        emit_lea(&builder->code, RSP, RSP, bytes_popped(last));
    }
}

void branch_emit_fork(struct builder *builder, const struct instruction *last, unsigned count, uint64_t next) {
    bool leaves_taken = next == instruction_end(last);
    mark_copy(builder, count - 1);
    builder_jump_to_exit(builder, condition_for(last, leaves_taken), EXIT_LINK, leaves_taken);
}

/* The call itself is made outside the cache, so that a blocked thread never holds up a flush. */
void branch_emit_syscall(struct builder *builder, const struct instruction *last, uint32_t block) {
    mark_place(builder, AT_INSTRUCTION, 0);
    emit_set_slot_32(&builder->code, SLOT_SYSCALL_BLOCK, block);
    emit_set_slot(&builder->code, SLOT_TARGET, instruction_end(last));
    emit_far_jump(&builder->code, switch_syscall);
}
