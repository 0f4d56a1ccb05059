/* Sleeps, and calls that have a timeout, such as poll. Each attempt is the same call with a timeout of 0. */
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/schedule/syscalls.h"

#include <poll.h>
#include <string.h>
#include <sys/sem.h>

enum { SETS = 3, MOST_SELECTED = 1 << 16 };

struct timed_wait {
    struct wait wait;
    struct timeout timeout;
    /* select empties its sets when nothing is ready. */
    size_t set_size;
    uint8_t sets[SETS][MOST_SELECTED / 8];
};

static bool is_select(const struct syscall *call) {
    return call->number == OLD_SELECT || call->number == SYS_pselect6;
}

static bool is_poll(const struct syscall *call) {
    return call->number == OLD_POLL || call->number == SYS_ppoll;
}

static bool is_epoll(const struct syscall *call) {
    return call->number == OLD_EPOLL_WAIT || call->number == SYS_epoll_pwait || call->number == SYSCALL_EPOLL_PWAIT2;
}

/* The argument that leads to the signal mask to wait with, numbered from 1; or 0. */
static unsigned mask_argument(const struct syscall *call) {
    return call->number == SYS_ppoll                          ? 4
           : call->number == SYS_pselect6                     ? 6
           : is_epoll(call) && call->number != OLD_EPOLL_WAIT ? 5
                                                              : 0;
}

/* False if the kernel will refuse the call. */
static bool read_masks(struct wait *wait) {
    const struct syscall *call = wait->call;
    if (call->number == SYS_rt_sigtimedwait) {
        return call->arguments[0] != 0 && guest_read(&wait->awaited_signals, call->arguments[0], sizeof wait->mask);
    }
    unsigned argument = mask_argument(call);
    uint64_t place[2] = {0}; /* its address and size */
    if (call->number == SYS_pselect6) {
        if (call->arguments[argument - 1] != 0 && !guest_read(place, call->arguments[argument - 1], sizeof place)) {
            return false;
        }
    } else if (argument != 0) {
        memcpy(place, &call->arguments[argument - 1], sizeof place);
    }
    wait->replaces_mask = place[0] != 0;
    return place[0] == 0 || (place[1] == sizeof wait->mask && guest_read(&wait->mask, place[0], sizeof wait->mask));
}

/* The kernel reads no more than the table of descriptors has, so a set may end before the call says. */
static void save_sets(struct timed_wait *own) {
    const uint64_t *a = own->wait.call->arguments;
    uint32_t count = (uint32_t)a[0] < MOST_SELECTED ? a[0] : MOST_SELECTED;
    own->set_size = is_select(own->wait.call) ? (count + 63) / 64 * sizeof(uint64_t) : 0;
    for (int i = 0; i < SETS; i++) {
        memset(own->sets[i], 0, own->set_size);
        if (a[1 + i] != 0 && own->set_size != 0) {
            guest_read(own->sets[i], a[1 + i], own->set_size);
        }
    }
}

/* Only bytes that had a bit are written, so nothing beyond a short set is. */
static void restore_sets(const struct timed_wait *own) {
    for (int i = 0; i < SETS; i++) {
        size_t size = own->set_size;
        while (size > 0 && own->sets[i][size - 1] == 0) {
            size--;
        }
        if (size > 0) {
            guest_write(own->wait.call->arguments[1 + i], own->sets[i], size);
        }
    }
}

static long attempt_at_once(struct wait *wait) {
    const struct timed_wait *own = (const struct timed_wait *)wait;
    struct syscall call = *wait->call;
    struct timespec zero = {0};
    if (call.number == SYS_semop || (call.made_as != NULL && call.number == SYS_ppoll)) { /* these have no timeout */
        call.number = call.number == SYS_semop ? SYS_semtimedop : call.number;
        call.made_as = NULL;
    }
    call.arguments[own->timeout.argument - 1] = own->timeout.notation == MILLISECONDS ? 0 : (uintptr_t)&zero;
    if (wait->replaces_mask) {
        call.arguments[mask_argument(&call) - 1] = 0;
    }
    long result = schedule_pass(&call);
    if (result == own->timeout.ran_out && roster->now < wait->deadline) {
        restore_sets(own);
    }
    return result == own->timeout.ran_out ? WOULD_BLOCK : result == -EINTR ? SYS_RESTART : result;
}

