#include "engine/linux/timeouts.h"

#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"

#include <linux/futex.h>

#define LONGEST (4000000000 * SECOND)

static struct timeout timeout_of_futex(int operation) {
    clockid_t clock = operation & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    switch (operation & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
        return (struct timeout){4, .ran_out = -ETIMEDOUT};
    case FUTEX_LOCK_PI:
        return (struct timeout){4, -ETIMEDOUT, .absolute = true, .clock = CLOCK_REALTIME};
    case FUTEX_WAIT_BITSET:
    case FUTEX_WAIT_REQUEUE_PI:
    case FUTEX_COMMAND_LOCK_PI2:
        return (struct timeout){4, -ETIMEDOUT, .absolute = true, .clock = clock};
    default:
        return (struct timeout){0};
    }
}

struct timeout timeout_of(const struct syscall *call) {
    const uint64_t *a = call->arguments;
    switch (call->number) {
    case SYS_nanosleep:
        return (struct timeout){1, .left = 2};
    case SYS_clock_nanosleep:
        return a[1] & TIMER_ABSTIME ? (struct timeout){3, .absolute = true, .clock = (clockid_t)a[0]}
                                    : (struct timeout){3, .left = 4};
    case OLD_POLL:
        return (struct timeout){3, .notation = MILLISECONDS};
    case OLD_EPOLL_WAIT:
    case SYS_epoll_pwait:
        return (struct timeout){4, .notation = MILLISECONDS};
    case SYSCALL_EPOLL_PWAIT2:
        return (struct timeout){.argument = 4};
    case SYS_ppoll:
        return (struct timeout){3, .left = 3};
    case OLD_SELECT:
        return (struct timeout){5, .notation = TIMEVAL, .left = 5};
    case SYS_pselect6:
        return (struct timeout){5, .left = 5};
    case SYS_io_getevents:
        return (struct timeout){.argument = 5};
    case SYS_rt_sigtimedwait:
        return (struct timeout){3, .ran_out = -EAGAIN};
    case SYS_semtimedop:
        return (struct timeout){4, .ran_out = -EAGAIN};
    case SYS_mq_timedsend:
    case SYS_mq_timedreceive:
        return (struct timeout){5, -ETIMEDOUT, .absolute = true, .clock = CLOCK_REALTIME};
    case SYSCALL_FUTEX_WAITV:
        return (struct timeout){4, -ETIMEDOUT, .absolute = true, .clock = (clockid_t)a[4]};
    case SYSCALL_FUTEX_WAIT:
        return (struct timeout){5, -ETIMEDOUT, .absolute = true, .clock = (clockid_t)a[5]};
    case SYS_futex:
        return timeout_of_futex((int)a[1]);
    default:
        return (struct timeout){0};
    }
}

enum timeout_reading timeout_read(const struct timeout *timeout, const struct syscall *call, uint64_t *time) {
    uint64_t argument = timeout->argument != 0 ? call->arguments[timeout->argument - 1] : 0;
    struct timespec given;
    if (timeout->notation == MILLISECONDS) {
        *time = (uint32_t)argument * (SECOND / 1000);
        return (int32_t)argument >= 0 ? TIMEOUT_GIVEN : TIMEOUT_ENDLESS;
    }
    if (argument == 0 || !guest_read(&given, argument, sizeof given)) {
        return argument == 0 ? TIMEOUT_ENDLESS : TIMEOUT_REFUSED;
    }
    if (timeout->notation == TIMEVAL && given.tv_nsec >= 0 && given.tv_sec >= 0 && given.tv_sec < INT32_MAX) {
        given = (struct timespec){given.tv_sec + given.tv_nsec / 1000000, given.tv_nsec % 1000000 * 1000};
    }
    return time_from_timespec(given, time) ? TIMEOUT_GIVEN : TIMEOUT_REFUSED;
}

void timeout_tell_left(const struct timeout *timeout, const uint64_t arguments[6], long result, uint64_t left) {
    uint64_t address = timeout->left != 0 ? arguments[timeout->left - 1] : 0;
    if (address != 0 && (timeout->left == timeout->argument || result == -EINTR)) {
        struct timespec time = time_to_timespec(left);
        time.tv_nsec /= timeout->notation == TIMEVAL ? 1000 : 1;
        guest_write(address, &time, sizeof time);
    }
}

bool time_from_timespec(struct timespec time, uint64_t *nanoseconds) {
    *nanoseconds = (uint64_t)time.tv_sec < LONGEST / SECOND ? time.tv_sec * SECOND + time.tv_nsec : LONGEST;
    return time.tv_sec >= 0 && (uint64_t)time.tv_nsec < SECOND;
}

bool time_from_timeval(struct timeval time, uint64_t *nanoseconds) {
    bool fits = (uint64_t)time.tv_usec < SECOND / 1000;
    return time_from_timespec((struct timespec){time.tv_sec, fits ? time.tv_usec * 1000 : -1}, nanoseconds);
}

uint64_t time_of_real_clock(clockid_t id) {
    struct timespec now = {0};
    sys(SYS_clock_gettime, id, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

/* The descriptor may have been inherited or duplicated, so only the kernel knows. */
clockid_t clock_of_timer_file(int fd) {
    struct text text;
    text_set(&text, "/proc/self/fdinfo/");
    int info = sys_open_to_read(text_add_number(&text, (uint32_t)fd));
    text_read(&text, info);
    sys(SYS_close, info);
    for (const char *cursor = text.bytes; *cursor != '\0'; cursor++) {
        if (starts_with(cursor, "clockid: ")) {
            return (clockid_t)parse_number(&(const char *){cursor + sizeof "clockid:"}, 10);
        }
    }
    return CLOCK_MONOTONIC;
}
