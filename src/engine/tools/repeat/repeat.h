/* Repeatable runs: whatever a program could learn that differs from run to run is replaced by something that does not.
 * syscalls.c lists the calls that are changed. Functions here run without the engine's lock, except where said. */
#pragma once

#include "engine/arch/emulate.h"
#include "engine/linux/syscall.h"

enum { TIMEOUT_SIZES = 16 };

struct repeat_thread {
    struct task *task, *process;
    struct task *child;          /* of the clone in progress */
    uint64_t child_id_places[2]; /* where the kernel may write its id for it, or 0 */
    /* clock.c */
    uint64_t quanta;     /* of instructions, that the clock has been told of */
    uint64_t recount_at; /* the real time stamp before which the next one cannot be complete */
    uint64_t read_at;    /* on a schedule: the fuel that it had used by its latest reading */
    uint32_t stretches;  /* of work between two readings, that were long */
    /* waits.c */
    uint64_t deadline, real_deadline; /* of the last absolute wait */
    uint64_t waited[TIMEOUT_SIZES];   /* real time spent in waits that ended early, since one of that size ran out */
};

/* What the tool keeps for the process. */
extern struct repeat {
    struct run *run;
    bool estranged; /* in another pid namespace, or cut off from the run: real ids say nothing about tasks */
    bool is_python;
    uint64_t undated; /* dates.c: a set of descriptors that are known to be no files */
    struct machine machine;

    /* The engine's lock guards the rest. */
    struct array lead_ins; /* clock.c */
    uint32_t renewals;     /* when those were found */
    uint64_t time_stamps;
    struct array listings; /* listings.c */
    struct array timers;   /* timers.c: those that are armed */
    struct map clocks_of_posix_timers;
    Elf64_auxv_t auxiliary[24]; /* auxiliary.c */
    uint64_t first_random[2];
} repeat;

extern struct tool repeat_tool;

static inline struct repeat_thread *repeat_thread(const struct thread *thread) {
    return tool_state(&repeat_tool, thread);
}

/* The auxiliary vector to build the program's from, in place of the engine's own. */
const Elf64_auxv_t *repeat_auxiliary(struct thread *thread, const Elf64_auxv_t *own);

/* Gives the sender of a signal the id that the program knows it by. */
void repeat_rename_sender(siginfo_t *info);

/* Turn a path that leads through a folder with a fixed name into the one that the kernel knows, and back. The second
 * returns whether it was such a path. */
void repeat_real_path(struct text *path);
bool repeat_hide_path(struct text *path, bool is_code);

/* The first for each path in a text. False if they do not fit. */
bool repeat_real_word(char *word, size_t capacity);

/* The next word of the thread's random stream. */
uint64_t repeat_random(struct thread *thread);

/* Reads the clock as the processor's counter shows it. The caller holds the engine's lock. */
uint64_t repeat_time_stamp(struct cpu_state *cpu);
