/* Signal frames, as the x86-64 kernel lays them out. */
#pragma once

#include "engine/thread.h"

#include <sys/ucontext.h>

/* SA_RESTORER and SS_AUTODISARM, which libc's headers keep to themselves. */
enum { ACTION_HAS_RESTORER = 0x04000000 };
#define STACK_AUTODISARM (1U << 31)

/* The kernel's struct ucontext, which is shorter than libc's. */
struct signal_context {
    uint64_t flags;
    void *link;
    stack_t stack;
    mcontext_t machine;
    uint64_t mask;
};

/* The engine's stack is the real alternate stack, and ends at the struct thread. */
static inline struct thread *context_thread(const struct signal_context *context) {
    return (struct thread *)((char *)context->stack.ss_sp + context->stack.ss_size);
}

static inline uint64_t context_pc(const struct signal_context *context) {
    return context->machine.gregs[REG_RIP];
}

static inline void context_set_pc(struct signal_context *context, const void *pc) {
    context->machine.gregs[REG_RIP] = (greg_t)pc;
}

void context_get_registers(const struct signal_context *context, struct registers *registers);
void context_set_registers(struct signal_context *context, const struct registers *registers);
void context_set_trap_flag(struct signal_context *context, bool set);

/* Makes the return from the handler lead to dispatch, with the program's vector state back in place. */
void context_aim_at_dispatch(struct signal_context *context, struct thread *thread, uint64_t mask);

/* Builds the frame for the thread's pending signal, with the vector state of `context`, and points the thread's
 * registers at the handler. False if the stack has no room. The caller holds the engine's lock. */
bool frame_push(struct thread *thread, const struct signal_action *action, const struct signal_context *context);

/* Reads the frame that rt_sigreturn is given. */
bool frame_pop(struct thread *thread, struct signal_context *context);
