#include "engine/block.h"
#include "engine/link.h"
#include "engine/path.h"
#include "engine/regime.h"
#include "engine/x86_64/body.h"
#include "engine/x86_64/branch.h"
#include "engine/x86_64/call.h"
#include "engine/x86_64/log.h"
#include "engine/x86_64/lookup.h"
#include "engine/x86_64/translate.h"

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
        /* Returns come this way only where they are not paired. */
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
    struct count_plan plan = body_plan_hot(segment->instructions, segment->count);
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
        body_emit(&builder, block, first, &plan);
        const struct instruction *last = &first[count - 1];
        if (i + 1 < segment->length) {
            branch_emit_inner(&builder, segment->instructions, last, count);
        } else {
            emit_segment_end(&builder, segment, last, &plan);
        }
        link_note_user(block, segment->blocks[0]);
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
        unusual |= body_has_checks(trace->blocks[i], 0);
    }
    size_t room =
        unusual ? ANY_SIZE : body_room(instructions, firsts[trace->length], 2 + __builtin_popcountl(trace->cuts));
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
            link_install_trace(trace->blocks[i], entries[i]);
        }
    }
    link_known_exits(first_exit);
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
        builder_begin(cache_lane(STREAM_HOT, head, body_room(&instructions[total - 1], 1, 0)), row.path, 1);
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
            count_with_spill(&builder, counter, body_free_register(instructions, total));
        }
        builder_jump_to_exit(&builder, ALWAYS, EXIT_LINK, row.taken);
    }
    builder_end(&builder);
    link_known_exits(first_exit);
    patch_jump(site, builder.start);
    return builder.start;
}
