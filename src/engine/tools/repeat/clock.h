/* Time that depends only on what the program does.
 *
 * Each process has a clock, in nanoseconds since the run began. It moves on when it is read, as instructions are
 * executed, when a child is reaped, and when a sleep, timeout or timer runs out in any process. Those take as long as
 * they would bare: a deadline on this clock becomes one that is as far ahead on the real clock. */
#pragma once

#include "engine/tools/repeat/repeat.h"

#include <time.h>

#define SECOND UINT64_C(1000000000)

#define START_DATE (ledger.settings.repeat.date_ns)
#define START_UPTIME (1000 * SECOND)

/* Reads the process's clock. The caller does not hold the engine's lock. */
uint64_t clock_read(struct thread *thread);

/* The same, but the look takes no time. */
uint64_t clock_peek(struct thread *thread);

/* Moves a clock forward to `time`, unless it is past that. */
void clock_reach(uint64_t *clock, uint64_t time);

/* Tells all processes that `deadline` has passed. */
void clock_expire(uint64_t deadline);

/* The id as the kernel knows it: that of a CPU clock may have a pid in it. */
clockid_t clock_real_id(clockid_t id);
bool clock_counts_cpu(clockid_t id);

/* How long it is until clock `id` shows `time`; 0 if it has. Call clock_read first. */
uint64_t clock_until(struct thread *thread, clockid_t id, uint64_t time);

/* How long a wait of `time` on the simulated clock really takes. Only 0 gives 0. */
static inline uint64_t clock_real_duration(uint64_t time) {
    return time != 0 ? ((time - 1) >> ledger.settings.repeat.wait_shift) + 1 : 0;
}

uint64_t clock_read_real(clockid_t id);

/* Writes a struct rusage. Returns 0 or -EFAULT. */
long clock_write_usage(uint64_t address, uint64_t used);

/* Times of more than a century are all the same, so that sums cannot overflow. False if the kernel would refuse it. */
bool time_from_timespec(struct timespec time, uint64_t *nanoseconds);

static inline struct timespec time_to_timespec(uint64_t time) {
    return (struct timespec){(time_t)(time / SECOND), (long)(time % SECOND)};
}

/* timers.c. Calls clock_expire for timers that have gone off; its caller holds the engine's lock. */
void timers_check(void);
