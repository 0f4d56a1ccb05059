#include "engine/jit/translate.h"

#include "engine/core/fuel.h"
#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/jit/link.h"
#include "engine/jit/policy.h"
#include "engine/jit/watch.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/guest.h"

#include <string.h>

enum { USUAL_HOT_RUNS = 256 };

/* A fragment being written. */
struct translation {
    struct builder builder;
    struct layout layout;
    const struct instruction *tests_fuel_before; /* or NULL */
    bool checks_bytes;
    bool is_step;
};

static void begin(struct translation *translation, struct chunk *chunk, uint32_t path, unsigned alignment) {
    translation->builder = fragment_begin(chunk, path, alignment);
    translation->builder.logs = log_is_on();
    translation->layout.words = translation->layout.known = translation->layout.owed = 0;
    translation->builder.count.fuel = fuel_of_path(path);
    translation->tests_fuel_before = NULL;
    translation->checks_bytes = translation->is_step = false;
}

static size_t room_for(const struct instruction *instructions, unsigned count, unsigned fragments, bool has_checks) {
    size_t room =
        has_checks || log_is_on() ? ANY_SIZE : emit_room(instructions, count, fragments, jit.policy.can_pair_calls);
    for (unsigned i = 0; core.uses_fuel && i < count; i++) {
        fragments += instructions[i].form.kind == FORM_ITERATED;
    }
    return core.uses_fuel && room != ANY_SIZE ? room + (size_t)(fragments + 1) * FUEL_ROOM : room;
}

/* The test must come before the first checkpoint. Within a trace that is not logged, any place before that will do. */
static void test_fuel(struct translation *translation, const struct instruction *first, bool may_wait) {
    struct builder *builder = &translation->builder;
    for (const struct instruction *instruction = first; core.uses_fuel && instruction < builder->end; instruction++) {
        if (is_checkpoint(instruction)) {
            const struct instruction *place = may_wait ? emit_choose_fuel_test(first, instruction) : first;
            place == first ? emit_fuel_test(builder, first, 0) : (void)(translation->tests_fuel_before = place);
            return;
        }
    }
}

/* All of a block but its branch. */
static void emit_body(struct translation *translation, uint32_t block, const struct instruction *instructions) {
    struct builder *builder = &translation->builder;
    unsigned count = block_row(block)->instructions;
    unsigned flags = block_get(block)->flags;
    builder->copy_end = NULL;
    builder->unwinds = (flags & BLOCK_UNWINDS) || translation->is_step;
    if (flags & BLOCK_ANY_WATCH) {
        emit_watch(builder, flags & BLOCK_WATCHED_ENTRY ? watch_key(block) : NONE);
    }
    for (unsigned i = 0; i < count; i++) {
        const struct instruction *instruction = &instructions[i];
        /* A store may change the instructions that follow it. */
        if (translation->checks_bytes && (i == 0 || (instruction[-1].form.shape & SHAPE_STORE))) {
            emit_byte_check(builder, instructions, i, count);
        }
        if (builder->logs) {
            struct log_values values = layout_advance(&translation->layout, instruction);
            emit_log_values(builder, instruction, i, &values);
        }
        if (instruction == translation->tests_fuel_before) {
            emit_fuel_test(builder, instruction, i);
        }
        bool iterates = instruction->form.kind == FORM_ITERATED;
        emit_instruction(builder, instruction, i,
                         iterates ? instruction_counter(block, i, EVENT_REP_ITERATIONS) : NONE);
    }
}

/* After the body of the fragment's last block. */
static void emit_end(struct translation *translation, uint32_t block, uint64_t next, bool falls_through) {
    struct builder *builder = &translation->builder;
    const struct instruction *last = builder->end - 1;
    unsigned count = block_row(block)->instructions;
    if (builder->logs) {
        struct log_values values = layout_advance(&translation->layout, NULL);
        emit_log_record(builder, last, count, &values, translation->layout.words);
    }
    if (last->form.kind == FORM_SYSCALL) {
        emit_syscall(builder, last, block);
    } else {
        emit_last_branch(builder, last, count, next, falls_through);
    }
}

