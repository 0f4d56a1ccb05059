/* `--only-in` on a script's function.
 *
 * By the time that the log shows such a function, the thread has counted it in a bank that is left out. So it is
 * counted again from the log, in a bank that is reported. */
#pragma once

#include "engine/core/batch.h"

/* As in a counts_script_function. */
uint32_t chosen_patterns(const char *name);

/* A thread's bank for that. All zero is none yet. */
struct chosen_bank {
    uint64_t *counters;
    uint32_t number, pid;
};

uint64_t *chosen_counters(struct chosen_bank *bank, const struct batch *batch);

/* A chosen function has been called from outside all of them. */
void chosen_count_entry(const struct batch *batch);

/* The thread is ending. The caller holds the engine's lock. */
void chosen_release(struct chosen_bank *bank);
