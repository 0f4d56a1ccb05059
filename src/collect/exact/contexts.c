#include "collect/exact/contexts.h"

#include "profile/index.h"
#include "profile/sites.h"

#include <string.h>

enum { RECENT_ARCS = 1 << 16 };

struct recent_arc {
    uint32_t caller, callee, site; /* the engine's site */
    uint32_t arc;                  /* one more than that, or 0 */
};

struct walk {
    struct fold *fold;
    struct places *places;
    const struct counts_file *file;
    uint32_t *rows;      /* for each context, its node; PROFILE_NONE for one with no cost in or below it */
    uint32_t *sums;      /* for each context, one more than its row of CONTEXT_SUMS; or 0 */
    uint32_t *functions; /* for each block, one more than the function of its first instruction; 0 until needed */
    struct recent_arc *recent;
    struct contexts contexts;
};

static bool contexts_are_sound(const struct counts_file *file) {
    const uint32_t *rows = file->header.rows;
    bool sound = true;
    for (uint32_t i = 0; sound && i < rows[TABLE_CONTEXTS]; i++) {
        const struct counts_context *context = &file->CONTEXTS[i];
        sound = (context->parent < i || context->parent == COUNTS_NONE) && context->block < rows[TABLE_BLOCKS] &&
                context->instruction < file->BLOCKS[context->block].instructions &&
                (context->site < rows[TABLE_BLOCKS] || context->site == COUNTS_NONE);
    }
    for (uint32_t i = 0; i < rows[TABLE_CONTEXT_SUMS]; i++) {
        sound &= file->CONTEXT_SUMS[i].context < rows[TABLE_CONTEXTS];
    }
    return sound;
}

/* A forked child inherits its parent's contexts, and most of them never run in it. */
static void mark_unused(const struct walk *walk) {
    const struct counts_file *file = walk->file;
    memset(walk->rows, 0xff, file->header.rows[TABLE_CONTEXTS] * sizeof *walk->rows);
    for (uint32_t i = 0; i < file->header.rows[TABLE_CONTEXT_SUMS]; i++) {
        const struct counts_context_sum *sum = &file->CONTEXT_SUMS[i];
        if (memcmp(sum->events, &(struct events){0}, sizeof sum->events) != 0) {
            walk->rows[sum->context] = 0;
        }
        walk->sums[sum->context] = i + 1;
    }
    for (uint32_t i = file->header.rows[TABLE_CONTEXTS]; i-- > 0;) {
        const struct counts_context *context = &file->CONTEXTS[i];
        walk->rows[i] = context->packed[0] != 0 ? 0 : walk->rows[i];
        if (walk->rows[i] == 0 && context->parent != COUNTS_NONE) {
            walk->rows[context->parent] = 0;
        }
    }
}

static uint32_t function_of(const struct walk *walk, const struct counts_context *context) {
    uint32_t *known = &walk->functions[context->block];
    if (context->instruction == 0 && *known != 0) {
        return *known - 1;
    }
    const struct counts_block *block = &walk->file->BLOCKS[context->block];
    uint64_t address = block->address;
    for (unsigned i = 0; i < context->instruction; i++) {
        address += counts_shapes(walk->file, block)[i] & SHAPE_LENGTH;
    }
    uint32_t function = places_find(walk->places, context->block, address)->function;
    *known = context->instruction == 0 ? function + 1 : *known;
    return function;
}

/* A signal's handler, and a function that another runs on into, are called from no place. */
static uint32_t find_site(const struct walk *walk, uint32_t index, uint32_t caller, uint32_t callee) {
    struct profile_call_site site = {.caller = caller, .callee = callee};
    if (index != COUNTS_NONE && walk->file->BLOCKS[index].instructions != 0) {
        const struct counts_block *block = &walk->file->BLOCKS[index];
        unsigned length = counts_shapes(walk->file, block)[block->instructions - 1] & SHAPE_LENGTH;
        uint64_t address = block->address + block->size - length;
        const struct place *place = places_find(walk->places, index, address);
        if (place->function == caller) {
            site.address = address - place->bias;
            site.position = places_position(walk->places, place, address);
        }
    }
    return profile_call_site(walk->fold->profile, &site);
}

