/* The program's seccomp filters.
 *
 * In the kernel, a filter would judge the engine's calls, and those that the engine makes in place of the program's. So
 * the engine runs the filters itself, on each call as it was made. The kernel gets a stand-in for each, which allows
 * every call but for two kinds:
 *
 * - A call with a certain mark in its last arguments gets the verdict in its first. That is how traps and kills happen.
 * - A call from the gate, a copy of sys_interruptible at a fixed address, meets the real filter. That is how a tracer,
 * a listener or the audit log hears of it.
 *
 * Each function acts for the calling thread. None needs the lock, except where said. */
#pragma once

#include "engine/arch/switch.h"
#include "engine/core/thread.h"

#include <linux/seccomp.h>

/* All of a thread's filters, oldest first. It never changes, and holds no pointers. */
struct filter_chain {
    uint32_t size; /* with this header */
    uint32_t is_strict;
};

struct thread_seccomp {
    const struct filter_chain *chain; /* or NULL; another thread may replace it */
    bool is_supervised;               /* the call under way, `number`, must go through the gate */
    bool is_doomed;                   /* it has got `verdict`, which kills */
    long number;
    uint32_t verdict;
};

/* Takes a call from the program through its filters, and then through syscall_perform. `made_number` is what
 * sys_interruptible needs to make the call in the same way. */
long seccomp_perform(struct thread *thread, long number, const uint64_t arguments[6], const struct seccomp_data *made,
                     long made_number);

/* sys_interruptible, or the gate if the call needs that. `thread` may be NULL. */
typeof(sys_interruptible) *seccomp_way_in(const struct thread *thread, long number);

/* The place in sys_interruptible that `pc` stands for, if it is in the gate. Otherwise `pc`. */
uint64_t seccomp_unalias(uint64_t pc);

/* Comes just before a thread or process exits, and does not return if that is for a verdict. */
void seccomp_carry_out_doom(const struct thread *thread);

/* Gives the first thread the chain that it had before an exec. The caller holds the engine's lock. */
void seccomp_inherit(struct thread *thread, const void *chain, size_t size);

/* Comes just before the exec of a program that will run bare, and gives the kernel the filters themselves. False if it
 * refuses one. */
bool seccomp_hand_over(struct thread *thread);
