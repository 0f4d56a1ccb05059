/* Sleeps and timeouts. One that runs out moves the clock to its deadline; one that ends early does not move it. */
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/clock.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <linux/futex.h>

enum { LOCK_PI2 = 13 };

enum notation { TIMESPEC, TIMEVAL, MILLISECONDS };

struct wait {
    unsigned argument; /* numbered from 1; 0 if the call does not wait */
    long ran_out;      /* the result that says so */
    enum notation notation;
    unsigned left; /* the argument that gets the time left: the timeout itself, or another one after a signal */
    bool absolute;
    clockid_t clock; /* of an absolute one */
};

static struct wait describe_futex(int operation) {
    clockid_t clock = operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
        return (struct wait){4, .ran_out = -ETIMEDOUT};
    case FUTEX_LOCK_PI:
        return (struct wait){4, -ETIMEDOUT, .absolute = true, .clock = CLOCK_REALTIME};
    case FUTEX_WAIT_BITSET:
    case FUTEX_WAIT_REQUEUE_PI:
    case LOCK_PI2:
        return (struct wait){4, -ETIMEDOUT, .absolute = true, .clock = clock};
    default:
        return (struct wait){0};
    }
}

static struct wait describe(const struct syscall *call) {
    const uint64_t *a = call->arguments;
    switch (call->number) {
    case SYS_nanosleep:
        return (struct wait){1, .left = 2};
    case SYS_clock_nanosleep:
        return a[1] & TIMER_ABSTIME ? (struct wait){3, .absolute = true, .clock = (clockid_t)a[0]}
                                    : (struct wait){3, .left = 4};
    case OLD_POLL:
        return (struct wait){3, .notation = MILLISECONDS};
    case OLD_EPOLL_WAIT:
    case SYS_epoll_pwait:
        return (struct wait){4, .notation = MILLISECONDS};
    case SYSCALL_EPOLL_PWAIT2:
        return (struct wait){.argument = 4};
    case SYS_ppoll:
        return (struct wait){3, .left = 3};
    case OLD_SELECT:
        return (struct wait){5, .notation = TIMEVAL, .left = 5};
    case SYS_pselect6:
        return (struct wait){5, .left = 5};
    case SYS_io_getevents:
        return (struct wait){.argument = 5};
    case SYS_rt_sigtimedwait:
        return (struct wait){3, .ran_out = -EAGAIN};
    case SYS_semtimedop:
        return (struct wait){4, .ran_out = -EAGAIN};
    case SYS_mq_timedsend:
    case SYS_mq_timedreceive:
        return (struct wait){5, -ETIMEDOUT, .absolute = true, .clock = CLOCK_REALTIME};
    case SYSCALL_FUTEX_WAITV:
        return (struct wait){4, -ETIMEDOUT, .absolute = true, .clock = (clockid_t)a[4]};
    case SYSCALL_FUTEX_WAIT:
        return (struct wait){5, -ETIMEDOUT, .absolute = true, .clock = (clockid_t)a[5]};
    default:
        return describe_futex((int)a[1]);
    }
}

/* False if there is none, or if the kernel will refuse it. */
static bool read_timeout(const struct wait *wait, uint64_t argument, uint64_t *time) {
    struct timespec given;
    if (wait->notation == MILLISECONDS) {
        *time = (uint32_t)argument * (SECOND / 1000);
        return (int32_t)argument >= 0;
    }
    if (!repeat_fetch(&given, argument, sizeof given)) {
        return false;
    }
    if (wait->notation == TIMEVAL && given.tv_nsec >= 0 && given.tv_sec >= 0 && given.tv_sec < INT32_MAX) {
        given = (struct timespec){given.tv_sec + given.tv_nsec / 1000000, given.tv_nsec % 1000000 * 1000};
    }
    return time_from_timespec(given, time);
}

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

static long wait_for(struct syscall *call, const struct wait *wait, uint64_t time) {
    struct repeat_thread *own = repeat_thread(call->thread);
    uint64_t *argument = &call->arguments[wait->argument - 1];
    uint64_t left_at = wait->left != 0 ? call->arguments[wait->left - 1] : 0;
    uint64_t now = clock_read(call->thread);
    uint64_t timeout = wait->absolute ? clock_until(call->thread, wait->clock, time) : time;
    uint64_t *waited = &own->waited[__builtin_clzll(timeout | 1) * TIMEOUT_SIZES / 64];

    struct timespec real;
    uint64_t real_timeout = clock_real_duration(timeout);
    if (wait->absolute) {
        real = time_to_timespec(real_deadline(own, time, clock_read_real(wait->clock) + real_timeout));
        *argument = (uintptr_t)&real;
    } else if (real_timeout != timeout) {
        real = time_to_timespec(real_timeout);
        real.tv_nsec /= wait->notation == TIMEVAL ? 1000 : 1;
        *argument = wait->notation == MILLISECONDS ? (real_timeout - 1) / (SECOND / 1000) + 1 : (uintptr_t)&real;
    }
    uint64_t started = clock_read_real(CLOCK_MONOTONIC);
    long result = syscall_pass(call);
    if (result == wait->ran_out) {
        clock_expire(now + timeout);
        repeat.run->log.wait_ran_out = true;
        *waited = 0;
    } else {
        uint64_t passed = add_up(waited, clock_read_real(CLOCK_MONOTONIC) - started, timeout);
        clock_expire(passed != 0 ? now + passed : 0);
    }
    if (left_at != 0 && (wait->left == wait->argument || result == -EINTR)) {
        uint64_t passed = clock_peek(call->thread) - now;
        struct timespec left = time_to_timespec(passed < timeout ? timeout - passed : 0);
        left.tv_nsec /= wait->notation == TIMEVAL ? 1000 : 1;
        guest_write(left_at, &left, sizeof left);
    }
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
    struct wait wait = describe(call);
    uint64_t time = 0;
    bool waits = wait.argument != 0 && read_timeout(&wait, call->arguments[wait.argument - 1], &time) && time != 0;
    long result = waits ? wait_for(call, &wait, time) : syscall_pass(call);
    return call->number == SYS_rt_sigtimedwait ? rename_sender_at(result, call->arguments[1]) : result;
}
