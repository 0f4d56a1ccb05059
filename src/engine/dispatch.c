#include "engine/dispatch.h"

#include "engine/block.h"
#include "engine/cache.h"
#include "engine/hooks.h"
#include "engine/linux/syscall.h"
#include "engine/path.h"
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
static _Noreturn void resume(struct thread *thread, const uint8_t *code) {
    thread->bank->resume = code;
    thread->bank->in_cache = code != NULL;
    engine_unlock();
    switch_resume(thread);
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

static _Noreturn void run(struct thread *thread, int32_t arrival) {
    thread->bank->in_cache = false;
    for (;; arrival = UNLINKED) {
        if (cache_needs_flush()) {
            cache_flush();
            continue;
        }
        uint32_t block = thread->signals.pending ? NONE : fetch(thread);
        if (block == NONE) {
            if (thread->signals.pending) {
                resume(thread, NULL);
            }
            continue;
        }
        unsigned flags = block_get(block)->flags;
        if (flags & BLOCK_HOOKED) {
            hooks_run(thread, block);
        }
        if (flags & BLOCK_EMULATED) {
            emulate(thread, block);
            continue;
        }
        if (cache_entry(block) == NULL) {
            translate_block(block);
        }
        if (arrival == EXIT_INDIRECT && !(flags & BLOCK_ENTERED_BY_ENGINE)) {
            cache_publish(block);
        } else if (arrival != UNLINKED && !(flags & BLOCK_ENTERED_BY_ENGINE)) {
            cache_link(arrival, block);
        }
        resume(thread, cache_entry(block));
    }
}

void dispatch(struct thread *thread) {
    thread->bank->in_cache = false;
    engine_lock();
    run(thread, UNLINKED);
}

static uint64_t link_target(const struct exit *exit) {
    uint32_t block = path_row(exit->path)->block;
    if (!exit->taken) {
        return block_row(block)->address + block_row(block)->size;
    }
    struct instruction last = block_last_instruction(block);
    return instruction_target(&last);
}

static _Noreturn void take_exit(struct thread *thread, uint32_t number) {
    const struct exit *exit = cache_exit(number);
    const uint8_t *site = cache.base + exit->site;
    uint32_t block = path_row(exit->path)->block;
    switch (exit->kind) {
    case EXIT_CARRY:
        thread->bank->counters[path_counter(exit->path)] += 256;
        /* fall through */
    case EXIT_HOT:
        if (!cache_needs_flush()) {
            trace_build(thread, block);
        }
        resume(thread, site);
    case EXIT_SIDE:
        if (cache_needs_flush()) {
            thread->bank->counters[path_counter(exit->path)]++;
            log_take_side_exit(thread, exit->path, site);
            thread->registers.pc = link_target(exit);
            run(thread, UNLINKED);
        }
        resume(thread, translate_side_exit(number));
    case EXIT_MISS:
        if (cache_needs_flush()) {
            recover(thread, (uintptr_t)site, true, &block);
            run(thread, UNLINKED);
        }
        resume(thread, translate_side_exit(number));
    case EXIT_WATCH:
        if (!regions_at_boundary(thread, block)) {
            resume(thread, site);
        }
        recover(thread, (uintptr_t)site, true, &block);
        regions_cross_boundary(thread, block);
        run(thread, UNLINKED);
    case EXIT_STALE:
        recover(thread, (uintptr_t)site, true, &block);
        block_retire(block);
        run(thread, UNLINKED);
    case EXIT_CALL:
        call_complete(thread);
        thread->registers.r[RCX] = thread->bank->spill[RCX];
        /* fall through */
    default:
        thread->registers.pc = link_target(exit);
        run(thread, (int32_t)number);
    }
}

void dispatch_exit(struct thread *thread) {
    int32_t exit = thread->bank->exit;
    if (exit == EXIT_SYSCALL) {
        thread->bank->in_cache = false;
        syscall_run(thread);
        dispatch(thread);
    }
    engine_lock();
    if (exit == EXIT_INDIRECT) {
        thread->registers.pc = thread->bank->target;
        regions_check_unwound(thread);
        run(thread, EXIT_INDIRECT);
    }
    take_exit(thread, exit);
}
