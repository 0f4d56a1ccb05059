#include "engine/x86_64/frame.h"

#include "engine/linux/guest.h"
#include "engine/x86_64/switch.h"

enum { RED_ZONE = 128, LEGACY_VECTOR_STATE = 512 };

struct frame {
    uint64_t return_address;
    struct signal_context context;
    siginfo_t info;
};

static const uint8_t saved_as[REG_COUNT] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                            REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

void context_get_registers(const struct signal_context *context, struct registers *registers) {
    for (int i = 0; i < REG_COUNT; i++) {
        registers->r[i] = context->machine.gregs[saved_as[i]];
    }
    registers->flags = context->machine.gregs[REG_EFL];
    registers->pc = context_pc(context);
}

void context_set_registers(struct signal_context *context, const struct registers *registers) {
    for (int i = 0; i < REG_COUNT; i++) {
        context->machine.gregs[saved_as[i]] = (greg_t)registers->r[i];
    }
    context->machine.gregs[REG_EFL] = (greg_t)registers->flags;
    context->machine.gregs[REG_RIP] = (greg_t)registers->pc;
}

void context_set_trap_flag(struct signal_context *context, bool set) {
    greg_t *flags = &context->machine.gregs[REG_EFL];
    *flags = set ? *flags | FLAG_TRAP : *flags & ~FLAG_TRAP;
}

void context_aim_at_dispatch(struct signal_context *context, struct thread *thread, uint64_t mask) {
    context_set_pc(context, switch_restart_here);
    context->machine.gregs[REG_RSP] = (greg_t)thread;
    context->machine.gregs[REG_EFL] = FLAGS_AT_START;
    context->stack = (stack_t){.ss_sp = (char *)thread - THREAD_STACK, .ss_size = THREAD_STACK};
    context->mask = mask;
}

/* The kernel describes the extended state in bytes that the legacy area leaves to software. */
static size_t vector_state_size(const void *state) {
    const struct _fpx_sw_bytes *software = (const void *)((const char *)state + LEGACY_VECTOR_STATE - sizeof *software);
    return software->magic1 == FP_XSTATE_MAGIC1 ? software->extended_size : LEGACY_VECTOR_STATE;
}

bool frame_push(struct thread *thread, const struct signal_action *action, const struct signal_context *context) {
    struct registers *registers = &thread->registers;
    struct thread_signals *signals = &thread->signals;
    const struct signal_event *event = &signals->event;
    bool nested = signals_on_stack(&signals->stack, registers->r[RSP]);
    bool enters = (action->flags & SA_ONSTACK) && signals->stack.ss_size != 0 && !nested;
    uint64_t top = enters ? (uintptr_t)signals->stack.ss_sp + signals->stack.ss_size : registers->r[RSP] - RED_ZONE;
    size_t vector_size = vector_state_size(context->machine.fpregs);
    uint64_t vectors = (top - vector_size) & -UINT64_C(64);
    uint64_t address = ((vectors - sizeof(struct frame)) & -UINT64_C(16)) - 8;
    if (!(action->flags & ACTION_HAS_RESTORER) || ((nested || enters) && address <= (uintptr_t)signals->stack.ss_sp)) {
        return false;
    }
    struct frame frame = {action->restorer, *context, event->info};
    repeat_rename_sender(&frame.info);
    context_set_registers(&frame.context, registers);
    frame.context.stack = signals->stack;
    frame.context.mask = event->mask | signals->blocked;
    frame.context.machine.fpregs = (fpregset_t)vectors;
    frame.context.machine.gregs[REG_OLDMASK] = (greg_t)frame.context.mask;
    frame.context.machine.gregs[REG_TRAPNO] = (greg_t)event->trap;
    frame.context.machine.gregs[REG_ERR] = (greg_t)event->error;
    frame.context.machine.gregs[REG_CR2] = (greg_t)event->fault_address;
    if (!guest_write_locked(vectors, context->machine.fpregs, vector_size) ||
        !guest_write_locked(address, &frame, sizeof frame)) {
        return false;
    }
    if (signals->stack.ss_flags & STACK_AUTODISARM) {
        signals->stack = (stack_t){.ss_flags = SS_DISABLE};
    }
    registers->r[RDI] = event->info.si_signo;
    registers->r[RSI] = address + offsetof(struct frame, info);
    registers->r[RDX] = address + offsetof(struct frame, context);
    registers->r[RAX] = 0;
    registers->r[RSP] = address;
    registers->flags &= ~(uint64_t)(FLAG_DIRECTION | FLAG_RESUME | FLAG_TRAP);
    registers->pc = action->handler;
    return true;
}

bool frame_pop(struct thread *thread, struct signal_context *context) {
    struct registers *registers = &thread->registers;
    char probe = 0;
    if (!guest_read(context, registers->r[RSP], sizeof *context) ||
        (context->machine.fpregs != NULL && !guest_read(&probe, (uintptr_t)context->machine.fpregs, sizeof probe))) {
        return false;
    }
    uint64_t fixed_flags = registers->flags & ~(uint64_t)(FLAGS_USER | FLAG_TRAP);
    context_get_registers(context, registers);
    registers->flags = fixed_flags | (registers->flags & (FLAGS_USER | FLAG_TRAP));
    return true;
}
