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
#include <time.h>

#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

static bool is_reserved(int number) {
    return RESERVED_SIGNALS & SIGNAL_BIT(number);
}

/* A child with actions of its own shares the engine's memory with a process that may outlive it. */
static bool sees_fatal_signals(const struct thread *thread) {
    return process.sees_fatal_signals || linux_thread(thread)->signals.actions != process.actions;
}

bool signals_sees_default(const struct thread *thread, int number) {
    const uint64_t harmless = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) | SIGNAL_BIT(SIGWINCH) |
                              SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
    return is_reserved(number) || (sees_fatal_signals(thread) && !((harmless | UNBLOCKABLE) & SIGNAL_BIT(number)));
}

long signals_install(const struct thread *thread, int number, const struct signal_action *action,
                     struct signal_action *old) {
    struct signal_action real = *action;
    bool handled = action->handler > (uintptr_t)SIG_IGN;
    if (handled || is_reserved(number) ||
        (action->handler == (uintptr_t)SIG_DFL && signals_sees_default(thread, number))) {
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
        signals_install(thread, number, &linux_thread(thread)->signals.actions[number], NULL);
    }
}

void signals_install_fatal(const struct thread *thread) {
    for (int number = 1; number < SIGNAL_LIMIT && sees_fatal_signals(thread); number++) {
        struct signal_action now = {0};
        sys(SYS_rt_sigaction, number, 0, &now, sizeof now.mask);
        if (now.handler == (uintptr_t)SIG_DFL && signals_sees_default(thread, number)) {
            signals_install(thread, number, &now, NULL);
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

void signals_send(const siginfo_t *info) {
    long result = sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), sys(SYS_gettid), info->si_signo, info);
    if (result < 0 && sys(SYS_tkill, sys(SYS_gettid), info->si_signo) < 0) {
        engine_fail((int)-result, "the engine cannot pass on signal %d", info->si_signo);
    }
}

static void send_held(struct thread_signals *signals, uint64_t set) {
    for (signals->held &= ~set; set != 0; set &= set - 1) {
        signals_send(&signals->held_info[__builtin_ctzl(set) + 1]);
    }
}

uint64_t signals_lend(struct thread *thread) {
    uint64_t lent = linux_thread(thread)->signals.held;
    if (lent != 0) {
        sys(SYS_rt_sigprocmask, SIG_BLOCK, &lent, 0, sizeof lent);
        send_held(&linux_thread(thread)->signals, lent);
    }
    return lent;
}

void signals_take_back(uint64_t lent) {
    if (lent != 0) {
        sys(SYS_rt_sigprocmask, SIG_UNBLOCK, &lent, 0, sizeof lent);
    }
}

void signals_raise_held(struct thread *thread) {
    struct thread_signals *signals = &linux_thread(thread)->signals;
    send_held(signals, signals->held & ~signals->blocked);
}

void signals_start_thread(struct thread *thread) {
    stack_t stack = {.ss_sp = (char *)thread - THREAD_STACK, .ss_size = THREAD_STACK};
    long result = sys(SYS_sigaltstack, &stack, 0);
    if (result < 0) {
        engine_fail((int)-result, "the engine cannot give a thread its signal stack");
    }
}

void signals_init(struct thread *thread) {
    struct signal_action *actions = process.actions;
    linux_thread(thread)->signals.actions = actions;
    linux_thread(thread)->signals.stack.ss_flags = SS_DISABLE;
    signals_start_thread(thread);
    for (uint64_t set = RESERVED_SIGNALS; set != 0; set &= set - 1) {
        int number = __builtin_ctzl(set) + 1;
        long result = signals_install(thread, number, &actions[0], &actions[number]);
        if (result < 0) {
            engine_fail((int)-result, "the engine cannot handle signal %d", number);
        }
    }
    signals_install_fatal(thread);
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
    signals_install_fatal(thread);
}

/* A timer that is faster than the engine's preparations would keep an exec from ever being tried. So after a few turns,
 * the latest tick waits for the exec to fail, as if it had come during the call. */
static void postpone_nagging(struct thread_signals *signals) {
    enum { TURNS = 3 };
    uint64_t set = SIGNAL_BIT(signals->event.info.si_signo);
    if (signals->exec_restarts >= TURNS && signals->postponed_count == 0 &&
        sys(SYS_rt_sigtimedwait, &set, signals->postponed, &(struct timespec){0}, sizeof set) > 0) {
        signals->postponed_count = 1;
    }
}

void signals_before_exec(struct thread *thread, uint64_t mask) {
    for (uint64_t set = RESERVED_SIGNALS; set != 0; set &= set - 1) {
        const struct signal_action *action = &linux_thread(thread)->signals.actions[__builtin_ctzl(set) + 1];
        if (action->handler == (uintptr_t)SIG_IGN) {
            sys(SYS_rt_sigaction, __builtin_ctzl(set) + 1, action, 0, sizeof mask);
        }
    }
    postpone_nagging(&linux_thread(thread)->signals);
    sys_set_signal_mask(mask | linux_thread(thread)->signals.blocked);
}

void signals_after_failed_exec(struct thread *thread, long result) {
    struct thread_signals *signals = &linux_thread(thread)->signals;
    signals->exec_restarts = result == SYS_RESTART ? signals->exec_restarts + 1 : 0;
    install_reserved(thread);
    signals_take_back(signals->blocked);
    if (signals->postponed_count != 0 && !thread->cpu.signal_pending) {
        signals_send(&signals->postponed[--signals->postponed_count]);
    }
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
    long result = sets ? signals_install(call->thread, number, &action, &old)
                       : sys(SYS_rt_sigaction, number, 0, &old, sizeof old.mask);
    if (result == 0 && old.handler == (uintptr_t)signals_handler) {
        old = *recorded;
    }
    if (result == 0 && sets) {
        action.flags &= KNOWN_FLAGS | SA_RESETHAND;
        action.mask &= ~UNBLOCKABLE;
        *recorded = action;
        linux_thread(call->thread)->signals.held &=
            action.handler == (uintptr_t)SIG_IGN ? ~SIGNAL_BIT(number) : UINT64_MAX;
    }
    engine_unlock();
    return result == 0 && call->arguments[2] != 0 && !guest_write(call->arguments[2], &old, sizeof old) ? -EFAULT
                                                                                                        : result;
}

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
    uint64_t real = set & ~RESERVED_SIGNALS;
    uint64_t arguments[6] = {how, sets ? (uintptr_t)&real : 0, (uintptr_t)&old, sizeof set};
    long result = sys_interruptible(&call->thread->cpu, SYS_rt_sigprocmask, arguments);
    if (result != 0) {
        return result;
    }
    old |= signals->blocked;
    if (sets) {
        signals->blocked = RESERVED_SIGNALS & (how == SIG_BLOCK ? old | set : how == SIG_UNBLOCK ? old & ~set : set);
        signals_raise_held(call->thread);
    }
    return call->arguments[2] == 0 || guest_write(call->arguments[2], &old, sizeof old) ? 0 : -EFAULT;
}

/* Where a wait has its mask, or 0. Some calls point at a struct that begins with that address. */
static uint64_t mask_of_wait(const struct syscall *call) {
    enum { RING_HAS_STRUCT = 1 << 3 };
    const uint64_t *a = call->arguments;
    uint64_t holder = call->number == SYS_pselect6 || call->number == SYS_io_pgetevents ? a[5]
                      : call->number == SYS_io_uring_enter && (a[3] & RING_HAS_STRUCT)  ? a[4]
                                                                                        : UINT64_MAX;
    uint64_t mask = a[call->number == SYS_rt_sigsuspend ? 0 : call->number == SYS_ppoll ? 3 : 4];
    return holder == UINT64_MAX || (holder != 0 && guest_read(&mask, holder, sizeof mask)) ? mask : 0;
}

/* A handler that ends such a wait runs with the wait's mask, which its frame does not show. */
long filter_wait_with_mask(struct syscall *call) {
    struct thread_signals *signals = &linux_thread(call->thread)->signals;
    uint64_t mask = mask_of_wait(call);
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
    if (mode != SS_DISABLE && stack->ss_size < arch.least_signal_stack) {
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
