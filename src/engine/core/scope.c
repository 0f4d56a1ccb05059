#include "engine/core/scope.h"

#include "engine/arch/emit.h"
#include "engine/core/log.h"
#include "engine/core/other_threads.h"
#include "engine/core/state.h"
#include "engine/record/region.h"

/* ---- Entries ---- */

static struct entry *entry_at(uint32_t entry) {
    return entry != NONE ? ARRAY_AT(&core.entries, struct entry, entry) : NULL;
}

static void set_holder(struct entry *entry, uint32_t holder) {
    if (!entry->is_repeat && entry->name != NONE) {
        other_threads_change_holder(entry->name, entry->holder, holder);
        entry->holder = holder;
    }
}

static void set_holders(const struct stack *stack, uint32_t holder) {
    for (struct entry *entry = entry_at(stack->innermost); entry != NULL; entry = entry_at(entry->outer)) {
        set_holder(entry, holder);
    }
}

static void push(struct thread *thread, struct entry entry) {
    if (core.free_entries.count == 0) {
        *ARRAY_PUSH(&core.free_entries, uint32_t) = core.entries.count;
        ARRAY_PUSH(&core.entries, struct entry);
    }
    struct stack *stack = thread->stack;
    entry.outer = stack->innermost;
    entry.around = entry.row = entry.hidden = NONE;
    if (entry.name == NONE && entry.outer != NONE && entry_at(entry.outer)->name == NONE) {
        entry.hidden = entry.outer;
        entry.outer = entry_at(entry.hidden)->outer;
    }
    stack->innermost = *ARRAY_AT(&core.free_entries, uint32_t, --core.free_entries.count);
    stack->markers += entry.frame == NO_FRAME;
    *entry_at(stack->innermost) = entry;
    set_holder(entry_at(stack->innermost), holder_of(thread));
    if (entry.name != NONE) {
        other_threads_add_peer(thread, entry.name);
    }
}

static void drop(struct stack *stack, uint32_t *link) {
    struct entry *entry = entry_at(*link);
    set_holder(entry, HOLDER_NOBODY);
    stack->markers -= entry->frame == NO_FRAME;
    *ARRAY_PUSH(&core.free_entries, uint32_t) = *link;
    *link = entry->outer;
    if (entry->hidden != NONE) {
        entry_at(*link = entry->hidden)->outer = entry->outer;
    }
}

/* Markers and functions need not nest within each other. */
static uint32_t *find_innermost(struct stack *stack, bool marker) {
    uint32_t *link = &stack->innermost;
    while (*link != NONE && (entry_at(*link)->frame == NO_FRAME) != marker) {
        link = &entry_at(*link)->outer;
    }
    return link;
}

const struct entry *scope_function(const struct stack *stack) {
    return entry_at(*find_innermost((struct stack *)stack, false));
}

const struct entry *scope_function_around(const struct entry *entry) {
    return scope_function(&(struct stack){.innermost = entry->outer});
}

/* ---- From entries to a bank ---- */

/* A region that is open already stays the one it is, so that recursion needs no more rows. */
static uint32_t row_of(struct entry *entry, uint32_t ground) {
    if (entry == NULL) {
        return ground;
    }
    uint32_t around = row_of(entry_at(entry->outer), ground);
    if (entry->row == NONE || entry->around != around) {
        entry->around = around;
        bool adds_nothing = entry->name == NONE || region_lies_in(around, entry->name);
        entry->row = adds_nothing ? around : region_within(around, entry->name);
    }
    return entry->row;
}

uint32_t scope_bank_region(uint32_t row) {
    return counts_bank_region(row, row != NONE && region_state(row)->is_in_function ? BANK_IN_FUNCTION : 0);
}

/* A frame of the home stack is watched from a fiber too, in case the way back goes unnoticed. */
void scope_watch(struct thread *thread) {
    const struct entry *function = scope_function(thread->stack);
    thread->scratch->watched_entry = function != NULL ? function->block : NONE;
    function = function != NULL ? function : scope_function(&thread->home);
    thread->scratch->watched_frame = function != NULL ? function->frame : NO_FRAME;
}

