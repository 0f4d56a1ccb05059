/* Where system calls keep their timeouts, and how they write times. Times here are in nanoseconds. */
#pragma once

#include "engine/linux/syscall.h"

#include <sys/time.h>
#include <time.h>

#define SECOND UINT64_C(1000000000)

enum { FUTEX_COMMAND_LOCK_PI2 = 13 }; /* newer than the oldest headers that tally is built with */

enum notation { TIMESPEC, TIMEVAL, MILLISECONDS };

struct timeout {
    unsigned argument; /* numbered from 1; 0 if the call has none */
    long ran_out;      /* the result that says so */
    enum notation notation;
    unsigned left; /* the argument that gets the time left: the timeout itself, or another one after a signal */
    bool absolute;
    clockid_t clock; /* of an absolute one */
};

struct timeout timeout_of(const struct syscall *call);

enum timeout_reading { TIMEOUT_GIVEN, TIMEOUT_ENDLESS, TIMEOUT_REFUSED };

enum timeout_reading timeout_read(const struct timeout *timeout, const struct syscall *call, uint64_t *time);

/* For a call with these arguments that has ended with `result`: tells the program the time left, if the kernel would.
 */
void timeout_tell_left(const struct timeout *timeout, const uint64_t arguments[6], long result, uint64_t left);

/* Times of more than a century are all the same, so that sums cannot overflow. False if the kernel would refuse it. */
bool time_from_timespec(struct timespec time, uint64_t *nanoseconds);
bool time_from_timeval(struct timeval time, uint64_t *nanoseconds);

static inline struct timespec time_to_timespec(uint64_t time) {
    return (struct timespec){(time_t)(time / SECOND), (long)(time % SECOND)};
}

static inline struct timeval time_to_timeval(uint64_t time) {
    return (struct timeval){(time_t)(time / SECOND), (long)(time % SECOND / 1000)};
}

uint64_t time_of_real_clock(clockid_t id);

/* A negative clock id holds the complement of a pid or a descriptor, above three bits that say which. */
enum { CLOCK_ID_SHIFT = 3, CLOCK_ID_KIND = 7, CLOCK_ID_OF_DESCRIPTOR = 3, CLOCK_ID_OF_THREAD = 4 };

static inline bool clock_counts_cpu(clockid_t id) {
    return id < 0 ? (id & CLOCK_ID_KIND) != CLOCK_ID_OF_DESCRIPTOR
                  : id == CLOCK_PROCESS_CPUTIME_ID || id == CLOCK_THREAD_CPUTIME_ID;
}

/* For a clock that counts the time of the processor. */
static inline bool clock_is_of_thread(clockid_t id) {
    return id < 0 ? id & CLOCK_ID_OF_THREAD : id == CLOCK_THREAD_CPUTIME_ID;
}

/* The clock that a timerfd goes by. */
clockid_t clock_of_timer_file(int fd);
