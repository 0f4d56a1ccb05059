/* Follows the stack pointer: out of chosen functions, and from one stack to another. It does nothing until regions or
 * call graphs need that.
 *
 * A thread leaves a function when the stack pointer rises above where it was on entry. That needs testing in few
 * places: at addresses that such a function was to return to, after a sigreturn, and after a leap. A leap is a block
 * that loads the stack pointer, as longjmp, unwinders and the switches of fibers do. */
#include "engine/tools/stacks/stacks.h"

#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/jit/hooks.h"
#include "engine/jit/watch.h"
#include "engine/linux/maps.h"

extern struct tool stacks_tool;

static struct {
    bool is_on;
    struct array all;
    struct map go_mappings;
} stacks;

uint32_t stacks_add(void) {
    *ARRAY_PUSH(&stacks.all, struct stack) = EMPTY_STACK;
    return stacks.all.count - 1;
}

uint32_t stacks_number(const struct stack *stack) {
    return stack - stacks_at(0);
}

struct stack *stacks_at(uint32_t number) {
    return number != NONE ? ARRAY_AT(&stacks.all, struct stack, number) : NULL;
}

struct leaper *leaper_of(const struct thread *thread) {
    return tool_state(&stacks_tool, thread);
}

void stacks_carry(struct thread *thread, struct stack *stack, uint64_t sp, uint64_t distance) {
    struct thread *last = stack->last_runner;
    stack->last_runner = thread;
    if (!log_is_on() || last == NULL || (last == thread && distance == 0) || sp > stack->top) {
        return;
    }
    if (stack->runner != NULL) {
        stack->runner == thread ? log_drain(thread) : log_drain_process(thread, false);
    }
    EACH_TOOL(tool, carry) {
        tool->carry(thread, last, (struct range){sp - arch.call_pushes, stack->top}, distance);
    }
}

/* ---- Leaving functions ---- */

/* On a stack that it went to unnoticed, such as a signal handler's, the thread is still inside. But nothing comes back
 * to a frame on the signal stack once the thread is off it. */
static bool has_left(const struct thread *thread, uint64_t sp) {
    const struct entry *function = scope_function(thread->stack);
    if (function == NULL) {
        return false;
    }
    const stack_t *signal_stack = &linux_thread(thread)->signals.stack;
    bool entered_in_handler = signals_on_stack(signal_stack, function->frame);
    if (entered_in_handler != signals_on_stack(signal_stack, sp)) {
        return entered_in_handler;
    }
    bool is_on_stack = stack_is_known_to_hold(thread->stack, function->frame);
    return sp > function->frame && is_on_stack == stack_is_known_to_hold(thread->stack, sp) &&
           (is_on_stack || maps_find(sp) == maps_find(function->frame));
}

void stacks_unwind(struct thread *thread, uint64_t sp) {
    while (has_left(thread, sp)) {
        scope_leave_function(thread);
    }
}

/* Where calls push nothing, a goroutine that has recovered from a panic shows it only by having no return address. */
static uint64_t frame_level(const struct thread *thread, bool has_leapt) {
    const struct registers *registers = &thread->cpu.registers;
    bool has_recovered = arch.call_pushes == 0 && thread->stack->goroutine != 0 && arch_return_address(registers) == 0;
    return arch_frame_level(registers, has_leapt || has_recovered);
}

static bool is_behind(const struct thread *thread, uint32_t block) {
    const struct leaper *leaper = leaper_of(thread);
    uint64_t sp = stack_pointer(&thread->cpu.registers);
    if (leaper->from != 0) {
        return block_row(block)->address != leaper->address;
    }
    return has_left(thread, frame_level(thread, false)) || fibers_locate((struct thread *)thread, sp) != thread->stack;
}

static bool ends_anywhere(uint32_t block) {
    return block_row(block)->ending == ENDING_INDIRECT_JUMP || block_row(block)->ending == ENDING_RETURN;
}

static void catch_up(struct thread *thread) {
    struct leaper *leaper = leaper_of(thread);
    uint64_t sp = stack_pointer(&thread->cpu.registers);
    uint64_t from = leaper->from;
    if (from != 0) {
        leaper->from = 0;
        scope_watch(thread);
        fibers_leap(thread, from, sp);
    }
    if (fibers_locate(thread, sp) != thread->stack) {
        scope_switch(thread, &thread->home);
    }
    stacks_unwind(thread, frame_level(thread, from != 0 && leaper->ends_anywhere));
}

static void watch(struct thread *thread, uint32_t block) {
    (void)block;
    catch_up(thread);
}

/* ---- Leaps ---- */

/* The shapes of those of its instructions that load the stack pointer, combined; 0 if there are none. */
static unsigned loading_shapes(uint32_t block) {
    struct instruction instructions[MAX_BLOCK_INSTRUCTIONS];
    unsigned shapes = 0;
    for (unsigned i = block_decode(block, instructions); i-- > 0;) {
        shapes |= instructions[i].form.traits & TRAIT_LOADS_SP ? instructions[i].form.shape : 0;
    }
    return shapes;
}

/* A copy from another register that control runs on from is an alloca's: it is frequent, and stays on its stack. */
static bool may_change_stacks(uint32_t block) {
    unsigned shapes = loading_shapes(block);
    return shapes != 0 && block_row(block)->ending != ENDING_INDIRECT_CALL &&
           (ends_anywhere(block) || (shapes & SHAPE_LOAD));
}

