/* The timers of threads that race go off in real time. Whoever then reads the clock must find that their time has come.
 */
#include "engine/runtime/lock.h"
#include "engine/runtime/map.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/clock.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <fcntl.h>
#include <sys/time.h>

enum kind { INTERVAL_TIMER, POSIX_TIMER, TIMER_FILE };

struct timer {
    enum kind kind;
    int id;
    uint64_t deadline, real_deadline, period;
};

static void disarm(struct timer *timer) {
    *timer = ((struct timer *)repeat.timers.rows)[--repeat.timers.count];
}

static bool exists(const struct timer *timer) {
    struct itimerspec setting;
    return timer->kind == INTERVAL_TIMER ||
           sys(timer->kind == POSIX_TIMER ? SYS_timer_gettime : SYS_timerfd_gettime, timer->id, &setting) == 0;
}

void timers_check(void) {
    uint64_t real = repeat.timers.count != 0 ? time_of_real_clock(CLOCK_MONOTONIC) : 0;
    for (uint32_t i = repeat.timers.count; i-- > 0;) {
        struct timer *timer = (struct timer *)repeat.timers.rows + i;
        if (real < timer->real_deadline) {
            continue;
        }
        uint64_t missed = timer->period != 0 ? (real - timer->real_deadline) / timer->period * timer->period : 0;
        bool went_off = exists(timer);
        if (went_off) {
            clock_expire(timer->deadline + missed);
            note_variation(VARIATION_TIMERS);
        }
        timer->deadline += missed + timer->period;
        timer->real_deadline += missed + timer->period;
        if (!went_off || timer->period == 0) {
            disarm(timer);
        }
    }
}

/* The time that a timer has left is real. `address` may hold an itimerval or an itimerspec, which are laid out alike.
 */
static long pass_and_note_time_left(struct syscall *call, uint64_t address) {
    long result = syscall_pass(call);
    struct itimerspec old;
    bool told = result == 0 && repeat_fetch(&old, address, sizeof old);
    if (result > 0 || (told && (old.it_value.tv_sec | old.it_value.tv_nsec) != 0)) {
        note_variation(VARIATION_TIMERS);
    }
    return result;
}

long repeat_get_timer(struct syscall *call) {
    return call->thread->is_scheduled ? syscall_pass(call) : pass_and_note_time_left(call, call->arguments[1]);
}

/* Sets a timer again, to go off sooner than the program asked. Later periods keep their length. */
static void hasten(struct timer *timer, uint64_t delay) {
    struct itimerspec setting = {time_to_timespec(timer->period), time_to_timespec(delay)};
    timer->real_deadline = time_of_real_clock(CLOCK_MONOTONIC) + delay;
    if (timer->kind == INTERVAL_TIMER) {
        setting = (struct itimerspec){setting.it_interval, time_to_timespec(delay + 999)};
        setting.it_interval.tv_nsec /= 1000;
        setting.it_value.tv_nsec /= 1000;
        sys(SYS_setitimer, ITIMER_REAL, &setting, 0);
    } else {
        sys(timer->kind == POSIX_TIMER ? SYS_timer_settime : SYS_timerfd_settime, timer->id, 0, &setting, 0);
    }
}

/* Makes a call that sets a timer to go off in `delay`, or with 0 stops it. The real deadline is taken first, so that
 * it has passed by the time that the kernel's has. */
static long set(struct syscall *call, struct timer timer, uint64_t delay) {
    timer.deadline = clock_read(call->thread) + delay;
    timer.real_deadline = timer.real_deadline != 0 ? timer.real_deadline : time_of_real_clock(CLOCK_MONOTONIC) + delay;
    uint64_t old_setting = call->number == OLD_ALARM ? 0 : call->arguments[call->number == SYS_setitimer ? 2 : 3];
    long result = pass_and_note_time_left(call, old_setting);
    if (result < 0) {
        return result;
    }
    if (clock_real_duration(delay) != delay) {
        hasten(&timer, clock_real_duration(delay));
    }
    engine_lock();
    for (uint32_t i = repeat.timers.count; i-- > 0;) {
        struct timer *old = (struct timer *)repeat.timers.rows + i;
        if (old->kind == timer.kind && old->id == timer.id) {
            disarm(old);
        }
    }
    if (delay != 0) {
        *ARRAY_PUSH(&repeat.timers, struct timer) = timer;
    }
    engine_unlock();
    return result;
}

