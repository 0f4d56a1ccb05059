#include "engine/jit/trace.h"

#include "engine/jit/block.h"
#include "engine/jit/code_cache.h"
#include "engine/jit/policy.h"
#include "engine/jit/translate.h"
#include "engine/runtime/guest.h"

enum { UNROLLED_INSTRUCTIONS = 64, MAX_UNROLLING = 8, MAX_CALL_DEPTH = 8 };

/* Shares of a branch's runs; and, in thousandths, how likely a block must be to be worth a place in a trace. */
enum { CERTAIN = 32, OFTEN = 4, LIKELY_ENOUGH = 125 };

struct walk {
    struct trace trace;
    const uint64_t *counters;
    unsigned instructions;
    unsigned depth;
    unsigned likelihood; /* of getting this far, in thousandths */
    uint64_t return_addresses[MAX_CALL_DEPTH];
    uint64_t contexts[MAX_PATH_BLOCKS]; /* for each block, the return address of the call that it ran in, or 0 */
};

/* How often a block has run as cold code. One that heads a trace has stopped counting there, perhaps in an
 * earlier process. */
static uint64_t runs_of(const struct walk *walk, uint32_t block) {
    if (block == NONE || path_of_block(block) == NONE) {
        return 0;
    }
    int64_t runs = (int64_t)walk->counters[path_counter(path_of_block(block))];
    int64_t least = block_get(block)->code.trace != 0 ? translate_hot_runs() : 0;
    return runs > least ? runs : least;
}

/* Blocks are counted, not edges. But an edge ran no more often than the block it leads to, and at least as often as
 * the other edge leaves over. Counts stop making sense once the block runs in traces, so the first answer stands. */
static unsigned taken_share(const struct walk *walk, uint32_t block, const struct instruction *last) {
    struct block *info = block_get(block);
    if (info->bias != 0) {
        return info->bias - 1;
    }
    uint64_t runs = runs_of(walk, block);
    uint64_t taken = runs_of(walk, info->successors[true]);
    uint64_t not_taken = runs_of(walk, info->successors[false]);
    unsigned share = instruction_target(last) <= last->address ? CERTAIN * 3 / 4 : CERTAIN * 3 / 8;
    if (taken < runs || not_taken < runs) {
        share = CERTAIN * (taken < not_taken ? taken : runs - not_taken) / runs;
    }
    info->bias = runs >= 16 ? 1 + share : 0;
    return share;
}

static void cut(struct walk *walk) {
    walk->trace.cuts |= UINT64_C(1) << (walk->trace.length - 1);
}

static uint64_t follow_branch(struct walk *walk, uint32_t block, const struct instruction *last) {
    unsigned share = taken_share(walk, block, last);
    bool taken = share > CERTAIN / 2;
    if (policy_pairs_calls() && share >= OFTEN && share <= CERTAIN - OFTEN) {
        cut(walk);
    }
    walk->likelihood = walk->likelihood * (taken ? share : CERTAIN - share) / CERTAIN;
    return taken ? instruction_target(last) : instruction_end(last);
}

/* A branch through a fixed word of memory, as in a PLT, will most likely go where that word points now. */
static uint64_t predict_indirect(uint32_t block, const struct instruction *last) {
    uint64_t word = instruction_target_word(last, block_row(block)->instructions - 1);
    uint64_t target = 0;
    return word != 0 && guest_read(&target, word, sizeof target) ? target : 0;
}

static uint64_t follow_call(struct walk *walk, const struct instruction *call, uint64_t target) {
    if (policy_pairs_calls()) {
        cut(walk);
        return call->form.kind == FORM_CALL ? instruction_end(call) : 0;
    }
    if (walk->depth == MAX_CALL_DEPTH) {
        return 0;
    }
    walk->return_addresses[walk->depth++] = instruction_end(call);
    return target;
}

/* Where the trace should go after a block, or 0. */
static uint64_t follow(struct walk *walk, uint32_t block) {
    struct instruction last = block_last_instruction(block);
    switch (last.form.kind) {
    case FORM_PLAIN:
    case FORM_ITERATED:
        return instruction_end(&last);
    case FORM_JUMP:
        return instruction_target(&last);
    case FORM_CONDITIONAL:
        return follow_branch(walk, block, &last);
    case FORM_CALL:
        return follow_call(walk, &last, instruction_target(&last));
    case FORM_INDIRECT_CALL:
        return follow_call(walk, &last, predict_indirect(block, &last));
    case FORM_INDIRECT_JUMP:
        return predict_indirect(block, &last);
    case FORM_RETURN:
        return walk->depth > 0 ? walk->return_addresses[--walk->depth] : 0;
    default:
        return 0;
    }
}

