/* The last instruction of a block. */
#include "engine/arch/x86_64/sequences.h"

/* The program's stack gets the program's address, in one instruction so that a fault leaves nothing half done. */
static void emit_push_return_address(struct builder *builder, const struct instruction *call) {
    struct code *code = &builder->code;
    uint64_t address = instruction_end(call);
    if (fits_int32((int64_t)address)) {
        emit_push_int32(code, (int32_t)address);
    } else {
        emit_push_literal(code, space_add_literal(builder->space, address));
    }
}

static int32_t bytes_popped(const struct instruction *ret) {
    return (int32_t)sizeof(uint64_t) + (uint16_t)instruction_immediate(ret);
}

static void emit_link(struct builder *builder, unsigned count, bool taken) {
    mark_place(builder, taken ? AT_TARGET : AT_INSTRUCTION, count);
    emit_exit(builder, ALWAYS, EXIT_LINK, taken);
}

static enum condition condition_for(const struct instruction *branch, bool taken) {
    return (ENCODING(&branch->form)->opcode & 0x0f) ^ !taken;
}

/*        loop  taken
 *        jmp   next
 * taken: jmp   target */
static void emit_loop(struct builder *builder, const struct instruction *last, unsigned count) {
    if (last->form.traits & TRAIT_ADDRESS_32) {
        emit_byte(&builder->code, PREFIX_ADDRESS_32);
    }
    uint8_t *taken = emit_short_jump(&builder->code, ENCODING(&last->form)->opcode, NULL);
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
        emit_return_site(builder, instruction_end(call));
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
        emit_branch_target(builder, last);
    } else if (ENCODING(&last->form)->immediate_size == 0) {
        emit_pop_rcx(code);
    } else {
        emit_load(code, RCX, RSP, 0);
        emit_lea(code, RSP, RSP, bytes_popped(last));
    }
}

/* A branch that borrows rcx, once that is spilled. With `counts`, it counts the path on the way. With `steps_over`, it
 * is a direct call whose return site starts the next fragment. */
static void emit_borrowing(struct builder *builder, const struct instruction *last, unsigned count, bool counts,
                           bool steps_over) {
    const struct form *form = &last->form;
    if (counts) {
        count_in_register(builder, RCX);
    }
    if (form_is_indirect(form)) {
        emit_target(builder, last, counts || builder->logs);
    }
    if (builder->pairs_calls && form_kind_is_call(form->kind)) {
        emit_paired_call(builder, last, count, steps_over);
        return;
    }
    if (form->kind == FORM_INDIRECT_CALL) {
        emit_push_return_address(builder, last);
    }
    mark_place(builder, AT_REGISTER, count);
    if (builder->pairs_calls && form->kind == FORM_RETURN && ENCODING(form)->immediate_size == 0 && !builder->unwinds) {
        call_emit_return(builder);
    } else {
        lookup_emit_branch(builder);
    }
}

void emit_last_branch(struct builder *builder, const struct instruction *last, unsigned count, uint64_t next,
                      bool falls_through) {
    bool likely_taken = next != instruction_end(last);
    if (last->form.kind < FORM_JUMP) {
        emit_link(builder, count, false);
        return;
    }
    mark_copy(builder, count - 1);
    if (branch_borrows_rcx(&last->form, builder->pairs_calls)) {
        builder->state.place = AT_INSTRUCTION;
        builder->state.instruction = count - 1;
        spill(builder, RCX);
        emit_borrowing(builder, last, count, count_is_in_branch(builder), falls_through);
        return;
    }
    switch (last->form.kind) {
    case FORM_CALL:
        emit_push_return_address(builder, last);
        emit_link(builder, count, true);
        break;
    case FORM_JUMP:
        emit_exit(builder, ALWAYS, EXIT_LINK, true);
        break;
    case FORM_CONDITIONAL: {
        bool first = falls_through ? !likely_taken : likely_taken; /* the side that takes one jump */
        emit_exit(builder, condition_for(last, first), EXIT_LINK, first);
        if (!falls_through) {
            emit_link(builder, count, !first);
        }
        break;
    }
    case FORM_RIGID_CONDITIONAL:
        emit_loop(builder, last, count);
        break;
    default:
        exit_at(builder, emit_xbegin(&builder->code), EXIT_LINK, true);
        emit_link(builder, count, false);
    }
}

/*      mov   gs:[SPILL], rcx
 *      mov   rcx, TARGET
 *      lea   rcx, [rcx - next]
 *      jrcxz hit                  on AMD, as in lookup.c, `loop` to a jump that a nop hides
 *      jmp   miss
 * hit: mov   rcx, gs:[SPILL]
 *
 * An address too large for `lea` is loaded into a second register. */
