#include "engine/x86_64/body.h"

#include "engine/block.h"
#include "engine/regime.h"
#include "engine/x86_64/branch.h"
#include "engine/x86_64/call.h"
#include "engine/x86_64/check.h"
#include "engine/x86_64/log.h"
#include "engine/x86_64/operand.h"

static const struct instruction *find_trait(const struct instruction *from, const struct instruction *end,
                                            unsigned trait) {
    for (; from < end; from++) {
        if ((from->form.traits & (trait | TRAIT_GS | TRAIT_RIP_RELATIVE)) == trait) {
            return from;
        }
    }
    return NULL;
}

enum reg body_free_register(const struct instruction *instructions, unsigned count) {
    unsigned registers = 0;
    for (unsigned i = 0; i < count; i++) {
        registers |= instruction_registers(&instructions[i]);
    }
    return free_register(registers);
}

size_t body_room(const struct instruction *instructions, unsigned count, unsigned pieces) {
    enum { PIECE = 72, GROWTH_OF_BRANCH = 20, GROWTH_OF_FAR_OPERAND = 28, GROWTH_OF_REP_OR_INDIRECT = 144, END = 112 };
    if (observers.count != 0) {
        return ANY_SIZE;
    }
    size_t size = END + pieces * PIECE;
    for (const struct instruction *instruction = instructions; instruction < instructions + count; instruction++) {
        const struct form *form = &instruction->form;
        if (form->traits & TRAIT_GS) {
            return ANY_SIZE;
        }
        size += form_length(form) + (form->traits & TRAIT_RIP_RELATIVE ? GROWTH_OF_FAR_OPERAND : 0);
        size += form->kind == FORM_REP || form_is_indirect(form) ? GROWTH_OF_REP_OR_INDIRECT
                : form->kind >= FORM_JUMP                        ? GROWTH_OF_BRANCH
                                                                 : 0;
        size += regime.can_pair_calls && form_kind_is_call(form->kind) ? CALL_ROOM : 0;
    }
    return size;
}

bool body_has_checks(uint32_t block, unsigned flags) {
    return block_get(block)->flags & (flags | BLOCK_CHOSEN | BLOCK_AFTER_CHOSEN);
}

/* Counts before the block's instruction number `index`. True if the instruction has been written too. */
static bool emit_count(struct builder *builder, const struct count_plan *plan, unsigned index) {
    if (plan->how == COUNT_BEFORE_KILLER) {
        count_before_killer(builder, plan->counter, plan->before, index, plan->width);
        return true;
    }
    mark_place(builder, AT_INSTRUCTION, index);
    if (plan->how == COUNT_COMPARING_AGAIN) {
        count_and_compare_again(builder, plan->counter, plan->comparison);
    } else if (plan->how == COUNT_WITH_SPILL) {
        count_with_spill(builder, plan->counter, plan->scratch);
    } else {
        mark_flags(builder, MARK_UNSETTLED, 0);
        count_in_register(builder, plan->counter, plan->scratch);
        emit_bytes(&builder->code, plan->before->bytes, form_length(&plan->before->form));
        builder->state.flags &= ~MARK_UNSETTLED;
        return true;
    }
    return false;
}

void body_emit(struct builder *builder, uint32_t block, const struct instruction *instructions,
               const struct count_plan *plan) {
    unsigned count = block_row(block)->instructions;
    bool checked =
        plan->width == COUNT_BYTE && (block_get(block)->flags & (BLOCK_VOLATILE | BLOCK_HIDDEN)) == BLOCK_VOLATILE;
    builder->copy_end = NULL;
    if (block_get(block)->flags & (BLOCK_CHOSEN | BLOCK_AFTER_CHOSEN)) {
        check_emit_region(builder, block_get(block)->flags & BLOCK_CHOSEN);
    }
    for (unsigned i = 0; i < count; i++) {
        const struct instruction *instruction = &instructions[i];
        if (checked && (i == 0 || (instructions[i - 1].form.shape & SHAPE_STORE))) {
            check_emit_bytes(builder, instructions, i, count);
        }
        log_emit_values(builder, instruction, i);
        if (instruction == plan->before && emit_count(builder, plan, i)) {
            continue;
        }
        if (instruction->form.kind < FORM_JUMP) {
            operand_emit_instruction(builder, instruction, block, i);
        }
    }
}

struct count_plan body_plan_cold(const struct instruction *instructions, unsigned count) {
    bool usual_threshold = ledger.settings.trace_threshold % 256 == 0;
    const struct instruction *killer =
        usual_threshold ? find_trait(instructions, instructions + count, TRAIT_KILLS_FLAGS) : NULL;
    return (struct count_plan){killer != NULL ? COUNT_BEFORE_KILLER : COUNT_AT_START, killer, .width = COUNT_BYTE};
}

/* Finds the cheapest place to count between a trace's last exit and its end. */
struct count_plan body_plan_hot(const struct instruction *instructions, unsigned count) {
    const struct instruction *end = instructions + count;
    const struct instruction *tail = end - 1;
    while (tail > instructions && tail[-1].form.kind != FORM_CONDITIONAL && !form_is_indirect(&tail[-1].form)) {
        tail--;
    }
    const struct instruction *found = find_trait(tail, end, TRAIT_KILLS_FLAGS);
    if (found != NULL) {
        bool ticks = regime_pairs_calls() && end[-1].form.kind == FORM_RETURN;
        return (struct count_plan){COUNT_BEFORE_KILLER, .before = found, .width = ticks ? COUNT_WORD : COUNT_WHOLE};
    }
    found = count_find_comparison(instructions, tail - instructions);
    if (found != NULL) {
        return (struct count_plan){COUNT_COMPARING_AGAIN, .before = tail, .comparison = found};
    }
    if (branch_borrows_rcx(&end[-1].form, regime_pairs_calls())) {
        return (struct count_plan){.how = COUNT_IN_BRANCH};
    }
    found = find_trait(tail, end, TRAIT_KILLS_WRITTEN);
    if (found != NULL) {
        return (struct count_plan){COUNT_IN_DEAD_REGISTER, .before = found,
                                   .scratch = __builtin_ctz(found->form.written)};
    }
    return (struct count_plan){COUNT_WITH_SPILL, .before = tail, .scratch = body_free_register(instructions, count)};
}