/* The block at `address`, which `block` leads to. */
static uint32_t successor_at(uint32_t block, uint64_t address) {
    const struct counts_block *row = block_row(block);
    uint32_t known = block_get(block)->successors[address != row->address + row->size];
    if (known != NONE && block_row(known)->address == address && !(block_get(known)->flags & BLOCK_RETIRED)) {
        return known;
    }
    return address != 0 ? block_find(address) : NONE;
}

static uint64_t context_of(const struct walk *walk) {
    return walk->depth > 0 ? walk->return_addresses[walk->depth - 1] : 0;
}

static bool would_repeat(const struct walk *walk, uint32_t block) {
    for (unsigned i = 0; i < walk->trace.length; i++) {
        if (walk->trace.blocks[i] == block && walk->contexts[i] == context_of(walk)) {
            return true;
        }
    }
    return false;
}

static bool may_be_in_trace(uint32_t block, bool head) {
    const struct block *info = block_get(block);
    if ((info->flags & (BLOCK_ENTERED_BY_ENGINE | BLOCK_UNWINDS)) || info->kind == FORM_SYSCALL) {
        return false;
    }
    const struct counts_block *row = block_row(block);
    return !(info->flags & BLOCK_VOLATILE) ||
           (runtime.guest->guard((struct range){row->address, row->address + row->size}, head) &&
            block_is_current(block));
}

static bool should_include(const struct walk *walk, uint32_t block) {
    if (block == NONE || walk->trace.length == MAX_PATH_BLOCKS ||
        walk->instructions + block_row(block)->instructions > MAX_PATH_INSTRUCTIONS || would_repeat(walk, block)) {
        return false;
    }
    const struct block *info = block_get(block);
    if (walk->likelihood < LIKELY_ENOUGH ||
        (info->code.trace != 0 && (jit.policy.compact || (info->flags & BLOCK_LOOP)))) {
        return false;
    }
    return may_be_in_trace(block, false);
}

/* A short loop pays for its counter once in several turns. */
static void unroll(struct walk *walk) {
    struct trace *trace = &walk->trace;
    unsigned turn = trace->length;
    for (unsigned turns = 2; turns <= MAX_UNROLLING && trace->cuts == 0; turns++) {
        if (turns * walk->instructions > UNROLLED_INSTRUCTIONS || trace->length + turn > MAX_PATH_BLOCKS) {
            return;
        }
        for (unsigned i = 0; i < turn; i++) {
            trace->blocks[trace->length++] = trace->blocks[i];
        }
    }
}

static void start(struct walk *walk, const uint64_t *counters) {
    walk->counters = counters;
    walk->trace.cuts = walk->trace.length = walk->instructions = walk->depth = 0;
    walk->likelihood = 1000;
}

/* Returns the block that probably follows, or NONE. */
static uint32_t add(struct walk *walk, uint32_t block) {
    walk->contexts[walk->trace.length] = context_of(walk);
    walk->trace.blocks[walk->trace.length++] = block;
    walk->instructions += block_row(block)->instructions;
    walk->trace.likely_next = follow(walk, block);
    return successor_at(block, walk->trace.likely_next);
}

void trace_build(const uint64_t *counters, uint32_t head) {
    /* The blocks of a path all turn hot in the same pass. Those that have joined the first one's trace start over. */
    if (block_get(head)->flags & BLOCK_JUST_TRACED) {
        block_get(head)->flags &= ~BLOCK_JUST_TRACED;
        return;
    }
    if (block_get(head)->code.trace != 0 || block_get(head)->code.cold == 0 || !may_be_in_trace(head, true)) {
        return;
    }
    struct walk walk;
    start(&walk, counters);
    uint32_t block = head;
    do {
        block_get(block)->flags |= BLOCK_JUST_TRACED;
        block = add(&walk, block);
    } while (should_include(&walk, block));
    if (block == head && walk.depth == 0) {
        block_get(head)->flags |= BLOCK_LOOP;
        unroll(&walk);
    }
    unsigned fresh = block_get(head)->flags & BLOCK_WAS_HEAD ? 0 : walk.instructions;
    translate_trace(&walk.trace);
    policy_note_trace(fresh);
}

static void add_path(struct walk *walk, uint32_t path) {
    if (path_row(path)->parent != NONE) {
        add_path(walk, path_row(path)->parent);
    }
    add(walk, path_row(path)->block);
}

void trace_build_side(const uint64_t *counters, uint32_t exit, uint64_t target) {
    struct walk walk;
    start(&walk, counters);
    add_path(&walk, exit_get(exit)->path);
    unsigned first = walk.trace.length, before = walk.instructions;
    walk.likelihood = 1000;
    for (uint32_t block = block_find(target); !jit.policy.compact && should_include(&walk, block);) {
        block = add(&walk, block);
    }
    if (walk.trace.length == first) {
        translate_last_side_exit(exit);
        return;
    }
    translate_side_trace(&walk.trace, first, exit);
    policy_note_trace(walk.instructions - before);
}