static void translate_alone(uint32_t block, bool is_step) {
    struct instruction instructions[MAX_BLOCK_INSTRUCTIONS];
    unsigned count = block_decode(block, instructions);
    unsigned flags = block_get(block)->flags;
    uint32_t path = path_extend(NONE, block);
    size_t room = room_for(instructions, count, 1, flags & (BLOCK_VOLATILE | BLOCK_ANY_WATCH));
    struct chunk *chunk = code_cache_chunk(STREAM_COLD, instructions[count - 1].address, room);
    struct translation translation;
    begin(&translation, chunk, path, 1);
    translation.checks_bytes = (flags & (BLOCK_VOLATILE | BLOCK_HIDDEN)) == BLOCK_VOLATILE;
    struct builder *builder = &translation.builder;
    builder->end = instructions + count;
    builder->pairs_calls = jit.policy.can_pair_calls && !is_step;
    builder->count.counter = path_counter(path);
    if (is_step) {
        translation.is_step = true;
        emit_plan_count(builder, instructions, false);
        block_get(block)->code.step = code_offset(builder->start);
        mark_place(builder, AT_INSTRUCTION, 0);
    } else {
        block_get(block)->code.cold = code_offset(emit_cold_start(builder, instructions, translate_hot_runs()));
        test_fuel(&translation, instructions, false);
    }
    emit_body(&translation, block, instructions);
    emit_end(&translation, block, 0, false);
    fragment_end(chunk, builder);
}

unsigned translate_hot_runs(void) {
    /* At the usual number, a count may be made where a signal has to step past it. */
    unsigned usual = runtime.is_traced ? USUAL_HOT_RUNS / 2 : USUAL_HOT_RUNS;
    return ledger.settings.trace_threshold != 0 ? ledger.settings.trace_threshold : usual;
}

void translate_block(uint32_t block) {
    translate_alone(block, false);
}

void translate_step(uint32_t block) {
    uint32_t exit = jit.space.exits.count;
    translate_alone(block, true);
    for (; exit < jit.space.exits.count; exit++) {
        exit_get(exit)->kind = exit_get(exit)->kind == EXIT_LINK ? EXIT_STEP : exit_get(exit)->kind;
    }
}

/* ---- Traces ---- */

/* How a side trace is reached. */
struct stem {
    const struct exit *exit;
    const struct mark *mark;                /* in force at the exit's jump */
    const struct instruction *instructions; /* of the path; the side trace's own follow them */
};

/* A stretch of a trace that is one fragment, with one path. */
struct segment {
    const uint32_t *blocks;
    unsigned length;
    uint64_t next;      /* where it probably leads */
    bool falls_through; /* to the next segment, which starts there */
    const struct instruction *instructions, *end;
    struct chunk *chunk;
    uint32_t head;           /* of the trace; only its first segment starts there */
    const struct stem *stem; /* of a side trace; else NULL */
};

/* What comes before a segment's first instruction. There is room for only one entry that runs into it. */
static struct trace_entries emit_entries(struct builder *builder, const struct segment *segment) {
    uint32_t block = segment->blocks[0];
    unsigned flags = block_get(block)->flags;
    struct trace_entries entries = {.continues = block != segment->head};
    if (entries.continues) {
        if (segment->instructions[-1].form.kind == FORM_CALL) {
            emit_return_site(builder, block_row(block)->address);
        }
    } else if ((flags & BLOCK_CALLED) && builder->pairs_calls) {
        entries.called = builder->code.at;
        emit_call_entry(builder);
    } else if (flags & BLOCK_AFTER_CALL ? !builder->pairs_calls : flags & BLOCK_INDIRECT) {
        /* Returns come this way only where they are not paired. */
        entries.lookup = emit_lookup_entry(builder, block_row(block)->address);
    }
    entries.plain = builder->code.at;
    return entries;
}

/* The path's record is half written by then. */
static struct trace_entries go_on_from_stem(struct translation *translation, const struct segment *segment) {
    struct builder *builder = &translation->builder;
    for (const struct instruction *ran = segment->stem->instructions; builder->logs && ran < segment->instructions;
         ran++) {
        layout_advance(&translation->layout, ran);
    }
    builder->is_alone = core.threads->next == NULL;
    emit_side_entry(builder, segment->stem->exit, segment->stem->mark);
    return (struct trace_entries){.plain = builder->start};
}

