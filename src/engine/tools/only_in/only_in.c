/* `--only-in`: a thread counts in banks with BANK_IN_FUNCTION while it is in a chosen function.
 *
 * It leaves one when the stack pointer rises above where it was on entry. That needs testing in few places: at
 * addresses that such a function was to return to, after a block that has loaded the stack pointer, as longjmp and
 * unwinders do, and after a sigreturn. */
#include "engine/arch/emit.h"
#include "engine/jit/block.h"
#include "engine/jit/hooks.h"
#include "engine/linux/maps.h"
#include "engine/record/region.h"

extern struct tool only_in_tool;

static struct {
    uint32_t region;
    struct map watched_addresses;
} only_in;

static bool start(void) {
    if (ledger.settings.only_in_functions) {
        only_in.region = region_named(REGION_FUNCTIONS, NONE, "");
        hooks_want(&only_in_tool, 1 << HOOK_CHOSEN_FUNCTION);
    }
    return ledger.settings.only_in_functions;
}

static void watch_address(uint64_t address) {
    if (map_get(&only_in.watched_addresses, address) == NONE) {
        *map_place(&only_in.watched_addresses, address) = true;
        if (block_find(address) != NONE) {
            block_retire(block_find(address));
        }
    }
}

/* Returns what a block needs if it cannot be known where it leads. */
static unsigned watch_successors(uint32_t block) {
    struct instruction last = block_last_instruction(block);
    enum counts_ending ending = block_row(block)->ending;
    if (ending == ENDING_INDIRECT_JUMP || ending == ENDING_RETURN) {
        return BLOCK_UNWINDS;
    }
    if (ending == ENDING_JUMP || ending == ENDING_CONDITIONAL) {
        watch_address(instruction_target(&last));
    }
    watch_address(instruction_end(&last));
    return 0;
}

static unsigned mark_block(uint32_t block, unsigned traits) {
    unsigned requests = traits & TRAIT_LOADS_SP ? watch_successors(block) : 0;
    requests |= map_get(&only_in.watched_addresses, block_row(block)->address) != NONE ? BLOCK_WATCHED : 0;
    return requests | (hooks_find(block, HOOK_CHOSEN_FUNCTION) != NULL ? BLOCK_WATCHED_ENTRY : 0);
}

/* On another stack, such as a signal handler's or a coroutine's, the thread is still inside. But nothing comes back to
 * a frame on the signal stack once the thread is off it. */
static bool has_left(const struct thread *thread) {
    const stack_t *signal_stack = &linux_thread(thread)->signals.stack;
    uint64_t frame = thread->scratch->watched_frame;
    uint64_t sp = stack_pointer(&thread->cpu.registers);
    bool entered_in_handler = signals_on_stack(signal_stack, frame);
    if (entered_in_handler != signals_on_stack(signal_stack, sp)) {
        return entered_in_handler;
    }
    return sp > frame && maps_find(sp) == maps_find(frame);
}

static bool enters(const struct thread *thread, uint32_t block) {
    return (block_get(block)->flags & BLOCK_WATCHED_ENTRY) && thread->scratch->watched_frame == NO_FRAME;
}

static bool is_at_boundary(const struct thread *thread, uint32_t block) {
    return enters(thread, block) || has_left(thread);
}

static void leave_if_unwound(struct thread *thread) {
    if (has_left(thread)) {
        thread->scratch->watched_frame = NO_FRAME;
        thread_toggle_flag(thread, BANK_IN_FUNCTION);
    }
}

static void cross_boundary(struct thread *thread, uint32_t block) {
    leave_if_unwound(thread);
    if (!enters(thread, block)) {
        return;
    }
    thread->scratch->watched_frame = stack_pointer(&thread->cpu.registers);
    thread_toggle_flag(thread, BANK_IN_FUNCTION);
    region_row(only_in.region)->entries++;
    uint64_t address = arch_return_address(&thread->cpu.registers);
    if (address != 0) {
        watch_address(address);
    }
}

struct tool only_in_tool = {"only_in",
                            start,
                            .new_block = mark_block,
                            .watch_applies = is_at_boundary,
                            .watch = cross_boundary,
                            .jumped = leave_if_unwound};