long repeat_alarm(struct syscall *call) {
    if (call->thread->is_scheduled) {
        return syscall_pass(call);
    }
    return set(call, (struct timer){.kind = INTERVAL_TIMER}, (uint32_t)call->arguments[0] * SECOND);
}

static uint64_t from_timeval(struct timeval time) {
    uint64_t nanoseconds = 0;
    time_from_timeval(time, &nanoseconds);
    return nanoseconds;
}

long repeat_setitimer(struct syscall *call) {
    if (call->thread->is_scheduled) {
        return syscall_pass(call);
    }
    struct itimerval setting = {0};
    repeat_fetch(&setting, call->arguments[1], sizeof setting);
    if ((int)call->arguments[0] != ITIMER_REAL) {
        note_variation(VARIATION_TIMERS);
        return syscall_pass(call);
    }
    return set(call, (struct timer){INTERVAL_TIMER, .period = from_timeval(setting.it_interval)},
               from_timeval(setting.it_value));
}

long repeat_timer_create(struct syscall *call) {
    clockid_t clock = clock_real_id((clockid_t)call->arguments[0]);
    call->arguments[0] = clock;
    struct sigevent event;
    if (repeat_fetch(&event, call->arguments[1], sizeof event) && event.sigev_notify == SIGEV_THREAD_ID) {
        event._sigev_un._tid = id_to_real(event._sigev_un._tid);
        call->arguments[1] = (uintptr_t)&event;
    }
    long result = syscall_pass(call);
    uint32_t id = 0;
    if (result == 0 && repeat_fetch(&id, call->arguments[2], sizeof id)) {
        engine_lock();
        *map_place(&repeat.clocks_of_posix_timers, id) = clock;
        engine_unlock();
    }
    return result;
}

static clockid_t clock_of(const struct timer *timer) {
    if (timer->kind == TIMER_FILE) {
        return clock_of_timer_file(timer->id);
    }
    engine_lock();
    clockid_t clock = (clockid_t)map_get(&repeat.clocks_of_posix_timers, (uint32_t)timer->id);
    engine_unlock();
    return clock;
}

/* timer_settime and timerfd_settime, whose arguments are alike. */
long repeat_timer_settime(struct syscall *call) {
    struct timer timer = {call->number == SYS_timer_settime ? POSIX_TIMER : TIMER_FILE, .id = (int)call->arguments[0]};
    struct itimerspec setting;
    uint64_t delay = 0;
    if (call->thread->is_scheduled || !repeat_fetch(&setting, call->arguments[2], sizeof setting) ||
        !time_from_timespec(setting.it_value, &delay) || !time_from_timespec(setting.it_interval, &timer.period)) {
        return syscall_pass(call);
    }
    bool absolute = delay != 0 && (call->arguments[1] & TIMER_ABSTIME);
    clockid_t clock = absolute || timer.kind == POSIX_TIMER ? clock_of(&timer) : CLOCK_MONOTONIC;
    if (absolute) {
        clock_read(call->thread);
        delay = clock_until(call->thread, clock, delay) + 1;
        timer.real_deadline = time_of_real_clock(CLOCK_MONOTONIC) + delay;
        setting.it_value = time_to_timespec(time_of_real_clock(clock) + delay);
        call->arguments[2] = (uintptr_t)&setting;
    }
    if (clock_counts_cpu(clock)) {
        note_variation(VARIATION_TIMERS);
        return syscall_pass(call);
    }
    return set(call, timer, delay);
}