static struct trace_entries translate_segment(const struct segment *segment, unsigned alignment) {
    /* Traces that are made again and again, as code changes or the cache is flushed, must not use up counters. */
    bool is_remade = block_get(segment->head)->flags & BLOCK_WAS_HEAD;
    uint32_t paths[MAX_PATH_BLOCKS];
    const struct stem *stem = segment->stem;
    uint32_t path = stem != NULL ? stem->exit->path : NONE;
    for (unsigned i = 0; i < segment->length; i++) {
        path = paths[i] = (is_remade ? path_extend : path_create)(path, segment->blocks[i]);
    }
    struct translation translation;
    begin(&translation, segment->chunk, path, alignment);
    struct builder *builder = &translation.builder;
    builder->end = segment->end;
    builder->pairs_calls = policy_pairs_calls();
    builder->count.counter = path_hot_counter(path, &segment->chunk->counters);
    builder->state.depth = segment->length - 1;
    const struct instruction *first = segment->instructions;
    bool goes_back = !segment->falls_through && segment->next <= block_row(segment->head)->address;
    bool returns = block_get(path_row(path)->block)->kind == FORM_RETURN;
    emit_plan_count(builder, first, returns ? builder->pairs_calls : goes_back && policy_ticks_in_loops());
    struct trace_entries entries =
        stem != NULL ? go_on_from_stem(&translation, segment) : emit_entries(builder, segment);
    if (jit.policy.tests_fuel) {
        test_fuel(&translation, first, !builder->logs);
    }
    for (unsigned i = 0; i < segment->length; i++) {
        uint32_t block = segment->blocks[i];
        unsigned count = block_row(block)->instructions;
        builder->path = paths[i];
        builder->state.depth = segment->length - 1 - i;
        if (block_get(block)->flags & BLOCK_VOLATILE) {
            emit_poison_site(builder);
        }
        emit_body(&translation, block, first);
        first += count;
        if (first != segment->end) {
            emit_inner_branch(builder, stem != NULL ? stem->instructions : segment->instructions, first - 1, count);
        } else {
            emit_end(&translation, block, segment->next, segment->falls_through);
        }
        stem != NULL ? link_note_side_user(block, segment->chunk->last_fragment)
                     : link_note_user(block, segment->blocks[0]);
    }
    fragment_end(segment->chunk, builder);
    return entries;
}

/* Sets each of `firsts` after the first to the end of a block's instructions. Returns whether any has a watch. */
static bool decode_trace(const struct trace *trace, struct instruction **firsts) {
    bool has_checks = false;
    for (unsigned i = 0; i < trace->length; i++) {
        firsts[i + 1] = firsts[i] + block_decode(trace->blocks[i], firsts[i]);
        has_checks |= block_get(trace->blocks[i])->flags & BLOCK_ANY_WATCH;
    }
    ASSERT(firsts[trace->length] - firsts[0] <= MAX_PATH_INSTRUCTIONS);
    return has_checks;
}