static void take_effect(struct thread *thread) {
    const struct stack *stack = thread->stack;
    uint32_t row = row_of(entry_at(thread->home.innermost), thread->home.ground);
    if (stack != &thread->home) {
        row = row_of(entry_at(stack->innermost), stack->ground != NONE ? stack->ground : row);
    }
    unsigned flags =
        counts_bank_flags(scope_bank_region(row)) | (counts_bank_flags(thread->bank->region) & BANK_TOGGLED);
    flags |= thread->is_timed ? BANK_IN_FUNCTION : 0;
    if (counts_bank_region(row, flags) != thread->bank->region) {
        thread_switch_bank(thread, counts_bank_region(row, flags));
    }
    scope_watch(thread);
}

/* ---- Entering and leaving ---- */

void scope_set_timed(struct thread *thread, bool is_timed) {
    if (thread->is_timed != is_timed) {
        thread->is_timed = is_timed;
        take_effect(thread);
    }
}

void scope_enter_marker(struct thread *thread, uint32_t name) {
    bool is_repeat = region_lies_in(counts_bank_marker(thread->bank->region), name);
    if (!is_repeat) {
        other_threads_catch_up(thread, name, false);
    }
    push(thread, (struct entry){.name = name, .is_repeat = is_repeat, .frame = NO_FRAME});
    take_effect(thread);
}

static bool is_dismissed(const struct thread *thread, uint32_t name) {
    return thread->live && thread->is_worker && region_lies_in(thread->home.ground, name) &&
           !region_lies_in(core.first_ground, name) && region_state(name)->holders == 0;
}

static void dismiss_workers(const struct thread *thread, uint32_t name) {
    for (struct thread *other = core.threads; other != NULL; other = other->next) {
        if (is_dismissed(other, name)) {
            log_drain_process(thread, false);
        }
        if (is_dismissed(other, name)) { /* still */
            while (region_lies_in(other->home.ground, name)) {
                other->home.ground = region_row(other->home.ground)->parent;
            }
            bank_hand_over(other->ground_bank, scope_bank_region(other->home.ground));
        }
    }
}

static void leave(struct thread *thread, struct stack *stack, bool marker) {
    uint32_t name = entry_at(*find_innermost(stack, marker))->name;
    other_threads_catch_up(thread, name, false);
    uint32_t *link = find_innermost(stack, marker);
    if (*link != NONE) {
        drop(stack, link);
    }
    take_effect(thread);
    dismiss_workers(thread, name);
}

/* A program may begin a region on one stack and end it on the next. */
bool scope_leave_marker(struct thread *thread) {
    struct stack *stacks[] = {thread->stack, &thread->home,
                              thread->left_stack != NULL ? thread->left_stack : &thread->home};
    for (size_t i = 0; i < COUNT_OF(stacks); i++) {
        if (stacks[i]->markers != 0 && (stacks[i]->runner == thread || stacks[i]->runner == NULL)) {
            leave(thread, stacks[i], true);
            return true;
        }
    }
    return false;
}

static bool enter_frame(struct thread *thread, uint32_t name, uint32_t block, uint64_t frame) {
    bool recurs = region_lies_in(thread->stack->ground, name) || region_lies_in(thread->home.ground, name);
    for (const struct entry *entry = entry_at(thread->stack->innermost); entry != NULL;
         entry = entry_at(entry->outer)) {
        recurs |= entry->name == name;
    }
    if (recurs) {
        return false;
    }
    other_threads_catch_up(thread, name, false);
    push(thread, (struct entry){.name = name,
                                .is_repeat = region_lies_in(counts_bank_marker(thread->bank->region), name),
                                .block = block,
                                .frame = frame});
    take_effect(thread);
    return true;
}

bool scope_enter_function(struct thread *thread, uint32_t name, uint32_t block) {
    return enter_frame(thread, name, block, stack_pointer(&thread->cpu.registers));
}

/* A loop may lead back to the first block, and a tail call to another host's. */
void scope_enter_host(struct thread *thread, uint32_t block) {
    uint64_t frame = stack_pointer(&thread->cpu.registers);
    struct entry *last = entry_at(*find_innermost(thread->stack, false));
    struct entry *host = last;
    while (host != NULL && host->name != NONE) {
        host = entry_at(host->outer);
    }
    if (host != NULL && host->frame == frame && (host->block == block || host == last)) {
        host->block = block;
    } else {
        push(thread, (struct entry){.name = NONE, .block = block, .frame = frame});
        scope_watch(thread);
    }
}

