/* `--only-in`: enters a region at the start of each chosen function. The tool `stacks` sees when it is left. */
#include "engine/core/scope.h"
#include "engine/jit/hooks.h"
#include "engine/jit/watch.h"
#include "engine/record/region.h"

extern struct tool only_in_tool;

static struct {
    uint32_t all;     /* the row for all chosen functions together */
    struct map names; /* by the value of a hook */
} only_in;

static bool start(void) {
    if (ledger.settings.only_in_functions) {
        only_in.all = region_named(REGION_FUNCTIONS, "");
        hooks_want(&only_in_tool, 1 << HOOK_CHOSEN_FUNCTION);
    }
    return ledger.settings.only_in_functions;
}

static unsigned mark_block(uint32_t block, unsigned traits) {
    (void)traits;
    return hooks_find(block, HOOK_CHOSEN_FUNCTION) != NULL ? BLOCK_WATCHED_ENTRY : 0;
}

static bool may_enter(const struct thread *thread, uint32_t block) {
    return (block_get(block)->flags & BLOCK_WATCHED_ENTRY) && thread->scratch->watched_entry != block;
}

static uint32_t name_of(uint32_t block) {
    uint32_t number = hooks_find(block, HOOK_CHOSEN_FUNCTION)->value;
    uint32_t *name = map_place(&only_in.names, number);
    if (*name == NONE) {
        struct text text;
        text_set(&text, "");
        *name = region_named(REGION_CHOSEN, text_add_number(&text, number));
    }
    return *name;
}

static void enter(struct thread *thread, uint32_t block) {
    uint32_t name = name_of(block);
    bool was_inside = counts_bank_flags(thread->bank->region) & BANK_IN_FUNCTION;
    if (scope_enter_function(thread, name, block)) {
        region_row(name)->entries++;
        region_row(only_in.all)->entries += !was_inside;
        uint64_t address = arch_return_address(&thread->cpu.registers);
        if (address != 0) {
            watch_address(address);
        }
    }
}

struct tool only_in_tool = {"only_in", start, .new_block = mark_block, .watch_applies = may_enter, .watch = enter};
