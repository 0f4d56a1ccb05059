/* Sleeps and timeouts of threads that race. One that runs out moves the clock to its deadline; one that ends early does
 * not move it. */
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/clock.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

/* How far the clock moves for a wait that ended early. A loop that events keep waking must still reach its deadline, so
 * such waits count once they have added up to the timeout. Each then counts only for itself: the earlier ones may have
 * been for other deadlines, and catching up on them would make this one seem to have run out. */
static uint64_t add_up(uint64_t *waited, uint64_t spent, uint64_t timeout) {
    *waited += spent;
    if (*waited < timeout || timeout == 0) {
        return 0;
    }
    note_variation(VARIATION_TIMERS);
    return spent < timeout ? spent : timeout;
}

/* A wait that is taken up again keeps its real deadline. */
static uint64_t real_deadline(struct repeat_thread *own, uint64_t deadline, uint64_t real) {
    if (deadline != own->deadline || real < own->real_deadline) {
        own->real_deadline = real;
    }
    own->deadline = deadline;
    return own->real_deadline;
}

static long wait_for(struct syscall *call, const struct timeout *wait, uint64_t time) {
    struct repeat_thread *own = repeat_thread(call->thread);
    uint64_t *argument = &call->arguments[wait->argument - 1];
    struct syscall as_made = *call;
    uint64_t now = clock_read(call->thread);
    uint64_t timeout = wait->absolute ? clock_until(call->thread, wait->clock, time) : time;
    uint64_t *waited = &own->waited[__builtin_clzll(timeout | 1) * TIMEOUT_SIZES / 64];

    struct timespec real;
    uint64_t real_timeout = clock_real_duration(timeout);
    if (wait->absolute) {
        real = time_to_timespec(real_deadline(own, time, time_of_real_clock(wait->clock) + real_timeout));
        *argument = (uintptr_t)&real;
    } else if (real_timeout != timeout) {
        real = time_to_timespec(real_timeout);
        real.tv_nsec /= wait->notation == TIMEVAL ? 1000 : 1;
        *argument = wait->notation == MILLISECONDS ? (real_timeout - 1) / (SECOND / 1000) + 1 : (uintptr_t)&real;
    }
    uint64_t started = time_of_real_clock(CLOCK_MONOTONIC);
    long result = syscall_pass(call);
    if (result == wait->ran_out) {
        clock_expire(now + timeout);
        repeat.run->log.wait_ran_out = true;
        *waited = 0;
    } else {
        uint64_t passed = add_up(waited, time_of_real_clock(CLOCK_MONOTONIC) - started, timeout);
        clock_expire(passed != 0 ? now + passed : 0);
    }
    uint64_t passed = clock_peek(call->thread) - now;
    timeout_tell_left(wait, as_made.arguments, result, passed < timeout ? timeout - passed : 0);
    return result;
}

static long rename_sender_at(long result, uint64_t address) {
    siginfo_t info;
    if (result <= 0 || !repeat_fetch(&info, address, sizeof info)) {
        return result;
    }
    repeat_rename_sender(&info);
    return repeat_answer(result, address, &info, sizeof info);
}

long repeat_timed_wait(struct syscall *call) {
    if (call->number == SYS_clock_nanosleep) {
        call->arguments[0] = clock_real_id((clockid_t)call->arguments[0]);
    }
    struct timeout wait = timeout_of(call);
    uint64_t time = 0;
    bool waits = !call->thread->is_scheduled && timeout_read(&wait, call, &time) == TIMEOUT_GIVEN && time != 0;
    long result = waits ? wait_for(call, &wait, time) : syscall_pass(call);
    return call->number == SYS_rt_sigtimedwait ? rename_sender_at(result, call->arguments[1]) : result;
}
