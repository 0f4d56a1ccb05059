/* The engine's assembly, and the places in it that a signal handler must recognise. */
#pragma once

#include "engine/x86_64/slots.h"

#include <stddef.h>
#include <stdint.h>

struct thread;

/* Translated code jumps here. switch_enter saves the program's registers and calls dispatch_exit. */
extern const char switch_enter[], switch_miss[], switch_syscall[];

/* Loads the program's registers and goes to SLOT_RESUME; or, if a signal is pending, traps so that it is delivered.
 * A signal anywhere up to switch_resume_end counts as one at SLOT_RESUME. */
_Noreturn void switch_resume(struct thread *thread);
extern const char switch_resume_trapped[], switch_resume_end[];

/* switch_syscall has spilled rcx from `spilled` on, makes the call at `instruction`, and is over at `end`. */
extern const char switch_syscall_spilled[], switch_syscall_instruction[], switch_syscall_returned[],
    switch_syscall_end[];

/* Drops the engine's stack and calls dispatch. `switch_restart_here` does so given only the thread, in rsp. */
_Noreturn void switch_restart(struct thread *thread);
extern const char switch_restart_here[];

/* Just past the system call in sys_call. */
extern const char sys_call_returned[];

/* Makes a system call unless a signal is pending, in which case it returns SYS_RESTART. A handler that finds the
 * thread between `check` and `instruction` sends it to `restart`. */
long sys_interruptible(struct thread *thread, long number, const uint64_t arguments[6]);
extern const char sys_interruptible_check[], sys_interruptible_instruction[], sys_interruptible_returned[];
extern const char sys_interruptible_restart[];

/* clone or clone3, with the child's stack pointer at its struct thread. The child calls clone_start. */
long sys_clone(long number, const uint64_t arguments[6]);

/* Sets *released to 1 and ends the thread, touching no memory in between. */
_Noreturn void sys_exit_thread(int *released, long status);

_Noreturn void sys_sigreturn(void *context);
void sys_sigreturn_trampoline(void);

/* Copies memory and returns how many bytes are left. A handler that finds it faulting moves on to `done`. */
size_t copy_until_fault(void *to, const void *from, size_t size);
extern const char copy_until_fault_instruction[], copy_until_fault_done[];
