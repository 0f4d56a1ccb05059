#include "engine/tools/schedule/turn.h"

#include "engine/core/fuel.h"
#include "engine/core/log.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/choice.h"
#include "engine/tools/schedule/syscalls.h"

/* The mean, in nanoseconds. A switch costs about as much as 20,000 instructions, and more in cold caches. */
enum { TURN = 1 << 19 };

/* ---- Time ---- */

static unsigned pace(void) {
    return ledger.settings.repeat.clock_shift;
}

uint64_t turn_time_worked(const struct thread *thread) {
    uint64_t work = fuel_used(thread) + thread->scratch->iterations / (ITERATIONS_PER_NS / INSTRUCTIONS_PER_NS);
    return (work << pace()) / INSTRUCTIONS_PER_NS;
}

void turn_spend(struct thread *thread, uint64_t cost) {
    struct schedule_thread *own = schedule_thread(thread);
    uint64_t worked = turn_time_worked(thread);
    uint64_t spent = worked - own->worked + (cost << pace());
    own->worked = worked;
    __atomic_add_fetch(&roster->now, spent, __ATOMIC_RELAXED);
    core.clock.charge(thread, spent);
}

/* Iterations take time and no fuel. So a thread gets less if they have taken much of its time lately, and never so much
 * that a change to long copies would go unnoticed for long. */
static int64_t limit_for_iterations(struct thread *thread, int64_t fuel) {
    enum { MOST = 1 << 22 };
    struct schedule_thread *own = schedule_thread(thread);
    uint64_t instructions = fuel_used(thread) - own->filled_at + 1;
    uint64_t iterations = thread->scratch->iterations - own->iterations_then;
    own->filled_at = fuel_used(thread);
    own->iterations_then = thread->scratch->iterations;
    fuel /= 1 + (int64_t)(iterations / (ITERATIONS_PER_NS / INSTRUCTIONS_PER_NS) / instructions);
    return fuel < MOST ? fuel : MOST;
}

static void fill_up(struct thread *thread) {
    uint64_t stops_at = schedule_thread(thread)->stops_at;
    uint64_t time = stops_at > roster->now ? stops_at - roster->now : 0;
    int64_t fuel =
        time < FUEL_ENDLESS / INSTRUCTIONS_PER_NS ? (int64_t)(time * INSTRUCTIONS_PER_NS >> pace()) + 1 : FUEL_ENDLESS;
    int64_t most = stops_at != NEVER ? probes_fuel(thread) : FUEL_ENDLESS;
    fuel = stops_at != NEVER ? limit_for_iterations(thread, fuel) : fuel;
    fuel_set(thread, fuel < most ? fuel : most);
}

uint64_t turn_read_clock(struct thread *thread, uint64_t cost) {
    turn_spend(thread, cost);
    if (cost != 0) {
        fill_up(thread);
    }
    return roster->now;
}

bool turn_deadline(const struct syscall *call, const struct timeout *timeout, uint64_t *deadline) {
    uint64_t time = 0;
    enum timeout_reading reading = timeout_read(timeout, call, &time);
    if (reading == TIMEOUT_GIVEN && timeout->absolute) {
        time = core.clock.until(call->thread, timeout->clock, time);
    }
    *deadline = reading == TIMEOUT_GIVEN ? roster->now + time : NEVER;
    return reading != TIMEOUT_REFUSED;
}

/* ---- Signals ---- */

bool turn_hold_signals(struct thread *thread) {
    struct schedule_thread *own = schedule_thread(thread);
    own->holds_signals = own->holds_signals || signals_hold(thread, &own->mask);
    robust_sign_for_kernel(thread);
    own->has_signed = true;
    bool has_signal = thread->cpu.signal_pending;
    if (has_signal || own->member->state != MEMBER_WAITING) { /* a wait may have a mask of its own */
        own->member->blocked_signals = has_signal ? UINT64_MAX : own->mask | linux_thread(thread)->signals.blocked;
    }
    return !has_signal;
}

void turn_release_signals(struct thread *thread) {
    struct schedule_thread *own = schedule_thread(thread);
    if (own->has_signed) {
        own->has_signed = false;
        robust_sign_for_program(thread);
    }
    if (own->holds_signals) {
        own->holds_signals = false;
        signals_release(thread, own->mask);
    }
}

