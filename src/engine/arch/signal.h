/* Signal frames, as the kernel lays them out for this processor. All of it may be called in the engine's handler. */
#pragma once

#include "engine/arch/arch.h"

#include <signal.h>

/* SA_RESTORER and SS_AUTODISARM, which libc's headers keep to themselves. */
enum { ACTION_HAS_RESTORER = 0x04000000 };
#define STACK_AUTODISARM (1U << 31)

/* As rt_sigaction has it. */
struct signal_action {
    uint64_t handler, flags, restorer, mask;
};

/* What a frame says of a fault besides its siginfo. */
struct fault_detail {
    uint64_t words[3];
};

struct fault_detail fault_of_fetch(uint64_t address, bool is_present);
struct fault_detail fault_of_protection(void);

/* If going to `address` raises another fault than that of a fetch, describes it and returns true. */
bool fault_of_malformed_target(uint64_t address, siginfo_t *info, struct fault_detail *detail);

/* Runs an instruction that raises SIGILL, SIGTRAP or SIGFPE, if there is one. Returns for any other signal. */
void fault_raise(int number);

/* ---- The context that the kernel gives the engine's handler, and restores when that returns ---- */

struct signal_context;

/* Comes first in the handler: the kernel leaves it some of the program's state. */
void context_enter_handler(void);

/* The restorer for the engine's handler. */
void context_leave_handler(void);

uint64_t *context_mask(struct signal_context *context);
stack_t *context_stack(struct signal_context *context);
uint64_t context_pc(const struct signal_context *context);
void context_set_pc(struct signal_context *context, const void *pc);
void context_get_registers(const struct signal_context *context, struct registers *registers);
void context_set_registers(struct signal_context *context, const struct registers *registers);
struct fault_detail context_fault(const struct signal_context *context);
bool context_fault_is_write(const struct signal_context *context);

/* Gives it the registers that switch_resume would leave for translated code. */
void context_resume(struct signal_context *context, const struct cpu_state *state);

/* While this is on, the thread gets SIGTRAP after each instruction. */
void context_set_stepping(struct signal_context *context, bool on);

/* Makes the return from the handler lead to engine_restarted, with the program's other registers back in place. */
void context_aim_at_engine(struct signal_context *context, struct cpu_state *state);

/* Where in the engine's assembly a signal has found the thread. */
enum engine_place {
    PLACE_ELSEWHERE,
    PLACE_RESUMING,         /* in switch_resume */
    PLACE_RESUME_TRAP,      /* the same, where it traps for a pending signal */
    PLACE_AFTER_SYSCALL,    /* at an instruction that cannot fault */
    PLACE_AFTER_INTERRUPTED /* the same, in sys_interruptible, and the call has failed with EINTR */
};

enum engine_place context_place(const struct signal_context *context);

/* If copy_until_fault has faulted, makes it return, and returns true. */
bool context_end_copy(struct signal_context *context);

/* If sys_interruptible has yet to make its call, makes it return SYS_RESTART. */
void context_cancel_syscall(struct signal_context *context);

/* Whether the signal is how the processor rejects an instruction. If so, leaves `registers` as a fault does. */
bool fault_rejects_instruction(const siginfo_t *info, struct registers *registers);

/* ---- The program's frames ---- */

/* Comes once, before any frame. Returns whether handlers return through the vDSO, even if the program is not told of
 * it. */
bool frame_use_vdso(struct range vdso);

struct frame_request {
    const struct signal_action *action;
    siginfo_t info;
    struct fault_detail fault;
    uint64_t mask;   /* to go back to */
    stack_t stack;   /* likewise */
    uint64_t top;    /* of the alternate stack if the handler moves to that; else 0 */
    uint64_t bottom; /* of the alternate stack if the handler runs on that; else 0 */
};

/* Builds a frame with `registers` and the other registers of `context`, and points `registers` at the handler. False if
 * the stack has no room. The caller holds the engine's lock. */
bool frame_push(struct registers *registers, const struct signal_context *context, const struct frame_request *request);

/* Room for a copy of a frame's context. */
struct context_copy {
    _Alignas(16) char bytes[8 << 10];
};

/* Reads the frame that rt_sigreturn is given into `registers` and `copy`. NULL if it cannot be read. */
struct signal_context *frame_pop(struct registers *registers, struct context_copy *copy);

/* Keeps the engine's context, with all that it points at, in KEPT_CONTEXT_SIZE bytes that are aligned to a page. */
enum { KEPT_CONTEXT_SIZE = 16 << 10 };
void context_keep(const struct signal_context *context, void *kept);

/* Does to that and to the processor what a trap in switch_resume would, and returns the context; or NULL if it cannot.
 */
struct signal_context *context_renew(void *kept);

/* Has the kernel restore such a context. */
_Noreturn void context_restore(struct signal_context *context);