static void watch_successors(uint32_t block) {
    struct instruction last = block_last_instruction(block);
    if (block_row(block)->ending >= ENDING_JUMP && block_row(block)->ending <= ENDING_CALL) {
        watch_address(instruction_target(&last));
    }
    watch_address(instruction_end(&last));
}

/* Go's runtime says itself where it is going. */
static bool is_go(uint32_t block) {
    return map_get(&stacks.go_mappings, block_row(block)->mapping) != NONE;
}

static unsigned mark_block(uint32_t block, unsigned traits) {
    if (!stacks.is_on) {
        return 0;
    }
    unsigned requests = 0;
    if ((traits & TRAIT_LOADS_SP) && !is_go(block)) {
        requests = (may_change_stacks(block) ? BLOCK_VISITED : 0) | (ends_anywhere(block) ? BLOCK_UNWINDS : 0);
        if (!ends_anywhere(block) && (requests != 0 || ledger.settings.only_in_functions)) {
            watch_successors(block);
            requests |= BLOCK_UNSAVED;
        }
    }
    requests |= hooks_find(block, HOOK_STACK) != NULL ? BLOCK_VISITED : 0;
    return requests | (watch_is_at(block_row(block)->address) ? BLOCK_WATCHED : 0);
}

/* With a watched frame of 0, the thread comes back at the first place where it could. */
static void await_landing(struct thread *thread, uint64_t from) {
    leaper_of(thread)->from = from;
    thread->scratch->watched_frame = 0;
}

/* These start their workers when they first have work, and keep them for whatever comes later. */
static bool is_in_pool_library(uint64_t address) {
    static const char *const names[] = {"libgomp", "libomp", "libiomp", "libtbb", "libopenblas", "libscipy_openblas"};
    struct code_area area;
    bool is_file = maps_find_code(address, &area) && mapping_row(area.mapping)->kind == MAPPING_FILE;
    for (size_t i = 0; is_file && i < COUNT_OF(names); i++) {
        if (starts_with(last_component(ledger_text(mapping_row(area.mapping)->path)), names[i])) {
            return true;
        }
    }
    return false;
}

static void visit(struct thread *thread, uint32_t block) {
    if (!stacks.is_on) {
        return;
    }
    catch_up(thread);
    const struct counts_hook *hook = hooks_find(block, HOOK_STACK);
    if (hook != NULL && hook->value == STACK_MAKE_THREAD) {
        thread->starts_worker = is_in_pool_library(arch_return_address(&thread->cpu.registers));
    } else if (hook != NULL) {
        hook->value == STACK_MAKE_CONTEXT ? fibers_make(thread) : go_visit(thread, hook->value);
    } else if ((block_get(block)->flags & BLOCK_UNWINDS) || may_change_stacks(block)) {
        leaper_of(thread)->address = block_row(block)->address;
        leaper_of(thread)->ends_anywhere = ends_anywhere(block);
        await_landing(thread, stack_pointer(&thread->cpu.registers));
    }
}

/* ---- Starting ---- */

static bool take_hook(uint32_t mapping, const struct counts_hook *hook) {
    if (hook->value == STACK_GO_RESUME) {
        *map_place(&stacks.go_mappings, mapping) = true;
    }
    return true;
}

static bool start(void) {
    stacks.is_on = ledger.settings.only_in_functions || ledger.settings.max_contexts != 0;
    if (stacks.is_on) {
        hooks_want(&stacks_tool, 1 << HOOK_STACK);
    }
    return true;
}

/* Nothing says beforehand that a program has markers. */
static void start_late(void) {
    stacks.is_on = true;
    hooks_want(&stacks_tool, 1 << HOOK_STACK);
    for (uint32_t block = 0; block < jit.blocks.count; block++) {
        if (!(block_get(block)->flags & BLOCK_RETIRED) && may_change_stacks(block) && !is_go(block)) {
            block_retire(block);
        }
    }
}

static void before_marker(struct thread *thread) {
    if (!stacks.is_on) {
        start_late();
    }
    catch_up(thread);
    stacks.go_mappings.count != 0 ? go_arrive(thread) : fibers_arrive(thread, stack_pointer(&thread->cpu.registers));
}

static void inherit(struct thread *child, const struct thread *parent) {
    (void)child;
    if (parent != NULL) {
        ((struct thread *)parent)->starts_worker = false;
    }
}

static void notice(struct thread *thread, enum happening happening) {
    struct leaper *leaper = leaper_of(thread);
    if (happening == THREAD_STARTED) {
        *leaper = (struct leaper){0};
        thread->home.top = stack_pointer(&thread->cpu.registers);
    } else if (happening == MARKER_MET) {
        before_marker(thread);
    } else if (happening == HANDLER_ENTERED && leaper->from != 0) {
        leaper->interrupted = leaper->from;
        leaper->from = 0;
        scope_watch(thread);
    } else if (happening == HANDLER_RETURNED && leaper->interrupted != 0) {
        await_landing(thread, leaper->interrupted);
        leaper->interrupted = 0;
    }
}

struct tool stacks_tool = {"stacks",
                           start,
                           sizeof(struct leaper),
                           .inherit = inherit,
                           .notice = notice,
                           .take_hook = take_hook,
                           .new_block = mark_block,
                           .visit = visit,
                           .watch_applies = is_behind,
                           .watch = watch,
                           .jumped = catch_up};
