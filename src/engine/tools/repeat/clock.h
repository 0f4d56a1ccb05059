/* Time that depends only on what the program does, in nanoseconds since the run began.
 *
 * Threads on a schedule share its clock; see core/clock.h. For those that race, each process has a clock. It moves on
 * when it is read, as instructions are executed, when a child is reaped, and when a sleep, timeout or timer runs out in
 * any process. Those take as long as they would bare: a deadline on this clock becomes one that is as far ahead on the
 * real clock. */
#pragma once

#include "engine/linux/timeouts.h"
#include "engine/tools/repeat/repeat.h"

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

/* How long it is until clock `id` shows `time`; 0 if it has. For a thread that races, call clock_read first. */
uint64_t clock_until(struct thread *thread, clockid_t id, uint64_t time);

/* How long a wait of `time` on the simulated clock really takes. Only 0 gives 0. */
static inline uint64_t clock_real_duration(uint64_t time) {
    return time != 0 ? ((time - 1) >> ledger.settings.repeat.wait_shift) + 1 : 0;
}

/* Writes a struct rusage. Returns 0 or -EFAULT. */
long clock_write_usage(uint64_t address, uint64_t used);

/* As struct run_clock has it. */
void clock_charge(struct thread *thread, uint64_t time);

/* timers.c. Calls clock_expire for timers that have gone off; its caller holds the engine's lock. */
void timers_check(void);