static void emit_target_check(struct builder *builder, const struct instruction *last, uint64_t next) {
    struct code *code = &builder->code;
    spill(builder, RCX);
    if (last->form.kind == FORM_RETURN) {
        emit_load(code, RCX, RSP, 0);
    } else {
        emit_branch_target(builder, last);
    }
    next -= cpu.amd;
    if (next <= INT32_MAX) {
        emit_lea(code, RCX, RCX, -(int32_t)next);
    } else {
        spill(builder, R11);
        emit_mov_constant(code, R11, -next);
        emit_lea_sum(code, RCX, R11);
        restore(builder, R11);
    }
    if (cpu.amd) {
        emit_patch_padding(code, HIDDEN_OPCODE_SIZE);
        const uint8_t *miss = emit_hidden_jump(code, code->at);
        exit_at(builder, code->at, EXIT_MISS, false);
        emit_short_jump(code, JUMP_LOOP, miss);
    } else {
        uint8_t *hit = emit_short_jump(code, JUMP_IF_RCX_ZERO, NULL);
        emit_exit(builder, ALWAYS, EXIT_MISS, false);
        land_short_jump(code, hit);
    }
    restore(builder, RCX);
}

/* Whether the matching call lies after `first`, with nothing since that could have changed what it pushed: only pushes
 * and pops may store or move rsp. */
static bool return_is_certain(const struct instruction *first, const struct instruction *ret) {
    int64_t depth = 0;
    for (const struct instruction *earlier = ret; earlier-- > first;) {
        const struct form *form = &earlier->form;
        bool moves = form->written & 1 << RSP;
        int64_t move =
            moves && (form->shape & (SHAPE_LOAD | SHAPE_STORE)) ? instruction_constant_move(earlier, RSP) : 0;
        bool by_word = move == sizeof(uint64_t) || -move == sizeof(uint64_t);
        if (!by_word && (moves || (form->shape & SHAPE_STORE))) {
            return false;
        }
        depth += move;
        if (depth < 0) {
            return instruction_end(earlier) == ret[1].address && form->kind != FORM_PLAIN;
        }
    }
    return false;
}

void emit_inner_branch(struct builder *builder, const struct instruction *first, const struct instruction *last,
                       unsigned count) {
    uint64_t next = last[1].address;
    enum form_kind kind = last->form.kind;
    if (kind <= FORM_JUMP) {
        return;
    }
    if (form_is_indirect(&last->form) && !(kind == FORM_RETURN && return_is_certain(first, last))) {
        mark_place(builder, AT_INSTRUCTION, count - 1);
        emit_target_check(builder, last, next);
    } else {
        mark_copy(builder, count - 1);
    }
    if (kind == FORM_CONDITIONAL) {
        bool leaves_taken = next == instruction_end(last);
        emit_exit(builder, condition_for(last, leaves_taken), EXIT_SIDE, leaves_taken);
    } else if (form_kind_is_call(kind)) {
        emit_push_return_address(builder, last);
    } else if (kind == FORM_RETURN) {
        emit_lea(&builder->code, RSP, RSP, bytes_popped(last));
    }
}

/* What is spilled at an exit is the log's cursor, and at an EXIT_MISS also rcx. */
static void take_over_spills(struct builder *builder, const struct mark *at_exit) {
    builder->state.spilled = at_exit->spilled;
    builder->cursor = at_exit->spilled & ~(1U << RCX);
}

void emit_side_entry(struct builder *builder, const struct exit *exit, const struct mark *at_exit) {
    (void)exit;
    take_over_spills(builder, at_exit);
    mark_place(builder, AT_INSTRUCTION, 0);
}

uint8_t *emit_side_exit(struct builder *builder, const struct side_exit *side) {
    bool missed = side->exit.kind == EXIT_MISS;
    take_over_spills(builder, &side->mark);
    mark_place(builder, side->exit.taken ? AT_TARGET : AT_INSTRUCTION, side->count - missed);
    if (builder->logs) {
        log_emit_header(builder, builder->end, side->log_words);
    }
    if (missed) {
        emit_borrowing(builder, builder->end - 1, side->count, true, false);
        return builder->start;
    }
    if (side->hot_runs != 0) {
        count_and_test_heat(builder, NULL, side->hot_runs, (struct exit){.next = side->number, .kind = EXIT_HOT_SIDE});
    } else {
        count_after(builder, side->instructions, builder->end - side->instructions);
    }
    emit_exit(builder, ALWAYS, EXIT_LINK, side->exit.taken);
    return builder->start;
}

void emit_syscall(struct builder *builder, const struct instruction *syscall, uint32_t block) {
    mark_place(builder, AT_INSTRUCTION, 0);
    emit_set_slot_32(&builder->code, SLOT_SYSCALL_BLOCK, block);
    emit_set_slot(&builder->code, SLOT_TARGET, instruction_end(syscall));
    emit_jump_through_literal(&builder->code, builder->space->syscall);
}
