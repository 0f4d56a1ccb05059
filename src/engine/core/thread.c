#include "engine/core/thread.h"

#include "engine/arch/emit.h"
#include "engine/core/log.h"
#include "engine/core/scope.h"
#include "engine/core/state.h"
#include "engine/record/region.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <string.h>
#include <sys/prctl.h>

static uint32_t take_bank(struct thread *thread, uint32_t region, bool counted, const struct scratch *model) {
    uint32_t number = bank_take(region, counted, model);
    struct bank *bank = bank_at(number);
    bank->scratch->cpu = &thread->cpu;
    bank->next = thread->banks;
    if (thread->row != NONE) {
        bank_record_owner(bank, thread->row);
    }
    return thread->banks = number;
}

/* The map may have a bank that an earlier thread had in this struct. */
static struct bank *bank_for(struct thread *thread, uint32_t region, bool counted, const struct scratch *model) {
    if (thread->spare != NULL && thread->spare->region == region) {
        return thread->spare;
    }
    if (thread->ground_bank != NULL && thread->ground_bank->region == region) {
        return thread->ground_bank;
    }
    uint64_t key = (uint64_t)thread->number << 32 | region;
    uint32_t number = map_get(&core.banks_of_threads, key);
    if (number != NONE && bank_at(number)->scratch->cpu == &thread->cpu) {
        return bank_at(number);
    }
    if (bank_is_earned(region)) {
        return bank_at(*map_place(&core.banks_of_threads, key) = take_bank(thread, region, counted, model));
    }
    if (thread->spare == NULL) {
        thread->spare = bank_at(take_bank(thread, BANK_SPARE, counted, model));
    }
    bank_deposit(thread->spare, region);
    return thread->spare;
}

/* If that is the spare, the thread gets another when it needs one. */
static void take_ground_bank(struct thread *thread, bool counted, const struct scratch *model) {
    uint32_t region = scope_bank_region(thread->home.ground);
    if (thread->is_worker) { /* only a spare can change its region */
        thread->spare = bank_at(take_bank(thread, BANK_SPARE, counted, model));
        bank_deposit(thread->spare, region);
    }
    thread->ground_bank = bank_for(thread, region, counted, model);
    thread->spare = thread->spare != thread->ground_bank ? thread->spare : NULL;
    memcpy(thread->ground_events, bank_events(thread->ground_bank), sizeof thread->ground_events);
}

void thread_move_ground(struct thread *thread) {
    take_ground_bank(thread, thread->bank->row != NONE, thread->scratch);
}

/* Of a scratch, only these last beyond a sequence of translated code. */
static void use_bank(struct thread *thread, struct bank *bank, const struct scratch *old) {
    struct scratch *scratch = bank->scratch;
    scratch->in_cache = old->in_cache;
    scratch->program_base = old->program_base;
    scratch->log = old->log;
    scratch->fuel = old->fuel;
    scratch->iterations = old->iterations;
    scratch->watched_frame = old->watched_frame;
    scratch->watched_entry = old->watched_entry;
    thread->has_left_ground |= thread->bank == thread->ground_bank;
    if (thread->bank != NULL) {
        thread->bank->is_in_use = false;
        thread->bank->has_changed = true;
    }
    bank->is_in_use = true;
    thread->bank = bank;
    thread->scratch = scratch;
}

static struct thread *find_room(size_t extra) {
    for (struct thread **link = &core.finished; *link != NULL; link = &(*link)->next_finished) {
        struct thread *thread = *link;
        if (__atomic_load_n(&thread->released, __ATOMIC_ACQUIRE)) {
            *link = thread->next_finished;
            memset(thread, 0, offsetof(struct thread, next));
            memset(thread + 1, 0, extra);
            return thread;
        }
    }
    char *stack = allocate_pages(THREAD_STACK + sizeof(struct thread) + extra);
    struct thread *thread = (struct thread *)(stack + THREAD_STACK);
    thread->number = core.threads != NULL ? core.threads->number + 1 : 0;
    thread->next = core.threads;
    return core.threads = thread;
}

