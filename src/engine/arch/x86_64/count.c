/* The sequences that add one to a counter, and leave the program's registers and flags as they were.
 *
 * Just before an instruction that kills the flags, or after a comparison that can then be run again:
 *
 *     inc qword gs:[counter]
 *
 * Cold code then has the engine consider a trace each time that the low byte is 0. The low word serves in the same way
 * for a tick. Incrementing only the byte would be shorter, but a kill could come before the engine had done the carry.
 *
 *     cmp byte gs:[counter], 0
 *     jz  engine
 *
 * Elsewhere, with a register that is spilled or that the next instruction overwrites:
 *
 *     mov   reg, gs:[counter]
 *     lea   reg, [reg + 1]
 *     mov   gs:[counter], reg
 *     movzx ecx, cl                 in cold code
 *     jrcxz hot                     to a jump just before the block
 *
 * Fuel is added just before the count, in the same way. */
#include "engine/arch/x86_64/sequences.h"

enum how {
    COUNT_AT_START,
    COUNT_BEFORE_KILLER,
    COUNT_COMPARING_AGAIN,
    COUNT_IN_DEAD_REGISTER,
    COUNT_IN_BRANCH,
    COUNT_WITH_SPILL,
};

enum width { COUNT_WHOLE, COUNT_WORD, COUNT_BYTE };

enum { BYTE_RUNS = 256 };

static int64_t counter_slot(const struct builder *builder) {
    return (int64_t)builder->count.counter * (int64_t)sizeof(uint64_t);
}

static void add_fuel(struct builder *builder) {
    if (builder->count.fuel != 0) {
        emit_add_slot(&builder->code, SLOT_FUEL, (int32_t)builder->count.fuel);
        mark_flags(builder, MARK_UNSETTLED, 0);
    }
}

/* Just after the increment, while the flags are dead. */
static void test_low_bits(struct builder *builder) {
    const struct count_plan *plan = &builder->count;
    if (plan->width != COUNT_WHOLE) {
        emit_test_slot(&builder->code, counter_slot(builder), plan->width == COUNT_WORD);
        uint8_t *site = emit_jump(&builder->code, IF_ZERO, builder->code.at);
        struct exit exit = {.site = site - builder->space->base,
                            .path = builder->whole_path,
                            .kind = plan->width == COUNT_BYTE ? EXIT_HOT : EXIT_TICK};
        patch_jump(site, space_add_exit(builder->space, exit));
    }
}

static void count_before_killer(struct builder *builder, unsigned index) {
    const struct count_plan *plan = &builder->count;
    mark_copy(builder, index);
    add_fuel(builder);
    emit_inc_slot(&builder->code, counter_slot(builder));
    builder->state.flags |= MARK_COUNTED | MARK_UNSETTLED;
    mark_place(builder, AT_INSTRUCTION, index);
    test_low_bits(builder);
    emit_bytes(&builder->code, plan->before->bytes, form_length(&plan->before->form));
    builder->state.flags &= ~MARK_UNSETTLED;
}

static void count_and_compare_again(struct builder *builder, const struct instruction *comparison) {
    log_release(builder, instruction_registers(comparison));
    add_fuel(builder);
    emit_inc_slot(&builder->code, counter_slot(builder));
    mark_flags(builder, MARK_COUNTED | MARK_UNSETTLED, 0);
    test_low_bits(builder);
    emit_bytes(&builder->code, comparison->bytes, form_length(&comparison->form));
    mark_flags(builder, 0, MARK_UNSETTLED);
}

void count_in_register(struct builder *builder, enum reg reg) {
    unsigned settles = ~builder->state.flags & MARK_UNSETTLED;
    if (builder->count.fuel != 0) {
        emit_load_slot(&builder->code, reg, SLOT_FUEL);
        emit_lea(&builder->code, reg, reg, (int32_t)builder->count.fuel);
        emit_store_slot(&builder->code, SLOT_FUEL, reg);
        mark_flags(builder, MARK_UNSETTLED, 0);
    }
    emit_load_slot(&builder->code, reg, counter_slot(builder));
    emit_lea(&builder->code, reg, reg, 1);
    emit_store_slot(&builder->code, counter_slot(builder), reg);
    mark_flags(builder, MARK_COUNTED, settles);
}

static void count_with_spill(struct builder *builder, enum reg reg) {
    spill(builder, reg);
    count_in_register(builder, reg);
    restore(builder, reg);
}

void count_and_test_heat(struct builder *builder, uint8_t *hot, unsigned hot_runs, struct exit exit) {
    struct code *code = &builder->code;
    unsigned bytes = hot_runs <= BYTE_RUNS ? 1 : 2;
    spill(builder, RCX);
    count_in_register(builder, RCX);
    for (; hot_runs < 1U << 8 * bytes; hot_runs *= 2) {
        emit_lea_sum(code, RCX, RCX);
    }
    hot = hot != NULL ? hot : emit_hidden_jump(code, code->at) + JUMP_SIZE;
    emit_movzx_rcx(code, bytes);
    emit_short_jump(code, JUMP_IF_RCX_ZERO, hot - JUMP_SIZE);
    exit.site = code->at - builder->space->base; /* the engine comes back there */
    exit.path = builder->path;
    patch_jump(hot, space_add_exit(builder->space, exit));
    restore(builder, RCX);
}

