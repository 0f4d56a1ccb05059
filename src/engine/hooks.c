#include "engine/hooks.h"

#include "engine/block.h"
#include "engine/jit.h"
#include "engine/linux/collector.h"
#include "engine/observe/functions.h"
#include "engine/sum.h"
#include "engine/util/map.h"

static struct array hooks;
static struct map first_by_address;
static uint32_t wanted;

/* Mappings before this one have been asked for all wanted kinds. */
static uint32_t prepared;
static uint32_t asking;

static const struct hook *first_from(uint32_t row, uint32_t mapping) {
    const struct hook *rows = hooks.rows;
    while (row != NONE && rows[row].mapping != mapping) {
        row = rows[row].next;
    }
    return row != NONE ? &rows[row] : NULL;
}

const struct hook *hooks_first(uint32_t mapping, uint64_t address) {
    return hooks.count != 0 ? first_from(map_get(&first_by_address, address), mapping) : NULL;
}

const struct hook *hooks_next(const struct hook *hook) {
    return first_from(hook->next, hook->mapping);
}

static void take(const struct counts_hook *what) {
    if (what->kind == HOOK_JIT_DESCRIPTOR) {
        jit_add_descriptor(asking, what->address);
        return;
    }
    if (what->kind == HOOK_SUM_ROWS || what->kind == HOOK_SUM_COUNT) {
        sum_describe(what);
        return;
    }
    if (what->kind == HOOK_FUNCTION) {
        functions_add(asking, what);
        return;
    }
    uint32_t *first = map_place(&first_by_address, what->address);
    *ARRAY_PUSH(&hooks, struct hook) = (struct hook){*what, asking, *first};
    *first = hooks.count - 1;
    if (asking < prepared) {
        block_visit_range(what->address, what->address + 1, block_retire);
    }
}

static void ask(uint32_t mapping, uint32_t kinds) {
    const struct counts_mapping *row = &LEDGER_ROWS(MAPPINGS, mapping)[mapping];
    if (kinds != 0 && row->kind == MAPPING_FILE && !ledger.detached) {
        asking = mapping;
        collector_ask_hooks(row, kinds, take);
    }
}

void hooks_want(uint32_t kinds) {
    for (uint32_t mapping = 0; mapping < prepared; mapping++) {
        ask(mapping, kinds & ~wanted);
    }
    wanted |= kinds;
}

/* Most programs have no JIT, and so are spared the search for one. */
void hooks_prepare(uint32_t mapping) {
    for (; prepared <= mapping; prepared++) {
        if (LEDGER_ROWS(MAPPINGS, mapping)[prepared].kind == MAPPING_ANONYMOUS) {
            hooks_want(1 << HOOK_JIT_REGISTER | 1 << HOOK_JIT_DESCRIPTOR);
        }
        ask(prepared, wanted);
    }
}

unsigned hooks_block_flags(const struct counts_block *row) {
    static const uint16_t flags_of[HOOK_KIND_COUNT] = {
        [HOOK_CHOSEN_FUNCTION] = BLOCK_CHOSEN, [HOOK_JIT_REGISTER] = BLOCK_HOOKED};
    unsigned flags = 0;
    for (const struct hook *hook = hooks_first(row->mapping, row->address); hook != NULL; hook = hooks_next(hook)) {
        flags |= flags_of[hook->what.kind];
    }
    return flags;
}

void hooks_run(struct thread *thread, uint32_t block) {
    (void)thread;
    const struct counts_block *row = block_row(block);
    for (const struct hook *hook = hooks_first(row->mapping, row->address); hook != NULL; hook = hooks_next(hook)) {
        if (hook->what.kind == HOOK_JIT_REGISTER) {
            jit_registered(row->mapping);
        }
    }
}
