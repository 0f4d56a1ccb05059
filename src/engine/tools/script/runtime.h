/* What differs between runtimes: how to learn of their compiled functions. Each has a file, and a row in script.c.
 * Callbacks may be NULL, and run with the engine's lock held. */
#pragma once

#include "engine/core/thread.h"
#include "engine/tools/script/bytecode.h"

struct script_runtime {
    /* Takes the probes that are not instructions. */
    void (*take_symbol)(union counts_probe probe, uint64_t address);
    /* The thread is about to run a probe that is visited. Code may be changed only after read_all_logs. */
    void (*visit)(struct thread *thread, union counts_probe probe);
    /* The log has a counter that is in no known code. The program may have gone on since, and reading memory that
     * is not there is fatal. */
    void (*discover)(enum counts_runtime version, uint64_t counter);
    /* The loop can be left with frames that it will go on with, as a coroutine's. */
    bool suspends_frames;
    /* It runs virtual instructions of its own, which are in no function. */
    bool has_glue;
};

extern const struct script_runtime python_runtime, lua_runtime, ruby_runtime, beam_runtime;

const struct script_runtime *runtime_of(enum counts_runtime version);

/* In a visit. The lock may be let go meanwhile. */
void read_all_logs(struct thread *thread);

/* Of a word of the program's memory, without touching it. */
bool is_readable(uint64_t address);

/* A word of the program's memory, or 0. */
uint64_t word_at(uint64_t address);