/* A signal that has no handler ends or stops the process here. */
static void take_signal(struct thread *thread, const struct wait *wait) {
    struct schedule_thread *own = schedule_thread(thread);
    if (turn_hold_signals(thread)) {
        bool replaces_mask = wait != NULL && wait->replaces_mask;
        token_lend(thread, LOAN_DOUBTFUL);
        signals_admit(thread, replaces_mask ? wait->mask : own->mask, replaces_mask);
        token_claim(thread);
    }
    turn_hold_signals(thread);
}

/* ---- Turns ---- */

/* Returns when the thread is the one to go next. */
static void await_choice(struct thread *thread) {
    struct schedule_thread *own = schedule_thread(thread);
    for (struct member *next = choice_next(); next != own->member; next = choice_next()) {
        if (next == NULL) {
            choice_idle(thread);
            continue;
        }
        if (own->member->state == MEMBER_READY) {
            turn_hold_signals(thread);
        }
        own->expects_death |= next->errands & ERRAND_SIGNALS;
        if (ledger.settings.cycles && next->family == own->member->family) { /* who touched a page first matters */
            engine_lock();
            log_drain(thread);
            engine_unlock();
        }
        token_give(next);
        token_claim(thread);
        own->expects_death = false;
    }
}

/* Runs those that need no wait, and returns the others. */
static unsigned take_errands(struct thread *thread) {
    struct member *member = member_of(thread);
    unsigned errands = member->errands;
    member->errands = 0;
    if (errands & ERRAND_TIMERS) {
        timers_set_off(thread);
    }
    return errands;
}

static void see_to_signals(struct thread *thread, unsigned errands, const struct wait *wait) {
    bool had_signal = thread->cpu.signal_pending;
    take_signal(thread, wait);
    if (!(errands & ERRAND_SIGNALS) && !had_signal && thread->cpu.signal_pending) {
        roster_note_outside(VARIATION_OUTSIDE);
    }
}

static void await_ready(struct thread *thread) {
    for (await_choice(thread); member_of(thread)->errands != 0; await_choice(thread)) {
        unsigned errands = take_errands(thread);
        if (errands & (ERRAND_SIGNALS | ERRAND_KNOCK)) {
            see_to_signals(thread, errands, NULL);
        }
    }
}

/* Turns differ in length, so that they do not fall in step with the program, and so that seeds differ. */
static void begin_turn(struct thread *thread) {
    struct schedule_thread *own = schedule_thread(thread);
    uint64_t words[] = {ledger.settings.repeat.variant, ledger.settings.repeat.order, roster->turns++};
    uint64_t length = TURN / 2 + (hash_words(1, words, COUNT_OF(words)) >> 32) % TURN;
    own->turn_ends = roster->now + (length << pace());
    own->spinning.in_turn = 0;
    probes_begin_turn(thread);
    roster->idle_time = 0;
}

void turn_await(struct thread *thread) {
    await_ready(thread);
    begin_turn(thread);
}

void turn_yield(struct thread *thread, uint64_t lag) {
    member_of(thread)->ticket = roster_ticket() + lag;
    turn_await(thread);
}

void turn_await_errands(struct thread *thread) {
    member_of(thread)->ticket = 0;
    await_ready(thread);
}

/* A sleeper's deadline does not end a turn. A thread that is stopped may hold a lock, which others then spin on. */
static uint64_t end_of_turn(const struct thread *thread) {
    return roster->member_count > 1 ? schedule_thread(thread)->turn_ends : NEVER;
}

static uint64_t next_stop(const struct thread *thread) {
    return end_of_turn(thread) < roster->next_timer ? end_of_turn(thread) : roster->next_timer;
}

static void lend_to_program(struct thread *thread, uint64_t cpu_timer) {
    struct schedule_thread *own = schedule_thread(thread);
    own->stops_at = next_stop(thread);
    if (cpu_timer != NEVER && roster->now + cpu_timer < own->stops_at) {
        own->stops_at = roster->now + cpu_timer;
    }
    fill_up(thread);
    token_lend(thread, LOAN_USUAL);
    turn_release_signals(thread);
}