bool count_before(struct builder *builder, unsigned index) {
    const struct count_plan *plan = &builder->count;
    if (plan->how == COUNT_BEFORE_KILLER) {
        count_before_killer(builder, index);
        return true;
    }
    mark_place(builder, AT_INSTRUCTION, index);
    if (plan->how == COUNT_COMPARING_AGAIN) {
        count_and_compare_again(builder, plan->comparison);
    } else if (plan->how == COUNT_WITH_SPILL) {
        count_with_spill(builder, plan->spare_register);
    } else {
        mark_flags(builder, MARK_UNSETTLED, 0);
        count_in_register(builder, plan->spare_register);
        emit_bytes(&builder->code, plan->before->bytes, form_length(&plan->before->form));
        builder->state.flags &= ~MARK_UNSETTLED;
        return true;
    }
    return false;
}

/* ---- Choosing ---- */

static const struct instruction *find_trait(const struct instruction *from, const struct instruction *end,
                                            unsigned trait) {
    for (; from < end; from++) {
        if ((from->form.traits & (trait | TRAIT_GS | TRAIT_RIP_RELATIVE)) == trait) {
            return from;
        }
    }
    return NULL;
}

/* The comparison that set the flags which hold at `end`, if it can be run again; or NULL. */
static const struct instruction *find_comparison(const struct instruction *first, const struct instruction *end) {
    register_set written = 0;
    while (end-- > first) {
        if (end->form.traits & TRAIT_WRITES_FLAGS) {
            return (end->form.traits & TRAIT_COMPARES) && !(end->form.used & written) ? end : NULL;
        }
        written |= end->form.written;
    }
    return NULL;
}

static enum reg find_unused_register(const struct instruction *first, const struct instruction *end) {
    register_set used = 0;
    for (; first < end; first++) {
        used |= instruction_registers(first);
    }
    return free_register(used);
}

void count_after(struct builder *builder, const struct instruction *instructions, unsigned count) {
    const struct instruction *comparison = find_comparison(instructions, instructions + count);
    if (comparison != NULL) {
        count_and_compare_again(builder, comparison);
    } else {
        count_with_spill(builder, find_unused_register(instructions, instructions + count));
    }
}

bool count_is_in_branch(const struct builder *builder) {
    return builder->count.how == COUNT_IN_BRANCH;
}

uint8_t *emit_cold_start(struct builder *builder, const struct instruction *instructions, unsigned hot_runs) {
    struct count_plan *plan = &builder->count;
    plan->before = hot_runs == BYTE_RUNS ? find_trait(instructions, builder->end, TRAIT_KILLS_FLAGS) : NULL;
    plan->how = plan->before != NULL ? COUNT_BEFORE_KILLER : COUNT_AT_START;
    plan->width = COUNT_BYTE;
    bool is_syscall = instructions->form.kind == FORM_SYSCALL; /* which is never in a trace */
    uint8_t *hot =
        plan->how == COUNT_AT_START && !is_syscall ? emit_jump(&builder->code, ALWAYS, builder->code.at) : NULL;
    uint8_t *entry = builder->code.at;
    mark_place(builder, AT_INSTRUCTION, 0);
    if (hot != NULL) {
        count_and_test_heat(builder, hot, hot_runs, (struct exit){.kind = EXIT_HOT});
    } else if (is_syscall) {
        count_with_spill(builder, RCX);
    }
    return entry;
}

/* Finds the cheapest place to count between a segment's last exit and its end. */
void emit_plan_count(struct builder *builder, const struct instruction *instructions, bool ticks) {
    struct count_plan *plan = &builder->count;
    const struct instruction *end = builder->end;
    const struct instruction *tail = end - 1;
    while (tail > instructions && tail[-1].form.kind != FORM_CONDITIONAL && !form_is_indirect(&tail[-1].form)) {
        tail--;
    }
    if ((plan->before = find_trait(tail, end, TRAIT_KILLS_FLAGS)) != NULL) {
        plan->how = COUNT_BEFORE_KILLER;
        plan->width = ticks ? COUNT_WORD : COUNT_WHOLE;
    } else if ((plan->comparison = find_comparison(instructions, tail)) != NULL) {
        plan->how = COUNT_COMPARING_AGAIN;
        plan->width = ticks && end[-1].form.kind != FORM_RETURN ? COUNT_WORD : COUNT_WHOLE;
        plan->before = tail;
    } else if (branch_borrows_rcx(&end[-1].form, builder->pairs_calls)) {
        plan->how = COUNT_IN_BRANCH;
    } else if ((plan->before = find_trait(tail, end, TRAIT_KILLS_WRITTEN)) != NULL) {
        plan->how = COUNT_IN_DEAD_REGISTER;
        plan->spare_register = __builtin_ctz(plan->before->form.written);
    } else {
        plan->how = COUNT_WITH_SPILL;
        plan->before = tail;
        plan->spare_register = find_unused_register(instructions, end);
    }
}
