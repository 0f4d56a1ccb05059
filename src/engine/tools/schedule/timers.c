/* Timers, on the simulated clock. The kernel's own stay disarmed, and serve to check each call's arguments. When one is
 * due, a thread of its process sends the signal, or makes the timerfd ready. */
#include "engine/core/state.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"

#include <poll.h>
#include <sys/ioctl.h>

enum kind { INTERVAL_TIMER, POSIX_TIMER, TIMER_FILE };

struct timer {
    int32_t pid; /* a vfork child shares the array */
    enum kind kind;
    int id;
    clockid_t clock;
    uint64_t deadline; /* on the run's clock, or on the timer's own if that counts the processor's time; or NEVER */
    uint64_t period;
    int signal;  /* or 0 */
    int32_t tid; /* that gets it, or 0 */
    int32_t creator;
    union sigval value;
    bool has_sent;
    uint64_t missed, last_missed;
};

#define EACH_TIMER(row, thread)                                                          \
    for (struct timer * (row) = schedule.timers.rows; (row) != end_of_timers(); (row)++) \
        if ((row)->pid == (int32_t)(thread)->pid)

static struct timer *end_of_timers(void) {
    return schedule.timers.count != 0 ? ARRAY_AT(&schedule.timers, struct timer, schedule.timers.count)
                                      : schedule.timers.rows;
}

static struct timer *find(const struct thread *thread, enum kind kind, int id) {
    EACH_TIMER(timer, thread) {
        if (timer->kind == kind && timer->id == id) {
            return timer;
        }
    }
    return NULL;
}

static struct timer *find_or_add(const struct thread *thread, enum kind kind, int id) {
    struct timer *timer = find(thread, kind, id);
    if (timer == NULL) {
        timer = ARRAY_PUSH(&schedule.timers, struct timer);
        *timer =
            (struct timer){(int32_t)thread->pid, kind, id, CLOCK_MONOTONIC, NEVER, .creator = (int32_t)thread->tid};
    }
    return timer;
}

static void publish(const struct thread *thread) {
    uint64_t next = NEVER;
    EACH_TIMER(timer, thread) {
        next = !clock_counts_cpu(timer->clock) && timer->deadline < next ? timer->deadline : next;
    }
    family_of(member_of(thread))->next_timer = next;
    roster_expect_timer(next);
}

static void forget(const struct thread *thread, struct timer *timer) {
    *timer = *ARRAY_AT(&schedule.timers, struct timer, --schedule.timers.count);
    publish(thread);
}

static uint64_t now_for(struct thread *thread, const struct timer *timer) {
    return clock_counts_cpu(timer->clock) ? NEVER - core.clock.until(thread, timer->clock, NEVER) : roster->now;
}

/* Only a timer that is disarmed has 0 left. */
static uint64_t time_left(struct thread *thread, const struct timer *timer) {
    uint64_t now = now_for(thread, timer);
    return timer->deadline == NEVER ? 0 : timer->deadline > now ? timer->deadline - now : 1;
}

static void arm(struct thread *thread, struct timer *timer, uint64_t delay, uint64_t period) {
    timer->deadline = delay != 0 ? now_for(thread, timer) + delay : NEVER;
    timer->period = period;
    timer->missed = 0;
    publish(thread);
}

/* ---- Going off ---- */

/* Only a leader may claim that a signal comes from the kernel. */
static void send_signal(const struct thread *thread, struct timer *timer) {
    siginfo_t info = {.si_signo = timer->signal, .si_code = SI_TIMER};
    if (timer->kind == POSIX_TIMER) {
        info.si_timerid = timer->id;
        info.si_overrun = timer->missed < INT32_MAX ? (int)timer->missed : INT32_MAX;
        info.si_value = timer->value;
        timer->last_missed = info.si_overrun;
    } else if (thread->tid == thread->pid) {
        info.si_code = SI_KERNEL;
    }
    timer->missed = 0;
    timer->tid != 0 ? sys(SYS_rt_tgsigqueueinfo, thread->pid, timer->tid, timer->signal, &info)
                    : sys(SYS_rt_sigqueueinfo, thread->pid, timer->signal, &info);
}

/* Without the request that restores checkpoints, the most that the kernel can be made to count is one. */
static void add_ticks(int fd, uint64_t ticks) {
    enum { SET_TICKS = _IOW('T', 0, uint64_t) };
    uint64_t unread = 0;
    if (transfers_poll(fd, POLLIN) == POLLIN) {
        sys(SYS_read, fd, &unread, sizeof unread);
    }
    if (sys(SYS_ioctl, fd, SET_TICKS, &(uint64_t){unread + ticks}) != 0 &&
        sys(SYS_timerfd_settime, fd, 0, &(struct itimerspec){.it_value.tv_nsec = 1}) == 0) {
        sys(SYS_ppoll, (&(struct pollfd){fd, POLLIN}), 1, &(struct timespec){.tv_sec = 1});
    }
}

