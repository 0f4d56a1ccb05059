#include "engine/x86_64/translate.h"

#include "engine/block.h"
#include "engine/linux/guest.h"
#include "engine/path.h"
#include "engine/regime.h"
#include "engine/x86_64/branch.h"
#include "engine/x86_64/call.h"
#include "engine/x86_64/check.h"
#include "engine/x86_64/count.h"
#include "engine/x86_64/log.h"
#include "engine/x86_64/lookup.h"
#include "engine/x86_64/operand.h"

#include <string.h>

enum counting {
    COUNT_AT_START, /* a sequence that is no part of a block's body does it */
    COUNT_BEFORE_KILLER,
    COUNT_COMPARING_AGAIN,
    COUNT_IN_DEAD_REGISTER,
    COUNT_IN_BRANCH,
    COUNT_WITH_SPILL,
};

/* How and where a piece counts its path. */
struct count_plan {
    enum counting how;
    const struct instruction *before;
    const struct instruction *comparison;
    enum reg scratch;
    uint32_t counter;
    enum count_width width;
};

static const struct instruction *find_trait(const struct instruction *from, const struct instruction *end,
                                            unsigned trait) {
    for (; from < end; from++) {
        if ((from->form.traits & (trait | TRAIT_GS | TRAIT_RIP_RELATIVE)) == trait) {
            return from;
        }
    }
    return NULL;
}

static unsigned registers_of(const struct instruction *instructions, unsigned count) {
    unsigned registers = 0;
    for (unsigned i = 0; i < count; i++) {
        registers |= instruction_registers(&instructions[i]);
    }
    return registers;
}

/* More than any translation of the instructions takes, with `pieces` counts and ends; or ANY_SIZE if they are unusual.
 */
static size_t room_for(const struct instruction *instructions, unsigned count, unsigned pieces) {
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
        size += regime.can_pair_calls && form_is_call(form) ? CALL_ROOM : 0;
    }
    return size;
}

