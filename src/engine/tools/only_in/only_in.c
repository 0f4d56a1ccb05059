/* `--only-in`: enters a region at the start of each chosen function. The tool `stacks` sees when it is left.
 *
 * An inlined copy has no one start or end. So every block of its host is watched, with a key that stands for the copies
 * that the block lies in, and the thread comes here whenever that key changes. */
#include "engine/core/scope.h"
#include "engine/jit/hooks.h"
#include "engine/jit/watch.h"
#include "engine/record/region.h"
#include "engine/tools/only_in/stretches.h"

extern struct tool only_in_tool;

/* Plus a nest. No block has such a number. */
#define FIRST_KEY (UINT32_C(1) << 31)

static struct {
    uint32_t all;     /* the row for all chosen functions together */
    struct map names; /* by the value of a hook */
} only_in;

static bool start(void) {
    if (ledger.settings.only_in_functions) {
        only_in.all = region_named(REGION_FUNCTIONS, "");
        hooks_want(&only_in_tool, 1 << HOOK_CHOSEN_FUNCTION | 1 << HOOK_HOST | 1 << HOOK_STRETCH);
    }
    return ledger.settings.only_in_functions;
}

static bool take_hook(uint32_t mapping, const struct counts_hook *hook) {
    if (hook->kind == HOOK_STRETCH) {
        stretches_add(mapping, hook);
    }
    return true;
}

static unsigned mark_block(uint32_t block, unsigned traits) {
    (void)traits;
    bool is_start = hooks_find(block, HOOK_CHOSEN_FUNCTION) != NULL;
    uint32_t nest = stretches_find(block);
    if (nest == NONE) {
        return is_start ? BLOCK_WATCHED_ENTRY : 0;
    }
    watch_set_key(block, FIRST_KEY + nest);
    return BLOCK_WATCHED_ENTRY | (is_start || hooks_find(block, HOOK_HOST) != NULL ? BLOCK_VISITED : 0);
}

static uint32_t name_of(uint32_t number) {
    uint32_t *name = map_place(&only_in.names, number);
    if (*name == NONE) {
        struct text text;
        text_set(&text, "");
        *name = region_named(REGION_CHOSEN, text_add_number(&text, number));
    }
    return *name;
}

static bool is_inside(const struct thread *thread) {
    return counts_bank_flags(thread->bank->region) & BANK_IN_FUNCTION;
}

static void count_entry(uint32_t name, bool was_inside) {
    region_row(name)->entries++;
    region_row(only_in.all)->entries += !was_inside;
}

static void watch_return(const struct thread *thread) {
    uint64_t address = arch_return_address(&thread->cpu.registers);
    if (address != 0) {
        watch_address(address);
    }
}

static void enter_function(struct thread *thread, uint32_t block) {
    uint32_t name = name_of(hooks_find(block, HOOK_CHOSEN_FUNCTION)->value);
    bool was_inside = is_inside(thread);
    if (scope_enter_function(thread, name, block)) {
        count_entry(name, was_inside);
        watch_return(thread);
    }
}

/* ---- Inlined copies ---- */

static bool holds(uint32_t nest, uint32_t name) {
    while (nest != EMPTY_NEST && name_of(nest_at(nest)->number) != name) {
        nest = nest_at(nest)->outer;
    }
    return nest != EMPTY_NEST;
}

/* Whether one of the present host's open copies is not in the nest. */
static bool has_left_a_copy(const struct thread *thread, uint32_t nest) {
    for (const struct entry *copy = scope_function(thread->stack); copy != NULL && copy->block == NONE;
         copy = scope_function_around(copy)) {
        if (!holds(nest, copy->name)) {
            return true;
        }
    }
    return false;
}

static void enter_copies(struct thread *thread, uint32_t nest) {
    if (nest != EMPTY_NEST) {
        enter_copies(thread, nest_at(nest)->outer);
        uint32_t name = name_of(nest_at(nest)->number);
        bool was_inside = is_inside(thread);
        if (scope_enter_copy(thread, name)) {
            count_entry(name, was_inside);
        }
    }
}

static void visit(struct thread *thread, uint32_t block) {
    if (watch_key(block) >= FIRST_KEY && hooks_find(block, HOOK_CHOSEN_FUNCTION) != NULL) {
        enter_function(thread, block);
    }
    if (hooks_find(block, HOOK_HOST) != NULL) {
        scope_enter_host(thread, block);
        watch_return(thread);
    }
}

static bool has_moved(const struct thread *thread, uint32_t block) {
    return (block_get(block)->flags & BLOCK_WATCHED_ENTRY) && thread->scratch->watched_entry != watch_key(block);
}

static void follow(struct thread *thread, uint32_t block) {
    uint32_t key = watch_key(block);
    if (key < FIRST_KEY) {
        enter_function(thread, block);
    } else {
        while (has_left_a_copy(thread, key - FIRST_KEY)) {
            scope_leave_function(thread);
        }
        enter_copies(thread, key - FIRST_KEY);
    }
    thread->scratch->watched_entry = key;
}

struct tool only_in_tool = {"only_in",
                            start,
                            .take_hook = take_hook,
                            .new_block = mark_block,
                            .visit = visit,
                            .watch_applies = has_moved,
                            .watch = follow,
                            .keeps_code_numbers = true};