/* With a site, an arc is known by that alone, since no caller has the number PROFILE_NONE - 1. */
static uint32_t find_arc(struct call_fold *calls, uint32_t caller, uint32_t callee, uint32_t site) {
    uint64_t key = site != PROFILE_NONE ? PAIR_KEY(PROFILE_NONE - 1, site) : PAIR_KEY(caller, callee);
    ptrdiff_t found = hmgeti(calls->arcs_by_ends, key);
    if (found >= 0) {
        return calls->arcs_by_ends[found].value;
    }
    uint32_t edge = site != PROFILE_NONE ? find_arc(calls, caller, callee, PROFILE_NONE) : arrlenu(calls->arcs);
    hmput(calls->arcs_by_ends, key, arrlenu(calls->arcs));
    arrput(calls->arcs, ((struct arc){caller, callee, site, edge, PROFILE_NONE}));
    return arrlenu(calls->arcs) - 1;
}

static uint32_t arc_of(struct walk *walk, const struct counts_context *context, uint32_t caller, uint32_t callee) {
    uint32_t site = walk->fold->instructions ? context->site : COUNTS_NONE;
    struct recent_arc *recent = &walk->recent[((caller * 31 + site) * 40503 + callee) * 40503 / 256 % RECENT_ARCS];
    if (recent->arc == 0 || recent->caller != caller || recent->callee != callee || recent->site != site) {
        uint32_t row = walk->fold->instructions ? find_site(walk, site, caller, callee) : PROFILE_NONE;
        *recent = (struct recent_arc){caller, callee, site, 1 + find_arc(&walk->fold->calls, caller, callee, row)};
    }
    return recent->arc - 1;
}

/* The engine takes each block of JIT code for a function. Those that share a name become one again here. */
static void add_context(struct walk *walk, uint32_t index) {
    struct contexts *contexts = &walk->contexts;
    const struct counts_context *context = &walk->file->CONTEXTS[index];
    uint32_t parent = context->parent != COUNTS_NONE ? walk->rows[context->parent] : PROFILE_NONE;
    uint32_t function = function_of(walk, context);
    uint32_t caller =
        parent != PROFILE_NONE ? walk->fold->calls.arcs[contexts->nodes[parent].arc].callee : PROFILE_NONE;
    bool continues = context->arrival != ARRIVAL_CALL && caller == function;
    uint32_t node = walk->rows[index] = continues ? parent : arrlenu(contexts->nodes);
    struct events events = {0};
    uint64_t entries = counts_unpack_events(events.of, context->packed);
    if (walk->sums[index] != 0) { /* not charged by itself, since its extra reads and writes may be negative */
        const struct counts_context_sum *sum = &walk->file->CONTEXT_SUMS[walk->sums[index] - 1];
        add_events(&events, sum->events);
        entries += sum->entries;
    }
    if (!continues) {
        arrput(contexts->nodes, ((struct context_node){parent, arc_of(walk, context, caller, function), entries}));
    }
    fold_charge(walk->fold, contexts->costs + (size_t)node * walk->fold->profile->row_events, &events);
}

struct contexts contexts_read(struct fold *fold, struct places *places) {
    const struct counts_file *file = places->file;
    const uint32_t *rows = file->header.rows;
    if (!contexts_are_sound(file)) {
        return (struct contexts){0};
    }
    struct walk walk = {.fold = fold,
                        .places = places,
                        .file = file,
                        .rows = large_table(rows[TABLE_CONTEXTS], sizeof *walk.rows),
                        .sums = large_table(rows[TABLE_CONTEXTS], sizeof *walk.sums),
                        .functions = large_table(rows[TABLE_BLOCKS], sizeof *walk.functions),
                        .recent = xcalloc(RECENT_ARCS, sizeof *walk.recent)};
    walk.contexts.costs = large_table(rows[TABLE_CONTEXTS], fold->profile->row_events * sizeof(uint64_t));
    mark_unused(&walk);
    for (uint32_t i = 0; i < rows[TABLE_CONTEXTS]; i++) {
        if (walk.rows[i] != PROFILE_NONE) {
            add_context(&walk, i);
        }
    }
    free(walk.rows);
    free(walk.sums);
    free(walk.functions);
    free(walk.recent);
    return walk.contexts;
}

void contexts_free(struct contexts *contexts) {
    arrfree(contexts->nodes);
    free(contexts->costs);
}