static bool has_extra_code(uint32_t block, unsigned flags) {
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

/* Everything of a block but its branch. */
static void emit_body(struct builder *builder, uint32_t block, const struct instruction *instructions,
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

void translate_block(uint32_t block) {
    struct instruction instructions[MAX_BLOCK_INSTRUCTIONS];
    unsigned count = block_decode(block, instructions);
    const struct instruction *last = &instructions[count - 1];
    uint32_t path = path_extend(NONE, block);
    struct count_plan plan = {.counter = path_counter(path), .width = COUNT_BYTE};
    if (ledger.settings.trace_threshold % 256 == 0) {
        plan.before = find_trait(instructions, last + 1, TRAIT_KILLS_FLAGS);
        plan.how = plan.before != NULL ? COUNT_BEFORE_KILLER : COUNT_AT_START;
    }
    bool syscall = last->form.kind == FORM_SYSCALL;
    size_t room = has_extra_code(block, BLOCK_VOLATILE) ? ANY_SIZE : room_for(instructions, count, 1);
    struct builder builder = builder_begin(cache_lane(STREAM_COLD, last->address, room), path, 1);
    builder.pairs_calls = regime.can_pair_calls;
    uint8_t *hot = plan.how == COUNT_AT_START && !syscall ? count_emit_hot_exit(&builder) : NULL;
    block_get(block)->code.cold = cache_offset(builder.code.at);
    mark_place(&builder, AT_INSTRUCTION, 0);
    if (hot != NULL) {
        count_and_test_heat(&builder, plan.counter, hot);
    } else if (syscall) {
        count_with_spill(&builder, plan.counter, RCX);
    }
    log_begin_path(instructions, count);
    emit_body(&builder, block, instructions, &plan);
    log_emit_record(&builder, last, count);
    if (syscall) {
        branch_emit_syscall(&builder, last, block);
    } else {
        branch_emit_final(&builder, last, count, true);
    }
    builder_end(&builder);
}

/* Finds the cheapest place to count between a trace's last exit and its end. */
static struct count_plan plan_count(const struct instruction *instructions, unsigned count) {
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
    return (struct count_plan){COUNT_WITH_SPILL, .before = tail,
                               .scratch = free_register(registers_of(instructions, count))};
}

/* A stretch of a trace that is one piece, with one path. */
struct segment {
    const uint32_t *blocks;
    unsigned length;
    uint64_t next;      /* where it probably leads */
    bool falls_through; /* to the next segment, which starts there */
    const struct instruction *instructions;
    unsigned count;
    struct lane *lane;
    uint32_t head; /* of the trace; only its first segment starts there */
};

static void emit_segment_end(struct builder *builder, const struct segment *segment, const struct instruction *last,
                             const struct count_plan *plan) {
    unsigned count = block_row(segment->blocks[segment->length - 1])->instructions;
    log_emit_record(builder, last, count);
    if (branch_borrows_rcx(&last->form, builder->pairs_calls)) {
        mark_place(builder, AT_INSTRUCTION, count - 1);
        spill(builder, RCX);
        branch_emit_borrowing(builder, last, count, plan->how == COUNT_IN_BRANCH ? plan->counter : NONE,
                              segment->falls_through);
    } else if (segment->falls_through) {
        branch_emit_fork(builder, last, count, segment->next);
    } else {
        branch_emit_final(builder, last, count, segment->next != instruction_end(last));
    }
}

/* Traces that are made again and again, as code changes or the cache is flushed, must not use up counters. */
static uint32_t segment_path(const struct segment *segment, uint32_t parent, uint32_t block) {
    return (block_get(segment->head)->flags & BLOCK_WAS_HEAD ? path_extend : path_create)(parent, block);
}

/* What comes before a segment's first instruction. There is room for only one entry that runs into it. */
static struct trace_entries emit_entries(struct builder *builder, const struct segment *segment) {
    uint32_t block = segment->blocks[0];
    unsigned flags = block_get(block)->flags;
    struct trace_entries entries = {.continues = block != segment->head};
    if (entries.continues) {
        if (segment->instructions[-1].form.kind == FORM_CALL) {
            call_emit_landing(builder, block_row(block)->address);
        }
    } else if ((flags & BLOCK_CALLED) && builder->pairs_calls) {
        entries.called = builder->code.at;
        call_emit_entry(builder);
    } else if (flags & BLOCK_AFTER_CALL ? !builder->pairs_calls : flags & BLOCK_INDIRECT) {
        entries.lookup = lookup_emit_entry(builder, block_row(block)->address);
    }
    entries.plain = builder->code.at;
    return entries;
}

static struct trace_entries translate_segment(const struct segment *segment, unsigned alignment) {
    uint32_t paths[MAX_TRACE_BLOCKS];
    uint32_t path = NONE;
    for (unsigned i = 0; i < segment->length; i++) {
        path = paths[i] = segment_path(segment, path, segment->blocks[i]);
    }
    struct count_plan plan = plan_count(segment->instructions, segment->count);
    plan.counter = path_hot_counter(path, &segment->lane->counters);

    struct builder builder = builder_begin(segment->lane, path, alignment);
    builder.pairs_calls = regime_pairs_calls();
    builder.state.depth = segment->length - 1;
    struct trace_entries entries = emit_entries(&builder, segment);
    const struct instruction *first = segment->instructions;
    log_begin_path(first, segment->count);
    for (unsigned i = 0; i < segment->length; i++) {
        uint32_t block = segment->blocks[i];
        unsigned count = block_row(block)->instructions;
        builder.path = paths[i];
        builder.state.depth = segment->length - 1 - i;
        emit_body(&builder, block, first, &plan);
        const struct instruction *last = &first[count - 1];
        if (i + 1 < segment->length) {
            branch_emit_inner(&builder, segment->instructions, last, count);
        } else {
            emit_segment_end(&builder, segment, last, &plan);
        }
        cache_note_user(block, segment->blocks[0]);
        first += count;
    }
    builder_end(&builder);
    return entries;
}

void translate_trace(const struct trace *trace) {
    uint32_t head = trace->blocks[0];
    unsigned flags = block_get(head)->flags;
    static struct instruction instructions[MAX_TRACE_INSTRUCTIONS];
    unsigned firsts[MAX_TRACE_BLOCKS + 1] = {0};
    bool unusual = false;
    for (unsigned i = 0; i < trace->length; i++) {
        firsts[i + 1] = firsts[i] + block_decode(trace->blocks[i], &instructions[firsts[i]]);
        unusual |= has_extra_code(trace->blocks[i], 0);
    }
    size_t room =
        unusual ? ANY_SIZE : room_for(instructions, firsts[trace->length], 2 + __builtin_popcountl(trace->cuts));
    struct lane *lane = cache_lane(STREAM_HOT, block_row(head)->address, room);
    unsigned alignment = flags & BLOCK_LOOP ? 32 : trace->cuts != 0 ? 1 : 16;
    uint32_t first_exit = cache_exit_count();
    struct trace_entries entries[MAX_TRACE_BLOCKS];
    for (unsigned start = 0, end = 1; end <= trace->length; end++) {
        bool last = end == trace->length;
        if (last || (trace->cuts >> (end - 1) & 1)) {
            uint64_t next = last ? trace->likely_next : block_row(trace->blocks[end])->address;
            struct segment segment = {
                trace->blocks + start,       end - start, next, !last, instructions + firsts[start],
                firsts[end] - firsts[start], lane,        head};
            entries[start] = translate_segment(&segment, start == 0 ? alignment : 1);
            start = end;
        }
    }
    /* Each segment serves as its first block's trace, which spares copies. None may run before all are written. */
    block_get(head)->flags |= BLOCK_WAS_HEAD;
    for (unsigned i = 0; i < trace->length; i++) {
        if (i == 0 || (trace->cuts >> (i - 1) & 1)) {
            cache_install_trace(trace->blocks[i], entries[i]);
        }
    }
    cache_link_known(first_exit);
}

/* Decodes the last two blocks of a path. */
static unsigned decode_path_end(uint32_t path, struct instruction instructions[2 * MAX_BLOCK_INSTRUCTIONS]) {
    const struct counts_path *row = path_row(path);
    unsigned count = row->parent != NONE ? block_decode(path_row(row->parent)->block, instructions) : 0;
    return count + block_decode(row->block, instructions + count);
}

const uint8_t *translate_side_exit(uint32_t exit) {
    struct exit row = *cache_exit(exit);
    uint8_t *site = cache.base + row.site;
    if (cache_holds_piece((uintptr_t)jump_target(site))) { /* another thread came first */
        return jump_target(site);
    }
    struct instruction instructions[2 * MAX_BLOCK_INSTRUCTIONS];
    unsigned total = decode_path_end(row.path, instructions);
    unsigned count = block_row(path_row(row.path)->block)->instructions;
    uint64_t head = block_row(path_head(row.path))->address;
    struct builder builder =
        builder_begin(cache_lane(STREAM_HOT, head, room_for(&instructions[total - 1], 1, 0)), row.path, 1);
    uint32_t first_exit = cache_exit_count();
    uint32_t counter = path_hot_counter(row.path, &builder.lane->counters);
    if (row.kind == EXIT_MISS) {
        builder.state.spilled = 1 << RCX;
        mark_place(&builder, AT_INSTRUCTION, count - 1);
        log_emit_side_exit(&builder, site);
        branch_emit_borrowing(&builder, &instructions[total - 1], count, counter, false);
    } else {
        const struct instruction *comparison = count_find_comparison(instructions, total);
        mark_place(&builder, row.taken ? AT_TARGET : AT_INSTRUCTION, count);
        log_emit_side_exit(&builder, site);
        if (comparison != NULL) {
            count_and_compare_again(&builder, counter, comparison);
        } else {
            count_with_spill(&builder, counter, free_register(registers_of(instructions, total)));
        }
        builder_jump_to_exit(&builder, ALWAYS, EXIT_LINK, row.taken);
    }
    builder_end(&builder);
    cache_link_known(first_exit);
    patch_jump(site, builder.start);
    return builder.start;
}

const uint8_t *translate_probe(uint64_t address) {
    struct builder builder = builder_begin(cache_lane(STREAM_COLD, address, ANY_SIZE), NONE, 1);
    memset(builder.code.at, 0, MAX_INSTRUCTION + 1);
    for (unsigned i = 0; i < MAX_INSTRUCTION && guest_read_code(builder.code.at + i, address + i, 1); i++) {
    }
    builder.code.at += MAX_INSTRUCTION + 1;
    builder_end(&builder);
    return builder.start;
}
