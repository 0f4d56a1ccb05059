/* The ways between translated code, the engine and the kernel. None of this needs the engine's lock. */
#pragma once

#include "engine/arch/arch.h"

/* ---- The engine supplies these. Each runs on the thread's engine stack, without the lock. ---- */

/* Translated code has stopped, for the reason in the scratch's `exit`. It goes on at `resume` when this returns. */
void engine_entered(struct cpu_state *cpu);

/* Goes on at the program's `pc`. */
_Noreturn void engine_restarted(struct cpu_state *cpu);

/* switch_resume has found a signal pending, and traps if this returns. */
void engine_signalled(struct cpu_state *cpu);

/* A child of sys_clone has begun, with all signals blocked. */
_Noreturn void engine_cloned(struct cpu_state *cpu);

/* ---- Into translated code ---- */

/* Loads the program's registers and goes to the scratch's `resume`; or, if a signal is pending, traps so that it is
 * delivered. A signal anywhere on the way counts as one at `resume`. */
_Noreturn void switch_resume(struct cpu_state *cpu);

/* Drops all that is on the engine's stack, and calls engine_restarted. */
_Noreturn void switch_restart(struct cpu_state *cpu);

/* ---- The program's system calls ---- */

/* No call has a number this large. */
enum { SYSCALL_LIMIT = 512 };

/* Newer than the oldest headers that tally is built with. */
enum {
    SYSCALL_EPOLL_PWAIT2 = 441,
    SYSCALL_LANDLOCK_RESTRICT_SELF = 446,
    SYSCALL_FUTEX_WAITV = 449,
    SYSCALL_FCHMODAT2 = 452,
    SYSCALL_FUTEX_WAIT = 455,
    SYSCALL_MSEAL = 462,
};

/* Calls that only some ports of Linux have, and that have no twin among those that all have. Their arguments are those
 * of the calls of the same names. */
enum {
    OLD_ALARM = SYSCALL_LIMIT,
    OLD_DUP2,
    OLD_EPOLL_WAIT,
    OLD_FUTIMESAT, /* also utime and utimes */
    OLD_GETDENTS,
    OLD_POLL,
    OLD_SELECT,
    OLD_TIME,
    SYSCALL_OF_PROCESSOR, /* see syscall_of_processor */
    KNOWN_SYSCALLS
};

/* A call that only some ports have, as the call that the engine takes it for. */
struct old_syscall {
    uint16_t number, taken_for;
    uint8_t places[6];    /* for each of its arguments, 1 + the place that the other call has it in; 0 past the last */
    int32_t constants[6]; /* the other call's remaining arguments */
};

/* Up to one with no `taken_for`. */
extern const struct old_syscall old_syscalls[];

/* Sends the call of that number to the engine from now on. All others go straight from translated code to the kernel.
 */
void syscall_divert(unsigned number);

/* The same for all numbers from SYSCALL_LIMIT on. */
void syscall_divert_unknown(void);

/* Fills `arguments` from the registers, and returns the number. */
long syscall_read(const struct registers *registers, uint64_t arguments[6]);

/* Leaves the registers as the kernel does. `pc` is past the call already. */
void syscall_return(struct registers *registers, long result);

/* Carries out a call about the processor's state if it concerns the engine. False if it is the kernel's to make. */
bool syscall_of_processor(struct scratch *scratch, const uint64_t arguments[6], long *result);

/* Whether `pc` is in the routine that makes the calls which are not diverted. */
bool syscall_routine_holds(uint64_t pc);

/* For a thread that was stopped there: makes the registers the program's, and returns whether the call was made. */
bool syscall_routine_recover(struct scratch *scratch, uint64_t pc);

/* ---- The engine's own ---- */

/* What sys_interruptible returns when a signal came first. It is the kernel's ERESTARTSYS, which no call returns. */
enum { SYS_RESTART = -512 };

/* Makes a system call unless a signal is pending. A copy of its first INTERRUPTIBLE_SIZE bytes works at any address. */
enum { INTERRUPTIBLE_SIZE = 256 };
long sys_interruptible(struct cpu_state *cpu, long number, const uint64_t arguments[6]);

/* clone or clone3, with the child's stack pointer at its struct cpu_state. */
long sys_clone(long number, const uint64_t arguments[6]);

/* Sets *released to 1 and ends the thread, touching no memory in between. */
_Noreturn void sys_exit_thread(int *released, long status);