/* A timer has at most one signal pending. One that counts a thread's work signals that thread if it can. */
static void set_off(struct thread *thread, struct timer *timer) {
    uint64_t ticks = timer->period != 0 ? 1 + (now_for(thread, timer) - timer->deadline) / timer->period : 1;
    timer->deadline = timer->period != 0 ? timer->deadline + ticks * timer->period : NEVER;
    roster->log.wait_ran_out = true;
    roster_spread_news(ON_DATA);
    uint64_t pending = 0;
    if (timer->kind == TIMER_FILE && sys(SYS_timerfd_gettime, timer->id, &(struct itimerspec){0}) == 0) {
        add_ticks(timer->id, ticks);
    } else if (timer->signal != 0) {
        bool takes_it = turn_hold_signals(thread) && clock_counts_cpu(timer->clock) && timer->tid == 0;
        sys(SYS_rt_sigpending, &pending, sizeof pending);
        bool is_pending = timer->period != 0 && timer->has_sent && (pending & SIGNAL_BIT(timer->signal));
        timer->missed += ticks - !is_pending;
        timer->has_sent = true;
        if (!is_pending) {
            send_signal(thread, timer);
        }
        if (!takes_it || (member_of(thread)->blocked_signals & SIGNAL_BIT(timer->signal))) {
            signals_announce(family_of(member_of(thread)), timer->tid, timer->signal);
        }
    }
}

void timers_set_off(struct thread *thread) {
    EACH_TIMER(timer, thread) {
        if (!clock_counts_cpu(timer->clock) && timer->deadline <= roster->now) {
            set_off(thread, timer);
        }
    }
    publish(thread);
}

uint64_t timers_check_cpu(struct thread *thread) {
    uint64_t least = NEVER;
    EACH_TIMER(timer, thread) {
        if (timer->deadline == NEVER || !clock_counts_cpu(timer->clock) ||
            (clock_is_of_thread(timer->clock) && timer->creator != (int32_t)thread->tid)) {
            continue;
        }
        if (timer->deadline <= now_for(thread, timer)) {
            set_off(thread, timer);
            roster_expect_timer(roster->now);
        }
        uint64_t left = time_left(thread, timer);
        least = left != 0 && left < least ? left : least;
    }
    return least;
}

/* ---- The calls ---- */

static struct timer *interval_timer(const struct thread *thread, int which) {
    struct timer *timer = find_or_add(thread, INTERVAL_TIMER, which);
    timer->signal = which == ITIMER_REAL ? SIGALRM : which == ITIMER_PROF ? SIGPROF : SIGVTALRM;
    timer->clock = which == ITIMER_REAL ? CLOCK_MONOTONIC : CLOCK_PROCESS_CPUTIME_ID;
    return timer;
}

long schedule_alarm(struct syscall *call) {
    struct timer *timer = interval_timer(call->thread, ITIMER_REAL);
    uint64_t left = time_left(call->thread, timer);
    arm(call->thread, timer, (uint32_t)call->arguments[0] * SECOND, 0);
    return left != 0 && left < SECOND ? 1 : (long)((left + SECOND / 2) / SECOND);
}

long schedule_interval_timer(struct syscall *call) {
    const uint64_t *a = call->arguments;
    bool sets = call->number == SYS_setitimer;
    struct itimerval setting = {0};
    uint64_t delay = 0;
    uint64_t period = 0;
    if ((uint32_t)a[0] > ITIMER_PROF || (sets && a[1] != 0 && !guest_read(&setting, a[1], sizeof setting)) ||
        !time_from_timeval(setting.it_value, &delay) || !time_from_timeval(setting.it_interval, &period)) {
        return schedule_pass(call);
    }
    struct timer *timer = interval_timer(call->thread, (int)a[0]);
    struct itimerval old = {time_to_timeval(timer->period), time_to_timeval(time_left(call->thread, timer) + 999)};
    if (sets) {
        arm(call->thread, timer, delay, delay != 0 ? period : 0);
    }
    return (sets && a[2] == 0) || guest_write(a[1 + sets], &old, sizeof old) ? 0 : -EFAULT;
}

long schedule_timer_create(struct syscall *call) {
    const uint64_t *a = call->arguments;
    int id = 0;
    long result = schedule_pass(call);
    if (result != 0 || !guest_read(&id, a[2], sizeof id)) {
        return result;
    }
    struct sigevent event = {.sigev_value.sival_int = id, .sigev_signo = SIGALRM, .sigev_notify = SIGEV_SIGNAL};
    if (a[1] != 0) {
        guest_read(&event, a[1], sizeof event);
    }
    struct timer *timer = find_or_add(call->thread, POSIX_TIMER, id);
    timer->clock = (clockid_t)a[0];
    timer->signal = event.sigev_notify != SIGEV_NONE ? event.sigev_signo : 0;
    timer->tid = event.sigev_notify == SIGEV_THREAD_ID ? event._sigev_un._tid : 0;
    timer->value = event.sigev_value;
    return 0;
}