void turn_resume(struct thread *thread) {
    const struct schedule_thread *own = schedule_thread(thread);
    uint64_t cpu_timer = timers_check_cpu(thread);
    if (end_of_turn(thread) <= roster->now && own->probes.steps == 0) {
        roster->vain_spins = own->spinning.in_turn != 0 ? roster->vain_spins : 0;
        roster->ended_turns++;
        turn_yield(thread, 0);
    } else if (roster->next_timer <= roster->now) {
        turn_await_errands(thread);
    }
    lend_to_program(thread, cpu_timer);
}

void turn_leave_call(struct thread *thread) {
    uint64_t cpu_timer = timers_check_cpu(thread);
    thread->fuel.stop = next_stop(thread) <= roster->now ? STOP_ASKED : thread->fuel.stop;
    lend_to_program(thread, cpu_timer);
}

/* ---- Waits ---- */

static long attempt(struct wait *wait) {
    return wait->attempt != NULL && !wait->call->thread->cpu.signal_pending ? wait->attempt(wait) : WOULD_BLOCK;
}

static long result_of_signal(const struct wait *wait) {
    const struct thread_signals *signals = &linux_thread(wait->call->thread)->signals;
    const struct signal_action *action = &signals->actions[signals->event.info.si_signo];
    bool is_handled = action->handler > (uintptr_t)SIG_IGN;
    return !is_handled || (wait->restarts && (action->flags & SA_RESTART)) ? SYS_RESTART : -EINTR;
}

/* A call that succeeds with no news from the run has had some from elsewhere. */
static long try_again(struct wait *wait, bool has_signal) {
    struct member *member = member_of(wait->call->thread);
    bool has_news = has_signal || member->news_seen != roster_news(member->wants);
    long result = attempt(wait);
    if (result != WOULD_BLOCK && !has_news) {
        roster_note_outside(VARIATION_OUTSIDE);
    }
    member->news_seen = roster_news(member->wants);
    return result;
}

/* The thread has been chosen while it waits. Returns the result, or WOULD_BLOCK. */
static long look_again(struct wait *wait, unsigned errands) {
    struct thread *thread = wait->call->thread;
    struct member *member = member_of(thread);
    bool has_signal = (errands & ERRAND_SIGNALS) || ((errands & ERRAND_KNOCK) && signals_are_waiting(member));
    long result = WOULD_BLOCK;
    if (errands == 0 || (errands & ERRAND_RETRY) || has_signal) {
        result = try_again(wait, errands & ERRAND_SIGNALS);
        member->ticket = member->futex.object == 0 || errands == 0 ? roster_ticket() : member->ticket;
    }
    if (has_signal) {
        see_to_signals(thread, errands, result == WOULD_BLOCK ? wait : NULL);
    }
    if (errands & ERRAND_REACH) {
        member->reach = wait->is_inside(wait) ? REACH_INSIDE : REACH_OUTSIDE;
    }
    return result == WOULD_BLOCK && thread->cpu.signal_pending ? result_of_signal(wait) : result;
}

static void begin_wait(const struct wait *wait, struct member *member) {
    member->state = MEMBER_WAITING;
    member->wants = wait->wants;
    member->reach = wait->is_inside != NULL ? REACH_UNKNOWN : REACH_INSIDE;
    member->deadline = wait->deadline;
    member->news_seen = roster_news(wait->wants);
    member->ticket = roster_ticket();
    member->blocked_signals = (wait->replaces_mask ? wait->mask : member->blocked_signals) & ~wait->awaited_signals;
    member->errands |= wait->replaces_mask && signals_are_waiting(member) ? ERRAND_SIGNALS : 0;
    roster->vain_spins = 0;
}

long turn_wait(struct wait *wait) {
    struct thread *thread = wait->call->thread;
    struct member *member = member_of(thread);
    if (!turn_hold_signals(thread)) {
        return SYS_RESTART;
    }
    begin_wait(wait, member);
    long result = WOULD_BLOCK;
    while (result == WOULD_BLOCK) {
        await_choice(thread);
        if (member->state == MEMBER_READY) { /* woken, or past its deadline */
            turn_await(thread);
            result = attempt(wait);
            return result != WOULD_BLOCK ? result : wait->ran_out;
        }
        unsigned errands = take_errands(thread);
        result = look_again(wait, errands);
        member->ticket = result != WOULD_BLOCK && errands == 0 ? 0 : member->ticket; /* this was its turn */
    }
    member->state = MEMBER_READY;
    turn_await(thread);
    return result;
}
