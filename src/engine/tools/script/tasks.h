/* The frames of a runtime that switches between tasks, as BEAM does between processes.
 *
 * Their stacks move, so frames have no keys. Instead, probes say which instructions may call and which may return, and
 * where the next one lies says what they did. An exception drops frames down to the nearest of the function that
 * catches it. Each task has its own frames, which a thread takes in place of its own while it runs the task. */
#pragma once

#include "engine/tools/script/frames.h"

/* The top frame is at an instruction of that role, so the next probe must come to tasks_arrive. */
static inline void tasks_expect_move(struct frames *frames, enum counts_probe_role role) {
    frames->move = role;
    frames->top->size = 0;
}

void tasks_arrive(struct frames *frames, const struct batch *batch, enum counts_runtime version, uint64_t counter);

void tasks_resume(struct frames *frames, const struct batch *batch, uint64_t key);
void tasks_end(struct frames *frames, uint64_t key);

/* Another thread may take the task next, so the caller has had the log read. It holds the engine's lock. */
void tasks_suspend(struct frames *frames);
