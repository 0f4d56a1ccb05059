/* What the program has asked for: actions, masks and alternate stacks. */
#include "engine/linux/signals.h"

#include "engine/arch/signal.h"
#include "engine/arch/switch.h"
#include "engine/linux/filters.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <linux/sched.h>
#include <string.h>

#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

enum { LEAST_STACK = 2048 };

static bool is_reserved(int number) {
    return RESERVED_SIGNALS & SIGNAL_BIT(number);
}

bool signals_sees_default(int number) {
    const uint64_t harmless = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) |
                              SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
    return is_reserved(number) || (process.sees_fatal_signals && !((harmless | UNBLOCKABLE) & SIGNAL_BIT(number)));
}

long signals_install(int number, const struct signal_action *action, struct signal_action *old) {
    struct signal_action real = *action;
    bool handled = action->handler > (uintptr_t)SIG_IGN;
    if (handled || is_reserved(number) || (action->handler == (uintptr_t)SIG_DFL && signals_sees_default(number))) {
        real.handler = (uintptr_t)signals_handler;
        real.flags = handled ? action->flags & (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT) : SA_RESTART;
        real.flags |= SA_SIGINFO | SA_ONSTACK | ACTION_HAS_RESTORER | (is_reserved(number) ? SA_NODEFER : 0);
        real.restorer = (uintptr_t)context_leave_handler;
        real.mask = ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)); /* the handler touches the program's memory */
    }
    return sys(SYS_rt_sigaction, number, &real, old, sizeof real.mask);
}

static void install_reserved(struct thread *thread) {
    for (uint64_t set = RESERVED_SIGNALS; set != 0; set &= set - 1) {
        int number = __builtin_ctzl(set) + 1;
        signals_install(number, &linux_thread(thread)->signals.actions[number], NULL);
    }
}

/* For a process in which the kernel has no handlers yet. */
static void install_fatal(void) {
    for (int number = 1; number < SIGNAL_LIMIT && process.sees_fatal_signals; number++) {
        struct signal_action now = {0};
        sys(SYS_rt_sigaction, number, 0, &now, sizeof now.mask);
        if (now.handler == (uintptr_t)SIG_DFL && signals_sees_default(number)) {
            signals_install(number, &now, NULL);
        }
    }
}

bool signals_hold(struct thread *thread, uint64_t *old_mask) {
    uint64_t mask = ~RESERVED_SIGNALS;
    uint64_t arguments[6] = {SIG_BLOCK, (uintptr_t)&mask, (uintptr_t)old_mask, sizeof mask};
    return sys_interruptible(&thread->cpu, SYS_rt_sigprocmask, arguments) != SYS_RESTART;
}

void signals_release(struct thread *thread, uint64_t old_mask) {
    uint64_t arguments[6] = {SIG_SETMASK, (uintptr_t)&old_mask, 0, sizeof old_mask};
    if (sys_interruptible(&thread->cpu, SYS_rt_sigprocmask, arguments) == SYS_RESTART) {
        linux_thread(thread)->signals.event.mask = old_mask;
    }
}

void signals_admit(struct thread *thread, uint64_t mask, bool in_wait) {
    struct thread_signals *signals = &linux_thread(thread)->signals;
    uint64_t arguments[6] = {0, 0, (uintptr_t) & (struct timespec){0}, (uintptr_t)&mask, sizeof mask};
    signals->waiting_mask = mask;
    signals->waiting = in_wait;
    sys_interruptible(&thread->cpu, SYS_ppoll, arguments);
    signals->waiting = false;
}

void signals_start_thread(struct thread *thread) {
    stack_t stack = {.ss_sp = (char *)thread - THREAD_STACK, .ss_size = THREAD_STACK};
    sys(SYS_sigaltstack, &stack, 0);
}

void signals_init(struct thread *thread) {
    struct signal_action *actions = process.actions;
    linux_thread(thread)->signals.actions = actions;
    linux_thread(thread)->signals.stack.ss_flags = SS_DISABLE;
    signals_start_thread(thread);
    for (uint64_t set = RESERVED_SIGNALS; set != 0; set &= set - 1) {
        int number = __builtin_ctzl(set) + 1;
        signals_install(number, &actions[0], &actions[number]);
    }
    install_fatal();
    uint64_t mask = 0;
    sys(SYS_rt_sigprocmask, SIG_BLOCK, 0, &mask, sizeof mask);
    linux_thread(thread)->signals.blocked = mask & RESERVED_SIGNALS;
    sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &linux_thread(thread)->signals.blocked, 0, sizeof mask);
}

void signals_inherit(struct thread *child, struct thread *parent, uint64_t clone_flags) {
    struct thread_signals *signals = &linux_thread(child)->signals;
    signals->blocked = linux_thread(parent)->signals.blocked;
    signals->stack =
        clone_flags & CLONE_VFORK ? linux_thread(parent)->signals.stack : (stack_t){.ss_flags = SS_DISABLE};
    signals->actions = clone_flags & CLONE_SIGHAND ? linux_thread(parent)->signals.actions : signals->own_actions;
    if (!(clone_flags & CLONE_SIGHAND)) {
        memcpy(signals->own_actions, linux_thread(parent)->signals.actions, sizeof signals->own_actions);
    }
}

void signals_clear_handlers(struct thread *thread) {
    for (int number = 1; number < SIGNAL_LIMIT; number++) {
        struct signal_action *action = &linux_thread(thread)->signals.actions[number];
        *action = (struct signal_action){.handler = action->handler == (uintptr_t)SIG_IGN};
    }
    install_reserved(thread);
    install_fatal();
}

