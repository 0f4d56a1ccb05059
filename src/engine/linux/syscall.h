/* The system calls that the engine must see. All others go straight from translated code to the kernel.
 *
 * Such a call passes through filters: first those of the tools that watch it, in their order, then the engine's own if
 * it has one, and then the kernel. Filters run without the engine's lock. */
#pragma once

#include "engine/core/tool.h"
#include "engine/linux/state.h"

/* Filters see a call such as `open` as its twin, `openat`. The kernel gets the one that the program made. */
struct syscall {
    struct thread *thread;
    long number;
    uint64_t arguments[6];
    const struct old_syscall *made_as; /* or NULL */
    uint64_t made_with[6];
    unsigned watchers; /* that have yet to see it */
    bool runs_bare;    /* a filter may set it, to have an exec leave the engine */
};

/* Carries out a call and returns its result, or SYS_RESTART if a signal must be delivered first. */
typedef long syscall_filter(struct syscall *call);

/* Passes the call on to the next filter. */
syscall_filter syscall_pass;

/* Passes it to the kernel. */
syscall_filter syscall_forward;

/* The same, without giving way to a signal. */
long syscall_force(const struct syscall *call);

/* Comes before the tools start. */
void syscall_init(void);

/* Sends the call of that number to the tool's `filter` from now on. The caller holds the engine's lock. */
void syscall_watch(const struct tool *tool, unsigned number);

/* Sends the calls that have this one of the engine's filters there from now on. */
void syscall_divert_for(syscall_filter *filter);

/* The calls in which a thread may wait for long. Its log is read first, since a kill would lose that. */
bool syscall_may_sleep(long number);
void syscall_divert_sleeps(void);

/* Sends every call through the engine, because any may write to a page of JIT code. */
void syscall_divert_all(void);

/* The row of `old_syscalls` for that number, or NULL. */
const struct old_syscall *syscall_old_form(long number);

/* The number under which filters see that call. */
long syscall_twin(long number);

/* Takes a call from the program through all filters. The caller does not hold the engine's lock. */
long syscall_perform(struct thread *thread, long number, const uint64_t arguments[6]);
