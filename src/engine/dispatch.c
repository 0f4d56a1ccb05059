#include "engine/dispatch.h"

#include "engine/block.h"
#include "engine/hooks.h"
#include "engine/link.h"
#include "engine/linux/syscall.h"
#include "engine/path.h"
#include "engine/regime.h"
#include "engine/util/lock.h"
#include "engine/x86_64/call.h"
#include "engine/x86_64/emulate.h"
#include "engine/x86_64/log.h"
#include "engine/x86_64/recover.h"
#include "engine/x86_64/switch.h"
#include "engine/x86_64/translate.h"

/* How control came, besides an exit's number or EXIT_INDIRECT: in no way that could be made faster. */
enum { UNLINKED = 0 };

/* With NULL for `code`, a pending signal is delivered at the program's `pc`. */
static void resume(struct thread *thread, const uint8_t *code) {
    thread->bank->resume = code;
    thread->bank->in_cache = code != NULL;
    engine_unlock();
}

/* The block at the program's `pc`, or NONE if a signal is now pending. */
static uint32_t fetch(struct thread *thread) {
    struct fetch_failure failure;
    uint32_t block = block_fetch(thread->registers.pc, &failure);
    if (block != NONE && (block_get(block)->flags & BLOCK_ENTERED_BY_ENGINE) &&
        (block_get(block)->flags & BLOCK_VOLATILE) && !block_is_current(block)) {
        block_retire(block);
        block = block_fetch(thread->registers.pc, &failure);
    }
    if (block == NONE && failure.unknown) {
        signals_probe(thread, translate_probe(thread->registers.pc));
    } else if (block == NONE) {
        signals_raise_fetch_fault(thread, failure.address);
    }
    return block;
}

/* Returns the code to resume at. */
static const uint8_t *run(struct thread *thread, int32_t arrival) {
    thread->bank->in_cache = false;
    for (;; arrival = UNLINKED) {
        if (cache_needs_flush()) {
            cache_flush();
            continue;
        }
        uint32_t block = thread->signals.pending ? NONE : fetch(thread);
        if (block == NONE) {
            if (thread->signals.pending) {
                return NULL;
            }
            continue;
        }
        unsigned flags = block_get(block)->flags;
        if ((flags & BLOCK_EMULATED) && (flags & (BLOCK_CHOSEN | BLOCK_AFTER_CHOSEN)) &&
            regions_at_boundary(thread, block)) { /* it has no translation to test for that */
            regions_cross_boundary(thread, block);
            continue;
        }
        if (flags & BLOCK_HOOKED) {
            hooks_run(thread, block);
        }
        if (flags & BLOCK_EMULATED) {
            emulate(thread, block);
            continue;
        }
        if (link_entry(block) == NULL) {
            translate_block(block);
        }
        if (arrival == EXIT_INDIRECT && !(flags & BLOCK_ENTERED_BY_ENGINE)) {
            link_publish(block);
        } else if (arrival != UNLINKED && !(flags & BLOCK_ENTERED_BY_ENGINE)) {
            link_exit(arrival, block);
        }
        return link_entry(block);
    }
}

static void go_to_pc(struct thread *thread) {
    thread->bank->in_cache = false;
    engine_lock();
    resume(thread, run(thread, UNLINKED));
}

void dispatch(struct thread *thread) {
    go_to_pc(thread);
    switch_resume(thread);
}

static uint64_t link_target(const struct exit *exit) {
    uint32_t block = path_row(exit->path)->block;
    if (!exit->taken) {
        return block_row(block)->address + block_row(block)->size;
    }
    struct instruction last = block_last_instruction(block);
    return instruction_target(&last);
}

static const uint8_t *take_exit(struct thread *thread, uint32_t number) {
    const struct exit *exit = cache_exit(number);
    const uint8_t *site = cache.base + exit->site;
    uint32_t block = path_row(exit->path)->block;
    switch (exit->kind) {
    case EXIT_CARRY:
    case EXIT_HOT:
        if (!cache_needs_flush()) {
            trace_build(thread, block);
        }
        return site;
    case EXIT_TICK:
        regime_note_tick();
        return site;
    case EXIT_SIDE:
        if (cache_needs_flush()) {
            thread->bank->counters[path_counter(exit->path)]++;
            log_take_side_exit(thread, exit->path, site);
            thread->registers.pc = link_target(exit);
            return run(thread, UNLINKED);
        }
        return translate_side_exit(number);
    case EXIT_MISS:
        if (cache_needs_flush()) {
            recover(thread, (uintptr_t)site, true, &block);
            return run(thread, UNLINKED);
        }
        return translate_side_exit(number);
    case EXIT_WATCH:
        if (!regions_at_boundary(thread, block)) {
            return site;
        }
        recover(thread, (uintptr_t)site, true, &block);
        regions_cross_boundary(thread, block);
        return run(thread, UNLINKED);
    case EXIT_STALE:
        recover(thread, (uintptr_t)site, true, &block);
        block_retire(block);
        return run(thread, UNLINKED);
    case EXIT_CALL:
        call_complete(thread);
        thread->registers.r[RCX] = thread->bank->spill[RCX];
        /* fall through */
    default:
        thread->registers.pc = link_target(exit);
        return run(thread, (int32_t)number);
    }
}

/* Does not wait for the lock, which a thread that is ending the process never gives up. */
static void carry(struct bank *bank, const struct exit *exit) {
    if (exit->kind == EXIT_CARRY || exit->kind == EXIT_TICK) {
        bank->counters[path_counter(exit->path)] += exit->kind == EXIT_CARRY ? 1 << 8 : 1 << 16;
    }
}

void dispatch_exit(struct thread *thread) {
    int32_t exit = thread->bank->exit;
    if (exit == EXIT_SYSCALL) {
        thread->bank->in_cache = false;
        syscall_run(thread);
        go_to_pc(thread);
        return;
    }
    if (exit == EXIT_INDIRECT) {
        engine_lock();
        thread->registers.pc = thread->bank->target;
        regions_check_unwound(thread);
        resume(thread, run(thread, EXIT_INDIRECT));
        return;
    }
    exit += thread->bank->exit_in_group;
    carry(thread->bank, cache_exit(exit));
    engine_lock();
    resume(thread, take_exit(thread, exit));
}