void signals_before_exec(struct thread *thread, uint64_t mask) {
    for (uint64_t set = RESERVED_SIGNALS; set != 0; set &= set - 1) {
        const struct signal_action *action = &linux_thread(thread)->signals.actions[__builtin_ctzl(set) + 1];
        if (action->handler == (uintptr_t)SIG_IGN) {
            sys(SYS_rt_sigaction, __builtin_ctzl(set) + 1, action, 0, sizeof mask);
        }
    }
    sys_set_signal_mask(mask | linux_thread(thread)->signals.blocked);
}

void signals_after_failed_exec(struct thread *thread) {
    install_reserved(thread);
    sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &linux_thread(thread)->signals.blocked, 0,
        sizeof linux_thread(thread)->signals.blocked);
}

long filter_sigaction(struct syscall *call) {
    enum {
        KNOWN_FLAGS =
            SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | ACTION_HAS_RESTORER
    };
    int number = (int)call->arguments[0];
    bool sets = call->arguments[1] != 0;
    struct signal_action action;
    struct signal_action old;
    if (call->arguments[3] != sizeof action.mask || number < 1 || number >= SIGNAL_LIMIT) {
        return -EINVAL;
    }
    if (sets && !guest_read(&action, call->arguments[1], sizeof action)) {
        return -EFAULT;
    }
    struct signal_action *recorded = &linux_thread(call->thread)->signals.actions[number];
    engine_lock();
    long result =
        sets ? signals_install(number, &action, &old) : sys(SYS_rt_sigaction, number, 0, &old, sizeof old.mask);
    if (result == 0 && old.handler == (uintptr_t)signals_handler) {
        old = *recorded;
    }
    if (result == 0 && sets) {
        action.flags &= KNOWN_FLAGS | SA_RESETHAND;
        action.mask &= ~UNBLOCKABLE;
        *recorded = action;
    }
    engine_unlock();
    return result == 0 && call->arguments[2] != 0 && !guest_write(call->arguments[2], &old, sizeof old) ? -EFAULT
                                                                                                        : result;
}

/* A reserved signal that is sent while the program blocks it gets blocked for real, so unblocking passes through. */
long filter_sigprocmask(struct syscall *call) {
    struct thread_signals *signals = &linux_thread(call->thread)->signals;
    int how = (int)call->arguments[0];
    bool sets = call->arguments[1] != 0;
    uint64_t set = 0;
    uint64_t old = 0;
    if (call->arguments[3] != sizeof set) {
        return -EINVAL;
    }
    if (sets && !guest_read(&set, call->arguments[1], sizeof set)) {
        return -EFAULT;
    }
    uint64_t real = how == SIG_UNBLOCK ? set : set & ~RESERVED_SIGNALS;
    uint64_t arguments[6] = {how, sets ? (uintptr_t)&real : 0, (uintptr_t)&old, sizeof set};
    long result = sys_interruptible(&call->thread->cpu, SYS_rt_sigprocmask, arguments);
    if (result != 0) {
        return result;
    }
    old |= signals->blocked;
    if (sets) {
        signals->blocked = RESERVED_SIGNALS & (how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set);
    }
    return call->arguments[2] == 0 || guest_write(call->arguments[2], &old, sizeof old) ? 0 : -EFAULT;
}

/* A handler that ends such a wait runs with the wait's mask, which its frame does not show. */
long filter_wait_with_mask(struct syscall *call) {
    struct thread_signals *signals = &linux_thread(call->thread)->signals;
    uint64_t mask = call->arguments[call->number == SYS_rt_sigsuspend ? 0 : call->number == SYS_ppoll ? 3 : 4];
    if (call->number == SYS_pselect6 &&
        (call->arguments[5] == 0 || !guest_read(&mask, call->arguments[5], sizeof mask))) {
        mask = 0;
    }
    signals->waiting = mask != 0 && guest_read(&signals->waiting_mask, mask, sizeof signals->waiting_mask);
    long result = syscall_forward(call);
    signals->waiting = false;
    return result;
}

bool signals_on_stack(const stack_t *stack, uint64_t sp) {
    uint64_t bottom = (uintptr_t)stack->ss_sp;
    return !(stack->ss_flags & STACK_AUTODISARM) && sp > bottom && sp - bottom <= stack->ss_size;
}

long signals_set_stack(struct thread *thread, const stack_t *stack) {
    unsigned mode = stack->ss_flags & ~STACK_AUTODISARM;
    if (signals_on_stack(&linux_thread(thread)->signals.stack, stack_pointer(&thread->cpu.registers))) {
        return -EPERM;
    }
    if (mode != SS_DISABLE && mode != SS_ONSTACK && mode != 0) {
        return -EINVAL;
    }
    if (mode != SS_DISABLE && stack->ss_size < LEAST_STACK) {
        return -ENOMEM;
    }
    linux_thread(thread)->signals.stack = mode == SS_DISABLE ? (stack_t){.ss_flags = stack->ss_flags} : *stack;
    return 0;
}

long filter_sigaltstack(struct syscall *call) {
    struct thread *thread = call->thread;
    stack_t old = linux_thread(thread)->signals.stack;
    int state = old.ss_size == 0                                                ? SS_DISABLE
                : signals_on_stack(&old, stack_pointer(&thread->cpu.registers)) ? SS_ONSTACK
                                                                                : 0;
    old.ss_flags = (int)(old.ss_flags & STACK_AUTODISARM) | state;
    if (call->arguments[0] != 0) {
        stack_t stack;
        long result =
            guest_read(&stack, call->arguments[0], sizeof stack) ? signals_set_stack(thread, &stack) : -EFAULT;
        if (result != 0) {
            return result;
        }
    }
    return call->arguments[1] == 0 || guest_write(call->arguments[1], &old, sizeof old) ? 0 : -EFAULT;
}