static bool is_inside(struct wait *wait) {
    const struct timed_wait *own = (const struct timed_wait *)wait;
    const uint64_t *a = wait->call->arguments;
    bool inside = !is_epoll(wait->call) || reach_is_inside((int)a[0]);
    struct pollfd polled;
    for (uint32_t i = 0; inside && is_poll(wait->call) && i < (uint32_t)a[1]; i++) {
        inside = guest_read(&polled, a[0] + i * sizeof polled, sizeof polled) &&
                 (polled.fd < 0 || reach_is_inside(polled.fd));
    }
    for (int fd = 0; inside && (size_t)fd < own->set_size * 8; fd++) {
        inside = !((own->sets[0][fd / 8] | own->sets[1][fd / 8] | own->sets[2][fd / 8]) >> fd % 8 & 1) ||
                 reach_is_inside(fd);
    }
    return inside;
}

/* Such an operation fails with the same error as a timeout. */
static bool refuses_to_wait(const struct syscall *call) {
    struct sembuf operation = {0};
    bool is_semaphore = call->number == SYS_semop || call->number == SYS_semtimedop;
    for (uint32_t i = 0; is_semaphore && i < (uint32_t)call->arguments[2] && !(operation.sem_flg & IPC_NOWAIT); i++) {
        is_semaphore = guest_read(&operation, call->arguments[1] + i * sizeof operation, sizeof operation);
    }
    return operation.sem_flg & IPC_NOWAIT;
}

static uint64_t time_until(uint64_t deadline) {
    return deadline > roster->now ? deadline - roster->now : 0;
}

static long poll_once(struct timed_wait *own) {
    struct syscall *call = own->wait.call;
    long result = schedule_pass(call);
    if (result == own->timeout.ran_out) {
        polls_note_vain(&own->wait);
        spin_note(call->thread, SPIN_CALL);
    }
    return result;
}

long schedule_timed_wait(struct syscall *call) {
    struct timed_wait own;
    own.timeout = timeout_of(call);
    own.wait = (struct wait){call, attempt_at_once, is_inside, ON_DATA | ON_ROOM, NEVER, own.timeout.ran_out};
    if (call->number == SYS_semop) {
        own.timeout = timeout_of(&(struct syscall){.number = SYS_semtimedop});
    } else if (!turn_deadline(call, &own.timeout, &own.wait.deadline) || !read_masks(&own.wait)) {
        return schedule_pass(call);
    }
    save_sets(&own);
    if (own.wait.deadline <= roster->now && !own.timeout.absolute) {
        return poll_once(&own);
    }
    if (call->number == SYS_rt_sigtimedwait || (is_poll(call) && (uint32_t)call->arguments[1] == 0)) {
        own.wait.wants = 0;
        own.wait.is_inside = NULL;
    }
    own.wait.restarts = own.timeout.absolute;
    long result = attempt_at_once(&own.wait);
    if (result == WOULD_BLOCK) {
        result = refuses_to_wait(call) ? -EAGAIN : turn_wait(&own.wait);
    }
    for (int i = 0; result == 0 && i < SETS && own.set_size != 0; i++) { /* a signal kept the last attempt from it */
        memset(own.sets[i], 0, own.set_size);
        if (call->thread->cpu.signal_pending && call->arguments[1 + i] != 0) {
            guest_write(call->arguments[1 + i], own.sets[i], own.set_size);
        }
    }
    if (own.wait.deadline != NEVER && result != SYS_RESTART) {
        timeout_tell_left(&own.timeout, call->arguments, result, time_until(own.wait.deadline));
    }
    return result;
}

/* The kernel judges the clock. One that counts the processor's time is taken to keep pace with the run. */
long schedule_sleep(struct syscall *call) {
    struct timeout timeout = timeout_of(call);
    struct wait wait = {call};
    if (!turn_deadline(call, &timeout, &wait.deadline) || wait.deadline == NEVER) {
        return schedule_pass(call);
    }
    clockid_t clock = call->number == SYS_clock_nanosleep ? (clockid_t)call->arguments[0] : CLOCK_MONOTONIC;
    bool is_usual = clock == CLOCK_MONOTONIC || clock == CLOCK_REALTIME;
    long result = is_usual ? 0 : sys(SYS_clock_nanosleep, clock, TIMER_ABSTIME, &(struct timespec){0});
    result = result == 0 ? turn_wait(&wait) : result;
    timeout_tell_left(&timeout, call->arguments, result, time_until(wait.deadline));
    return result;
}

long schedule_yield(struct syscall *call) {
    spin_note(call->thread, SPIN_CALL);
    return 0;
}
