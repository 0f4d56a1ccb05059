/* Repeatable runs: whatever a program could learn that differs from run to run is replaced by something that does not.
 * This header is all that the rest of the engine sees. Nothing here has any effect in other runs. */
#pragma once

#include "engine/ledger.h"

#include <elf.h>
#include <signal.h>

struct task;
struct text;
struct thread;

enum { TIMEOUT_SIZES = 16 };

struct repeat_thread {
    struct task *task, *process;
    struct task *child; /* of the clone in progress */
    /* clock.c */
    uint64_t quanta;     /* of instructions, that the clock has been told of */
    uint64_t recount_at; /* the real time stamp before which the next one cannot be complete */
    /* waits.c */
    uint64_t deadline, real_deadline; /* of the last absolute wait */
    uint64_t waited[TIMEOUT_SIZES];   /* real time spent in waits that ended early, since one of that size ran out */
};

static inline bool repeatable(void) {
    return ledger.settings.repeat.enabled;
}

/* For the first thread, after syscall_init and before the program is loaded. */
void repeat_init(struct thread *thread);

/* In a new thread, whose `repeat` is a copy of its parent's, after thread_start. */
void repeat_start_child(struct thread *thread);

/* The auxiliary vector to build the program's from, in place of the engine's own. */
const Elf64_auxv_t *repeat_auxiliary(struct thread *thread, const Elf64_auxv_t *own);

/* Gives the sender of a signal the id that the program knows it by. */
void repeat_rename_sender(siginfo_t *info);

/* Turn a path in the home folder into the one that the kernel knows, and back. The first returns path->bytes, and the
 * second whether it was such a path. */
const char *repeat_real_home(struct text *path);
bool repeat_hide_home(struct text *path);

/* The next word of the thread's random stream. */
uint64_t repeat_random(struct thread *thread);

/* Reads the clock as rdtsc does. The caller holds the engine's lock. */
uint64_t repeat_time_stamp(struct thread *thread);