static struct itimerspec setting_of(struct thread *thread, const struct timer *timer) {
    return (struct itimerspec){time_to_timespec(timer->period), time_to_timespec(time_left(thread, timer))};
}

/* timer_settime and timerfd_settime, whose arguments are alike. */
static long set(struct syscall *call, enum kind kind) {
    const uint64_t *a = call->arguments;
    struct itimerspec setting;
    uint64_t delay = 0;
    uint64_t period = 0;
    if (a[2] == 0 || !guest_read(&setting, a[2], sizeof setting) || !time_from_timespec(setting.it_value, &delay) ||
        !time_from_timespec(setting.it_interval, &period)) {
        return schedule_pass(call);
    }
    long result = sys(call->number, a[0], a[1], &(struct itimerspec){0}, 0);
    if (result != 0) {
        return result;
    }
    struct timer *timer = find_or_add(call->thread, kind, (int)a[0]);
    struct itimerspec old = setting_of(call->thread, timer);
    if (delay != 0 && (a[1] & TIMER_ABSTIME)) {
        delay =
            core.clock.until(call->thread, kind == TIMER_FILE ? clock_of_timer_file(timer->id) : timer->clock, delay);
        delay += delay == 0;
    }
    arm(call->thread, timer, delay, period);
    return a[3] == 0 || guest_write(a[3], &old, sizeof old) ? 0 : -EFAULT;
}

long schedule_timer(struct syscall *call) {
    bool is_file = call->number == SYS_timerfd_settime || call->number == SYS_timerfd_gettime;
    if (call->number == SYS_timer_settime || call->number == SYS_timerfd_settime) {
        return set(call, is_file ? TIMER_FILE : POSIX_TIMER);
    }
    long result = schedule_pass(call);
    struct timer *timer = find(call->thread, is_file ? TIMER_FILE : POSIX_TIMER, (int)call->arguments[0]);
    if (result < 0 || timer == NULL) {
        return result;
    }
    if (call->number == SYS_timer_delete) {
        forget(call->thread, timer);
        return 0;
    }
    struct itimerspec setting = setting_of(call->thread, timer);
    return call->number == SYS_timer_getoverrun                        ? (long)timer->last_missed
           : guest_write(call->arguments[1], &setting, sizeof setting) ? 0
                                                                       : -EFAULT;
}

/* ---- Timers that outlast what is kept here go on in real time ---- */

/* Another descriptor, or another process, may still have it. */
static void leave_file_to_kernel(struct thread *thread, const struct timer *timer) {
    struct itimerspec setting = setting_of(thread, timer);
    if (timer->deadline != NEVER) {
        sys(SYS_timerfd_settime, timer->id, 0, &setting, 0);
    }
}

long schedule_close(struct syscall *call) {
    struct timer *timer = find(call->thread, TIMER_FILE, (int)call->arguments[0]);
    if (timer != NULL) {
        leave_file_to_kernel(call->thread, timer);
        forget(call->thread, timer);
    }
    return schedule_pass(call);
}

/* The next program may run without an engine. If it has one, the real alarm must not go off before that takes over. */
void timers_before_leaving(struct thread *thread, bool by_exec) {
    enum { LEAST_SECONDS = 5 };
    struct family *family = family_of(member_of(thread));
    const struct timer *alarm = find(thread, INTERVAL_TIMER, ITIMER_REAL);
    family->alarm_deadline = by_exec && alarm != NULL && alarm->deadline != NEVER ? alarm->deadline : 0;
    if (family->alarm_deadline != 0) {
        uint64_t left = time_left(thread, alarm);
        family->alarm_period = alarm->period;
        struct itimerval real = {time_to_timeval(alarm->period),
                                 time_to_timeval(left > LEAST_SECONDS * SECOND ? left : LEAST_SECONDS * SECOND)};
        sys(SYS_setitimer, ITIMER_REAL, &real, 0);
    }
    EACH_TIMER(timer, thread) {
        if (timer->kind == TIMER_FILE) {
            leave_file_to_kernel(thread, timer);
        }
    }
}

/* Also after one that has failed. */
void timers_after_exec(struct thread *thread) {
    const struct family *family = family_of(member_of(thread));
    if (family->alarm_deadline != 0) {
        struct timer *alarm = interval_timer(thread, ITIMER_REAL);
        alarm->deadline = family->alarm_deadline;
        alarm->period = family->alarm_period;
        sys(SYS_setitimer, ITIMER_REAL, &(struct itimerval){0}, 0);
    }
    EACH_TIMER(timer, thread) {
        if (timer->kind == TIMER_FILE && timer->deadline != NEVER) {
            sys(SYS_timerfd_settime, timer->id, 0, &(struct itimerspec){0}, 0);
        }
    }
    publish(thread);
}