bool scope_enter_copy(struct thread *thread, uint32_t name) {
    const struct entry *host = scope_function(thread->stack);
    return enter_frame(thread, name, NONE, host != NULL ? host->frame : stack_pointer(&thread->cpu.registers));
}

void scope_leave_function(struct thread *thread) {
    uint32_t *link = find_innermost(thread->stack, false);
    if (entry_at(*link)->name != NONE) {
        leave(thread, thread->stack, false);
    } else {
        drop(thread->stack, link);
        scope_watch(thread);
    }
}

/* ---- Stacks ---- */

static void suspend(struct thread *thread) {
    struct stack *stack = thread->stack;
    if (stack != &thread->home) {
        set_holders(stack, stack->goroutine != 0 ? HOLDER_PARKED : HOLDER_NOBODY);
        stack->runner = NULL;
        thread->left_stack = stack;
        thread->stack = &thread->home;
    }
}

static bool takes_entries_along(const struct thread *thread, const struct stack *stack) {
    return stack != &thread->home && stack->innermost != NONE;
}

/* A scheduler may hand a stack on before the thread that ran it is seen to have left. */
void scope_switch(struct thread *thread, struct stack *to) {
    if (takes_entries_along(thread, thread->stack) || takes_entries_along(thread, to)) {
        other_threads_catch_up(thread, NONE, true);
    }
    suspend(thread);
    if (to != &thread->home) {
        if (to->runner != NULL) {
            suspend(to->runner);
        }
        to->runner = thread;
        thread->stack = to;
        set_holders(to, holder_of(thread));
    }
    take_effect(thread);
}

void scope_reassign(struct thread *thread, uint32_t mark, struct stack *stack) {
    struct stack *home = &thread->home;
    uint32_t *link = &stack->innermost;
    while (home->innermost != NONE && home->innermost != mark) {
        struct entry *entry = entry_at(*link = home->innermost);
        home->innermost = entry->outer;
        home->markers -= entry->frame == NO_FRAME;
        stack->markers += entry->frame == NO_FRAME;
        link = &entry->outer;
    }
    *link = NONE;
    stack->runner = thread;
    thread->stack = stack;
}

static void drop_all(struct stack *stack) {
    while (stack->innermost != NONE) {
        drop(stack, &stack->innermost);
    }
}

void scope_reset(struct thread *thread, struct stack *stack, uint32_t ground) {
    if (stack->innermost != NONE) {
        other_threads_catch_up(thread, NONE, true);
    }
    drop_all(stack);
    bool moves_ground = stack == &thread->home && stack->ground != ground;
    stack->ground = ground;
    if (moves_ground) {
        thread_move_ground(thread);
    }
    if (stack == thread->stack) {
        take_effect(thread);
    }
}

void scope_shift(struct stack *stack, uint64_t distance) {
    for (struct entry *entry = entry_at(stack->innermost); entry != NULL; entry = entry_at(entry->outer)) {
        for (struct entry *each = entry; each != NULL; each = entry_at(each->hidden)) {
            each->frame += each->frame >= stack->bottom && each->frame < stack->top ? distance : 0;
        }
    }
    if (stack->runner != NULL) {
        scope_watch(stack->runner);
    }
}

/* ---- Threads ---- */

void scope_inherit(struct thread *child, const struct thread *parent) {
    if (parent == NULL) {
        core.first_ground = regions_read_list(ledger.header->launch.regions);
    }
    child->home = EMPTY_STACK;
    child->home.ground = parent != NULL ? counts_bank_marker(parent->bank->region) : core.first_ground;
    child->home.runner = child;
    child->is_worker = parent != NULL && parent->starts_worker && child->home.ground != NONE;
    child->stack = &child->home;
}

void scope_finish(struct thread *thread) {
    if (core.open_regions.count != 0) {
        other_threads_catch_up(thread, NONE, true);
    }
    suspend(thread);
    drop_all(&thread->home);
}

void scope_forked(struct thread *thread) {
    map_clear(&core.peers);
    thread->is_worker = false;
    for (uint32_t i = 0; i < core.entries.count; i++) {
        if (entry_at(i)->holder != holder_of(thread)) {
            set_holder(entry_at(i), HOLDER_NOBODY);
        }
    }
    for (struct thread *other = core.threads; other != NULL; other = other->next) {
        if (other != thread && other->live && other->stack != &other->home) {
            other->stack->runner = NULL;
        }
    }
}
