#include "engine/x86_64/count.h"

#include "engine/ledger.h"
#include "engine/x86_64/log.h"

static int64_t slot_of(uint32_t counter) {
    return (int64_t)counter * (int64_t)sizeof(uint64_t);
}

void count_before_killer(struct builder *builder, uint32_t counter, const struct instruction *killer, unsigned index,
                         enum count_width width) {
    mark_copy(builder, index);
    static void (*const increments[])(struct code *, int64_t) = {
        [COUNT_WHOLE] = emit_inc_slot, [COUNT_WORD] = emit_inc_slot_word, [COUNT_BYTE] = emit_inc_slot_byte};
    increments[width](&builder->code, slot_of(counter));
    builder->state.flags |= MARK_COUNTED | MARK_UNSETTLED;
    mark_place(builder, AT_INSTRUCTION, index);
    if (width != COUNT_WHOLE) {
        uint8_t *site = emit_jump(&builder->code, IF_ZERO, builder->code.at);
        struct exit exit = {.site = cache_offset(site),
                            .path = builder->whole_path,
                            .kind = width == COUNT_BYTE ? EXIT_CARRY : EXIT_TICK};
        patch_jump(site, cache_add_exit(exit));
    }
    emit_bytes(&builder->code, killer->bytes, form_length(&killer->form));
    builder->state.flags &= ~MARK_UNSETTLED;
}

void count_and_compare_again(struct builder *builder, uint32_t counter, const struct instruction *comparison) {
    log_release(builder, instruction_registers(comparison));
    emit_inc_slot(&builder->code, slot_of(counter));
    mark_flags(builder, MARK_COUNTED | MARK_UNSETTLED, 0);
    emit_bytes(&builder->code, comparison->bytes, form_length(&comparison->form));
    mark_flags(builder, 0, MARK_UNSETTLED);
}

void count_in_register(struct builder *builder, uint32_t counter, enum reg reg) {
    emit_load_slot(&builder->code, reg, slot_of(counter));
    emit_lea(&builder->code, reg, reg, 1);
    emit_store_slot(&builder->code, slot_of(counter), reg);
    mark_flags(builder, MARK_COUNTED, 0);
}

void count_with_spill(struct builder *builder, uint32_t counter, enum reg reg) {
    spill(builder, reg);
    count_in_register(builder, counter, reg);
    restore(builder, reg);
}

uint8_t *count_emit_hot_exit(struct builder *builder) {
    mark_place(builder, ENTERING_ENGINE, 0);
    return emit_jump(&builder->code, ALWAYS, builder->code.at);
}

void count_and_test_heat(struct builder *builder, uint32_t counter, uint8_t *hot) {
    struct code *code = &builder->code;
    spill(builder, RCX);
    count_in_register(builder, counter, RCX);
    for (unsigned runs = ledger.settings.trace_threshold; runs != 0 && runs < 256; runs *= 2) {
        emit_lea_sum(code, RCX, RCX);
    }
    emit_movzx_rcx(code, 1);
    emit_short_jump(code, JUMP_IF_RCX_ZERO, hot - JUMP_SIZE);
    /* The engine comes back to an exit's site. */
    patch_jump(hot,
               cache_add_exit((struct exit){.site = cache_offset(code->at), .path = builder->path, .kind = EXIT_HOT}));
    restore(builder, RCX);
}

const struct instruction *count_find_comparison(const struct instruction *instructions, unsigned count) {
    unsigned written = 0;
    while (count-- > 0) {
        const struct form *form = &instructions[count].form;
        if (form->traits & TRAIT_WRITES_FLAGS) {
            return (form->traits & TRAIT_COMPARES) && !(form->used & written) ? &instructions[count] : NULL;
        }
        written |= form->written;
    }
    return NULL;
}