void translate_trace(const struct trace *trace) {
    uint32_t head = trace->blocks[0];
    struct instruction instructions[MAX_PATH_INSTRUCTIONS];
    struct instruction *firsts[MAX_PATH_BLOCKS + 1] = {instructions};
    bool has_checks = decode_trace(trace, firsts);
    unsigned count = firsts[trace->length] - instructions;
    size_t room = room_for(instructions, count, 2 + __builtin_popcountl(trace->cuts), has_checks);
    struct chunk *chunk = code_cache_chunk(STREAM_HOT, block_row(head)->address, room);
    unsigned alignment = block_get(head)->flags & BLOCK_LOOP ? 32 : trace->cuts != 0 ? 1 : 16;
    uint32_t first_exit = jit.space.exits.count;
    struct trace_entries entries[MAX_PATH_BLOCKS];
    for (unsigned start = 0, end = 1; end <= trace->length; end++) {
        bool last = end == trace->length;
        if (last || (trace->cuts >> (end - 1) & 1)) {
            uint64_t next = last ? trace->likely_next : block_row(trace->blocks[end])->address;
            struct segment segment = {trace->blocks + start, end - start, next,  !last,
                                      firsts[start],         firsts[end], chunk, head};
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

static const struct mark *mark_at_exit(const struct exit *exit) {
    return fragment_find_mark((uintptr_t)code_at(exit->site) - 1, &(const struct fragment *){NULL});
}

void translate_side_trace(const struct trace *trace, unsigned first, uint32_t exit) {
    const struct exit *row = exit_get(exit);
    struct instruction instructions[MAX_PATH_INSTRUCTIONS];
    struct instruction *firsts[MAX_PATH_BLOCKS + 1] = {instructions};
    bool has_checks = decode_trace(trace, firsts);
    size_t room = room_for(firsts[first], firsts[trace->length] - firsts[first], 2, has_checks);
    struct chunk *chunk = code_cache_chunk(STREAM_HOT, block_row(trace->blocks[0])->address, room);
    struct stem stem = {row, mark_at_exit(row), instructions};
    struct segment segment = {trace->blocks + first,
                              trace->length - first,
                              trace->likely_next,
                              false,
                              firsts[first],
                              firsts[trace->length],
                              chunk,
                              trace->blocks[0],
                              &stem};
    uint32_t first_exit = jit.space.exits.count;
    const uint8_t *entry = translate_segment(&segment, 1).plain;
    link_known_exits(first_exit);
    patch_jump(code_at(row->site), entry);
}

/* Where each path is logged, a side trace saves more. */
static unsigned hot_side_runs(void) {
    enum { LOGGED_FACTOR = 16 };
    unsigned runs = translate_hot_runs();
    return runs * (log_is_on() && runs > LOGGED_FACTOR ? LOGGED_FACTOR : runs);
}

static const uint8_t *translate_way_out(uint32_t exit, unsigned hot_runs) {
    struct exit row = *exit_get(exit);
    const struct counts_path *path = path_row(row.path);
    struct instruction instructions[2 * MAX_BLOCK_INSTRUCTIONS];
    unsigned earlier = path->parent != NONE ? block_decode(path_row(path->parent)->block, instructions) : 0;
    unsigned count = block_decode(path->block, instructions + earlier);
    const struct instruction *end = instructions + earlier + count;

    uint64_t head = block_row(path_head(row.path))->address;
    struct chunk *chunk = code_cache_chunk(STREAM_HOT, head, room_for(end - 1, 1, hot_runs != 0, false));
    struct builder builder = fragment_begin(chunk, row.path, 1);
    builder.end = end;
    builder.logs = log_is_on();
    builder.is_alone = core.threads->next == NULL;
    builder.count.counter = path_hot_counter(row.path, &chunk->counters);
    builder.count.fuel = fuel_of_path(row.path);
    uint32_t first_exit = jit.space.exits.count;
    uint32_t words = builder.logs ? route_of(builder.count.counter).words : 0;
    const uint8_t *entry = emit_side_exit(
        &builder, &(struct side_exit){row, exit, *mark_at_exit(&row), instructions, count, words, hot_runs});
    fragment_end(chunk, &builder);
    link_known_exits(first_exit);
    patch_jump(code_at(row.site), entry);
    return entry;
}

const uint8_t *translate_side_exit(uint32_t exit) {
    const struct exit *row = exit_get(exit);
    const uint8_t *made = jump_target(code_at(row->site));
    if (fragments_hold((uintptr_t)made)) { /* another thread came first */
        return made;
    }
    return translate_way_out(exit, row->kind == EXIT_SIDE && !jit.policy.compact ? hot_side_runs() : 0);
}

void translate_last_side_exit(uint32_t exit) {
    translate_way_out(exit, 0);
}

/* ---- Small fragments ---- */

static uint8_t *translate_entry(uint32_t block, bool for_calls) {
    enum stream stream = block_get(block)->code.trace != 0 ? STREAM_HOT : STREAM_COLD;
    struct chunk *chunk = code_cache_chunk(stream, block_row(block)->address, ENTRY_ROOM);
    struct builder builder = fragment_begin(chunk, path_extend(NONE, block), 1);
    uint8_t *entry = builder.start;
    if (for_calls) {
        emit_call_entry(&builder);
    } else {
        entry = emit_lookup_entry(&builder, block_row(block)->address);
    }
    emit_goto(&builder, link_entry(block));
    fragment_end(chunk, &builder);
    return entry;
}

const uint8_t *translate_call_entry(uint32_t block) {
    return translate_entry(block, true);
}

uint8_t *translate_lookup_entry(uint32_t block) {
    return translate_entry(block, false);
}

const uint8_t *translate_unknown(uint64_t address) {
    struct chunk *chunk = code_cache_chunk(STREAM_COLD, address, ANY_SIZE);
    struct builder builder = fragment_begin(chunk, NONE, 1);
    memset(builder.code.at, 0, MAX_INSTRUCTION + 1);
    for (unsigned i = 0; i < MAX_INSTRUCTION && guest_read_code(builder.code.at + i, address + i, 1); i++) {
    }
    builder.code.at += MAX_INSTRUCTION + 1;
    fragment_end(chunk, &builder);
    return builder.start;
}
