#include "engine/tools/schedule/choice.h"

#include "engine/linux/timeouts.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"
#include "engine/tools/schedule/token.h"

/* While others run, a wait that the outside may end is tried again this often. */
enum { RETRY_PERIOD = 10000000 };

/* While none runs, the steps of real time grow between these. */
enum { SHORTEST_STEP = 50000, LONGEST_STEP = 10000000 };

/* A sleep of more than a year means "until a signal comes". And the clock must never overflow. */
#define LONGEST_JUMP (UINT64_C(366) * 24 * 3600 * SECOND)
#define LAST_JUMP (100 * LONGEST_JUMP)

static void answer_knocks(void) {
    __atomic_store_n(&roster->has_knocks, false, __ATOMIC_SEQ_CST);
    EACH_MEMBER(member) {
        if (__atomic_exchange_n(&member->knocks, false, __ATOMIC_SEQ_CST) && member->state != MEMBER_ABSENT) {
            member->is_away = false;
            member->errands |= ERRAND_KNOCK;
        }
    }
}

static void check_timers(void) {
    EACH_FAMILY(family) {
        struct member *first = family->next_timer <= roster->now ? roster_first_of(family) : NULL;
        if (first != NULL) {
            first->errands |= ERRAND_TIMERS;
        } else if (family->next_timer > roster->now) {
            roster_expect_timer(family->next_timer);
        }
    }
}

static void check_deadline(struct member *member) {
    if (member->deadline <= roster->now) {
        member->state = MEMBER_READY;
        member->ticket = member->deadline;
        roster->log.wait_ran_out |= roster->member_count > 1;
    } else if (member->deadline < roster->next_deadline) {
        roster->next_deadline = member->deadline;
    }
}

/* The lowest goes first. Errands for the run come before those for the outside, which must not change their order. */
static uint64_t rank_of(const struct member *member) {
    enum { FIRST_TURN = 2 };
    if (member->errands != 0) {
        return member->errands == ERRAND_KNOCK;
    }
    if (member->state == MEMBER_READY) {
        return FIRST_TURN + member->ticket;
    }
    bool has_news = member->news_seen != roster_news(member->wants);
    bool is_due = member->wants != 0 && member->ticket + RETRY_PERIOD <= roster->now &&
                  (member->reach != REACH_INSIDE || roster->met_outside);
    return has_news || is_due ? FIRST_TURN + member->ticket + LAG_OF_DOUBTERS : NEVER;
}

struct member *choice_next(void) {
    if (__atomic_load_n(&roster->has_knocks, __ATOMIC_RELAXED)) {
        answer_knocks();
    }
    roster->next_deadline = roster->next_timer = NEVER;
    check_timers();
    struct member *best = NULL;
    uint64_t best_rank = NEVER;
    EACH_MEMBER(member) {
        if (!member_is_present(member)) {
            continue;
        }
        if (member->state == MEMBER_WAITING) {
            check_deadline(member);
        }
        uint64_t rank = rank_of(member);
        best = rank < best_rank ? member : best;
        best_rank = rank < best_rank ? rank : best_rank;
    }
    return best;
}

/* The steps are the same in every run, and so is all that follows unless the outside does something. */
static void pass_real_time(struct thread *thread) {
    uint64_t step = roster->idle_time / 4;
    step = step < SHORTEST_STEP ? SHORTEST_STEP : step > LONGEST_STEP ? LONGEST_STEP : step;
    bool has_deadline = roster->next_deadline - roster->now <= LONGEST_JUMP;
    step = has_deadline && roster->next_deadline - roster->now < step ? roster->next_deadline - roster->now : step;
    if (roster->idle_time == 0) {
        roster->idle_since = time_of_real_clock(CLOCK_MONOTONIC);
    }
    roster->idle_time += step;
    struct timespec end =
        time_to_timespec(roster->idle_since + (roster->idle_time >> ledger.settings.repeat.wait_shift));
    sys(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &end);
    __atomic_add_fetch(&roster->now, has_deadline ? step : 0, __ATOMIC_RELAXED);
    deaths_bury_absentees();
    EACH_MEMBER(member) {
        if (member->state == MEMBER_WAITING && member->wants != 0) {
            member->errands |= ERRAND_RETRY;
        }
    }
    if (signals_are_waiting(member_of(thread))) {
        member_of(thread)->errands |= ERRAND_KNOCK;
    }
}

/* A jump would make a timeout trip before the outside has had the time that the program gives it. */
void choice_idle(struct thread *thread) {
    bool may_jump =
        roster->next_deadline - roster->now <= LONGEST_JUMP && roster->now < LAST_JUMP && !roster->met_outside;
    struct member *unsure = NULL;
    EACH_MEMBER(member) {
        if (member->state == MEMBER_WAITING && !member->is_away) {
            may_jump &= member->reach != REACH_OUTSIDE;
            unsure = member->reach == REACH_UNKNOWN ? member : unsure;
        }
    }
    if (!may_jump) {
        pass_real_time(thread);
    } else if (unsure != NULL) {
        unsure->errands |= ERRAND_REACH;
    } else {
        roster->jumped += roster->next_deadline - roster->now;
        roster->now = roster->next_deadline;
    }
}
