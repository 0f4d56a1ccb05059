#include "engine/jit/hooks.h"

#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/record/collector.h"

struct hook {
    struct counts_hook what;
    uint32_t mapping;
    uint32_t next; /* at the same address */
};

/* `kinds` is a set. */
static const struct counts_hook *find(uint32_t mapping, uint64_t address, uint32_t kinds) {
    for (uint32_t row = map_get(&jit.hooks.first_by_address, address); row != NONE;) {
        const struct hook *hook = ARRAY_AT(&jit.hooks.all, struct hook, row);
        if (hook->mapping == mapping && (kinds >> hook->what.kind & 1)) {
            return &hook->what;
        }
        row = hook->next;
    }
    return NULL;
}

bool hooks_are_at(uint32_t mapping, uint64_t address) {
    return jit.hooks.all.count != 0 && find(mapping, address, UINT32_MAX) != NULL;
}

const struct counts_hook *hooks_find(uint32_t block, enum counts_hook_kind kind) {
    return find(block_row(block)->mapping, block_row(block)->address, 1U << kind);
}

static void take(uint32_t mapping, const struct counts_hook *what) {
    const struct tool *tool = jit.hooks.takers[what->kind];
    if (tool->take_hook != NULL && !tool->take_hook(mapping, what)) {
        return;
    }
    uint32_t *first = map_place(&jit.hooks.first_by_address, what->address);
    *ARRAY_PUSH(&jit.hooks.all, struct hook) = (struct hook){*what, mapping, *first};
    *first = jit.hooks.all.count - 1;
    uint32_t starting = block_find(what->address);
    if (starting != NONE && tool->new_block != NULL) {
        block_retire(starting);
    }
    block_retire_across(what->address);
}

static void ask(uint32_t mapping, uint32_t kinds) {
    if (kinds != 0 && mapping_row(mapping)->kind == MAPPING_FILE && !ledger.detached) {
        collector_ask_hooks(mapping, kinds, take);
    }
}

void hooks_want(struct tool *tool, uint32_t kinds) {
    kinds &= ~jit.hooks.wanted;
    jit.hooks.wanted |= kinds;
    for (uint32_t left = kinds; left != 0; left &= left - 1) {
        jit.hooks.takers[__builtin_ctz(left)] = tool;
    }
    for (uint32_t mapping = 0; mapping < jit.hooks.prepared.count; mapping++) {
        if (*ARRAY_AT(&jit.hooks.prepared, bool, mapping)) {
            ask(mapping, kinds);
        }
    }
}

void hooks_prepare(uint32_t mapping) {
    struct array *prepared = &jit.hooks.prepared;
    if (mapping >= prepared->count) {
        array_extend(prepared, mapping + 1 - prepared->count, sizeof(bool));
    }
    if (!*ARRAY_AT(prepared, bool, mapping)) {
        EACH_TOOL(tool, new_mapping) {
            tool->new_mapping(mapping);
        }
        *ARRAY_AT(prepared, bool, mapping) = true;
        ask(mapping, jit.hooks.wanted);
    }
}
