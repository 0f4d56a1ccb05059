/* Simulated time on a schedule. One tool decides when threads run, and so keeps the time. Another shows the program its
 * clocks. This is all that they know of each other. Times are in nanoseconds, and no function needs the lock. */
#pragma once

#include "engine/core/thread.h"

#include <time.h>

enum { INSTRUCTIONS_PER_NS = 4, ITERATIONS_PER_NS = 16 };

struct run_clock {
    /* From the first, for a thread that `is_scheduled`: the time since the run began, once the thread has spent `cost`.
     */
    uint64_t (*read)(struct thread *thread, uint64_t cost);

    /* From the second: the thread has had the processor for so much longer. */
    void (*charge)(struct thread *thread, uint64_t time);
    /* From the second: how long it is until the program's clock `id` shows `time`; 0 if it has. */
    uint64_t (*until)(struct thread *thread, clockid_t id, uint64_t time);
};
