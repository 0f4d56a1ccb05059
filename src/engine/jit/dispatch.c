#include "engine/jit/dispatch.h"

#include "engine/core/fuel.h"
#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/jit/journal.h"
#include "engine/jit/link.h"
#include "engine/jit/policy.h"
#include "engine/jit/recover.h"
#include "engine/jit/translate.h"

/* The tool that has something to do before the thread runs the block, or NULL. */
static const struct tool *find_watcher(const struct thread *thread, uint32_t block) {
    EACH_TOOL(tool, watch_applies) {
        if (tool->watch_applies(thread, block)) {
            return tool;
        }
    }
    return NULL;
}

/* Code that the engine enters has no check of its own bytes. */
static uint32_t fetch(uint64_t address, struct fetch_failure *failure) {
    uint32_t block = block_fetch(address, failure);
    unsigned flags = block != NONE ? block_get(block)->flags : 0;
    if ((flags & BLOCK_ENTERED_BY_ENGINE) && (flags & BLOCK_VOLATILE) && !block_is_current(block)) {
        block_retire(block);
        block = block_fetch(address, failure);
    }
    return block;
}

static const uint8_t *enter(uint32_t block, int32_t arrival) {
    if (link_entry(block) == NULL) {
        translate_block(block);
        journal_note(JOURNAL_BLOCK, block_row(block)->address);
    }
    if (arrival == UNLINKED || (block_get(block)->flags & BLOCK_ENTERED_BY_ENGINE)) {
        return link_entry(block);
    }
    if (arrival == EXIT_INDIRECT) {
        link_publish(block);
        journal_note(JOURNAL_INDIRECT, block_row(block)->address);
    } else {
        const struct exit *exit = exit_get(arrival);
        link_exit(arrival, block);
        journal_note(exit->taken ? JOURNAL_TAKEN : JOURNAL_NOT_TAKEN, block_row(path_row(exit->path)->block)->address);
    }
    return link_entry(block);
}

static const uint8_t *begin_step(struct thread *thread, uint32_t block) {
    if (block_get(block)->code.step == 0) {
        translate_step(block);
    }
    const struct counts_block *row = block_row(block);
    for (unsigned i = 0; i < row->instructions; i++) {
        thread->fuel.stores += (block_shapes(row)[i] & SHAPE_STORE) != 0;
    }
    struct instruction last = block_last_instruction(block);
    thread->fuel.step = is_checkpoint(&last) ? IN_STEP_TO_CHECKPOINT : IN_STEP;
    return code_at(block_get(block)->code.step);
}

/* A step that a signal has cut short arrives unlinked. */
static void end_step(struct thread *thread, int32_t arrival) {
    if (thread->fuel.step == IN_STEP_TO_CHECKPOINT && arrival != UNLINKED && fuel_left(thread) <= 0) {
        thread->fuel.stop = STOP_EMPTY;
    }
    thread->fuel.step = NOT_IN_STEP;
}

struct next_code dispatch_find(struct thread *thread, int32_t arrival) {
    thread->scratch->in_cache = false;
    if (thread->fuel.step != NOT_IN_STEP) {
        end_step(thread, arrival);
        arrival = UNLINKED;
    }
    if (thread->fuel.stop != STOP_NONE) {
        return (struct next_code){FOUND_STOP};
    }
    if (fuel_has_end(thread) && !jit.policy.tests_fuel) {
        policy_test_fuel();
        arrival = UNLINKED;
    }
    for (;; arrival = UNLINKED) {
        if (code_cache_needs_flush()) {
            code_cache_flush();
            continue;
        }
        if (thread->cpu.signal_pending) {
            return (struct next_code){FOUND_SIGNAL};
        }
        struct fetch_failure failure;
        uint32_t block = fetch(thread->cpu.registers.pc, &failure);
        if (block == NONE) {
            return (struct next_code){FOUND_NOTHING, .failure = failure};
        }
        unsigned flags = block_get(block)->flags;
        bool is_watched_here = (flags & BLOCK_EMULATED) && (flags & BLOCK_ANY_WATCH); /* it has no code to do so */
        const struct tool *watcher = is_watched_here ? find_watcher(thread, block) : NULL;
        if (watcher != NULL) {
            watcher->watch(thread, block);
            continue;
        }
        if (flags & BLOCK_VISITED) {
            EACH_TOOL(tool, visit) {
                tool->visit(thread, block);
            }
        }
        if (flags & BLOCK_EMULATED) {
            return (struct next_code){FOUND_EMULATED, .block = block};
        }
        return (struct next_code){FOUND_CODE, fuel_is_low(thread) ? begin_step(thread, block) : enter(block, arrival)};
    }
}

static uint64_t exit_target(const struct exit *exit) {
    uint32_t block = path_row(exit->path)->block;
    if (!exit->taken) {
        return block_row(block)->address + block_row(block)->size;
    }
    struct instruction last = block_last_instruction(block);
    return instruction_target(&last);
}

/* Does what the code of an EXIT_SIDE would, when there is no room for that. */
static void take_side_exit(struct thread *thread, const struct exit *exit) {
    const struct fragment *fragment = NULL;
    recover_registers(thread->scratch, fragment_find_mark((uintptr_t)code_at(exit->site) - 1, &fragment));
    thread_counters(thread)[path_counter(exit->path)]++;
    thread->scratch->fuel += fuel_of_path(exit->path);
    log_add(thread, exit->path, block_row(path_row(exit->path)->block)->instructions, false);
    thread->cpu.registers.pc = exit_target(exit);
}

const uint8_t *dispatch_exit(struct thread *thread, uint32_t exit, int32_t *arrival) {
    const struct exit *row = exit_get(exit);
    const uint8_t *site = code_at(row->site);
    uint32_t block = path_row(row->path)->block;
    *arrival = UNLINKED;
    switch (row->kind) {
    case EXIT_HOT:
        if (!code_cache_needs_flush()) {
            trace_build(thread_counters(thread), block);
        }
        return site;
    case EXIT_HOT_SIDE:
        if (!code_cache_needs_flush()) {
            trace_build_side(thread_counters(thread), row->next, exit_target(exit_get(row->next)));
        }
        return site;
    case EXIT_TICK:
        policy_note_tick(block_get(block)->kind == FORM_RETURN);
        return site;
    case EXIT_SIDE:
    case EXIT_MISS:
        if (!code_cache_needs_flush()) {
            journal_note(JOURNAL_SIDE_EXIT, exit);
            return translate_side_exit(exit);
        }
        row->kind == EXIT_SIDE ? take_side_exit(thread, row) : (void)recover(thread, (uintptr_t)site, true, &block);
        return NULL;
    case EXIT_WATCH: {
        const struct tool *watcher = find_watcher(thread, block);
        if (watcher == NULL) {
            return site;
        }
        recover(thread, (uintptr_t)site, true, &block);
        watcher->watch(thread, block);
        return NULL;
    }
    case EXIT_STALE:
        recover(thread, (uintptr_t)site, true, &block);
        block_retire(block);
        return NULL;
    case EXIT_FUEL:
        recover(thread, (uintptr_t)site, true, &block);
        return NULL;
    case EXIT_CALL:
        recover_from_call(thread->scratch);
        /* fall through */
    default:
        thread->cpu.registers.pc = exit_target(row);
        *arrival = (int32_t)exit;
        return NULL;
    }
}