struct thread *thread_create(const struct thread *parent, bool counted, size_t extra) {
    struct thread *thread = find_room(extra);
    thread->row = thread->banks = NONE;
    thread->live = true;
    const struct scratch *model = parent != NULL ? parent->scratch : NULL;
    struct scratch first = {
        .program_base = model != NULL ? model->program_base : 0, .watched_entry = NONE, .watched_frame = NO_FRAME};
    scope_inherit(thread, parent);
    take_ground_bank(thread, counted, model);
    use_bank(thread, thread->ground_bank, &first);
    tools_adopt(thread, parent);
    return thread;
}

static void take_ids(struct thread *thread) {
    thread->pid = sys(SYS_getpid);
    thread->tid = sys(SYS_gettid);
    if (thread->bank->row != NONE) {
        struct counts_thread row = {.pid = thread->pid, .tid = thread->tid, .parent_pid = thread->parent_pid};
        sys(SYS_prctl, PR_GET_NAME, row.name);
        thread->row = ledger_append(TABLE_THREADS, &row, 1);
        bank_record_owner(thread->bank, thread->row);
        bank_record_owner(thread->ground_bank, thread->row);
    }
    arch_use_scratch(thread->scratch);
}

void thread_start(struct thread *thread) {
    take_ids(thread);
    log_start_thread(thread);
    tools_notice(thread, THREAD_STARTED);
}

static void add_finished(struct thread *thread) {
    thread->live = false;
    thread->next_finished = core.finished;
    core.finished = thread;
}

void thread_finish(struct thread *thread) {
    if (thread->tid != 0) {
        tools_notice(thread, THREAD_ENDING);
    }
    scope_finish(thread);
    while (thread->banks != NONE) {
        uint32_t bank = thread->banks;
        thread->banks = bank_at(bank)->next;
        if (bank_at(bank)->is_spare) {
            bank_deposit(bank_at(bank), BANK_SPARE);
        }
        bank_at(bank)->scratch->cpu = NULL;
        bank_release(bank);
    }
    add_finished(thread);
}

void thread_forked(struct thread *thread) {
    struct scratch old = *thread->scratch;
    uint32_t region = thread->bank->region;
    scope_forked(thread);
    core.finished = NULL;
    for (struct thread *other = core.threads; other != NULL; other = other->next) {
        if (other != thread) {
            other->released = true;
            add_finished(other);
        }
    }
    banks_forget();
    map_clear(&core.banks_of_threads);
    ledger_fork();
    path_forked();
    regions_forked();
    thread->parent_pid = thread->pid;
    thread->row = thread->banks = NONE;
    thread->bank = thread->spare = thread->ground_bank = NULL;
    take_ground_bank(thread, !ledger.detached, &old);
    use_bank(thread, bank_for(thread, region, !ledger.detached, &old), &old);
    take_ids(thread);
    log_forked();
    tools_notice(thread, THREAD_FORKED);
}

void thread_switch_bank(struct thread *thread, uint32_t region) {
    ASSERT_LOCKED();
    log_drain(thread);
    use_bank(thread, bank_for(thread, region, thread->bank->row != NONE, thread->scratch), thread->scratch);
    arch_use_scratch(thread->scratch);
}

void thread_toggle_flag(struct thread *thread, enum counts_bank_flag flag) {
    uint32_t region = thread->bank->region;
    thread_switch_bank(thread, counts_bank_region(counts_bank_marker(region), counts_bank_flags(region) ^ flag));
}

void thread_events(const struct thread *thread, uint64_t events[EVENT_LIMIT]) {
    memset(events, 0, EVENT_LIMIT * sizeof *events);
    for (uint32_t bank = thread->banks; bank != NONE; bank = bank_at(bank)->next) {
        bank_add_own_events(bank_at(bank), events);
    }
}
