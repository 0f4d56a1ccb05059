/* A thread's side of the schedule. The thread uses the token when it calls any of these, except where said. It may be
 * without it in between, and uses it again on return. */
#pragma once

#include "engine/linux/timeouts.h"
#include "engine/tools/schedule/token.h"

/* What an attempt returns instead of blocking. No call returns it. */
enum { WOULD_BLOCK = SYS_RESTART - 1 };

/* As struct run_clock has it. It needs no token. */
uint64_t turn_read_clock(struct thread *thread, uint64_t cost);

/* The time that the thread's instructions have taken. */
uint64_t turn_time_worked(const struct thread *thread);

/* Moves the clock by the thread's instructions so far, and by `cost`. */
void turn_spend(struct thread *thread, uint64_t cost);

/* Lets those go first that are ready, or will be within `lag`, and returns as the thread's next turn begins. */
void turn_yield(struct thread *thread, uint64_t lag);

/* The same for a thread that has its place in the queue, or has yet to be given one. */
void turn_await(struct thread *thread);

/* Returns once all errands have been run, and goes on with the same turn. */
void turn_await_errands(struct thread *thread);

/* Lends the token to the program, after the turns of others if this one is over. */
void turn_resume(struct thread *thread);

/* The same at the end of a system call. The turns of others come only once all filters have finished with it. */
void turn_leave_call(struct thread *thread);

/* Blocks the thread's signals until turn_release_signals or turn_resume. False if one is pending and must go first. */
bool turn_hold_signals(struct thread *thread);
void turn_release_signals(struct thread *thread);

/* A call that cannot complete yet. */
struct wait {
    struct syscall *call;
    long (*attempt)(struct wait *wait);   /* returns the result, or WOULD_BLOCK; NULL for a sleep */
    bool (*is_inside)(struct wait *wait); /* whether only the run can end it; NULL if so */
    unsigned wants;                       /* the news after which to try again */
    uint64_t deadline;                    /* or NEVER */
    long ran_out;                         /* the result at the deadline */
    bool restarts;                        /* after a handler with SA_RESTART */
    bool replaces_mask;                   /* with `mask` */
    uint64_t mask;
    uint64_t awaited_signals; /* that `attempt` takes */
};

/* Returns the call's result. */
long turn_wait(struct wait *wait);

/* The time at which a call's timeout runs out, or NEVER. False if the kernel will refuse it. */
bool turn_deadline(const struct syscall *call, const struct timeout *timeout, uint64_t *deadline);

/* ---- spin.c and probes.c: finding threads that only wait for another, so that they waste few instructions ---- */

enum spin { SPIN_PAUSE, SPIN_CALL, SPIN_LOOP };

/* The thread has done what spinning threads do. */
void spin_note(struct thread *thread, enum spin spin);

void probes_begin_turn(struct thread *thread);

/* The thread has made another ready, and may be about to wait for it. */
void probes_expect_wait(struct thread *thread);

/* The thread has run out of fuel, perhaps because probes_fuel wanted that. */
void probes_step(struct thread *thread);

/* The most fuel that the thread may have. */
int64_t probes_fuel(const struct thread *thread);
