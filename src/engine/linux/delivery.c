/* The engine's signal handler, and the way from it to the program's handler and back. See signals.h. */
#include "engine/block.h"
#include "engine/guard.h"
#include "engine/link.h"
#include "engine/linux/guest.h"
#include "engine/linux/maps.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/util/lock.h"
#include "engine/x86_64/frame.h"
#include "engine/x86_64/log.h"
#include "engine/x86_64/recover.h"
#include "engine/x86_64/switch.h"

#include <sys/mman.h>

enum { TRAP_ILLEGAL = 6, TRAP_PROTECTION = 13, TRAP_PAGE = 14 };
enum { FAULT_PRESENT = 1, FAULT_WRITE = 2, FAULT_USER = 4, FAULT_FETCH = 16 };

static bool within(uint64_t pc, const char *start, const char *end) {
    return pc >= (uintptr_t)start && pc < (uintptr_t)end;
}

static struct signal_event event_of(const siginfo_t *info, const struct signal_context *context, bool fault) {
    const greg_t *saved = context->machine.gregs;
    return (struct signal_event){*info,
                                 context->mask,
                                 .trap = saved[REG_TRAPNO],
                                 .error = saved[REG_ERR],
                                 .fault_address = saved[REG_CR2],
                                 .fault = fault};
}

/* An instruction's fault gives way to a signal that is pending: it will recur when that one's handler returns. */
static void raise_fault(struct thread *thread, struct signal_event event) {
    if (signals_hold(thread, &event.mask)) {
        event.fault = true;
        thread->signals.event = event;
        thread->signals.pending = true;
    }
}

void signals_raise_fetch_fault(struct thread *thread, uint64_t address) {
    const struct region *region = maps_find(address);
    /* Reading makes the stack grow that far if it can, as fetching would have. */
    bool mapped = region != NULL && !(region->flags & REGION_ENGINE) &&
                  (!(region->flags & REGION_GROWS) || guest_read(&(char){0}, address, 1) || maps_is_mapped(address));
    bool present = mapped && region->protection != PROT_NONE;
    struct signal_event event = {
        .trap = TRAP_PAGE, .error = FAULT_USER | FAULT_FETCH | present, .fault_address = address};
    if ((int64_t)address >> 47 != (int64_t)address >> 63) {
        signals_raise_protection_fault(thread);
        return;
    }
    bool past_file_end = mapped && (region->protection & PROT_EXEC);
    event.info.si_signo = past_file_end ? SIGBUS : SIGSEGV;
    event.info.si_code = past_file_end ? BUS_ADRERR : mapped ? SEGV_ACCERR : SEGV_MAPERR;
    event.info.si_addr = (void *)address;
    raise_fault(thread, event);
}

void signals_raise_protection_fault(struct thread *thread) {
    raise_fault(thread,
                (struct signal_event){.info = {.si_signo = SIGSEGV, .si_code = SI_KERNEL}, .trap = TRAP_PROTECTION});
}

void signals_probe(struct thread *thread, const uint8_t *code) {
    raise_fault(thread, (struct signal_event){.info = {.si_signo = SIGILL}, .trap = TRAP_ILLEGAL});
    thread->signals.probe = thread->signals.event.fault ? code : NULL;
}

/* Gives a signal back to the kernel. */
static void send_again(const siginfo_t *info) {
    sys(SYS_rt_tgsigqueueinfo, sys(SYS_getpid), sys(SYS_gettid), info->si_signo, info);
}

static _Noreturn void die_of(const siginfo_t *info) {
    engine_unlock();
    sys(SYS_rt_sigaction, info->si_signo, &(struct signal_action){0}, 0, sizeof(uint64_t));
    send_again(info);
    signals_set_mask(~SIGNAL_BIT(info->si_signo));
    sys(SYS_exit_group, 128 + info->si_signo); /* a namespace's init cannot be killed by a sent signal */
    __builtin_unreachable();
}

static void settle(struct thread_signals *signals) {
    if (signals->postponed_count > 0) {
        signals_set_mask(UINT64_MAX);
    }
    while (signals->postponed_count > 0) {
        send_again(&signals->postponed[--signals->postponed_count]);
    }
    signals->pending = false;
    engine_unlock();
}

/* The program goes on where it was, once the engine's handler returns. */
static void go_on(struct thread *thread, struct signal_context *context, uint64_t mask) {
    context_aim_at_dispatch(context, thread, mask);
    settle(&thread->signals);
}

/* The kernel has reset the vector state for the engine's handler, which is just what the program's should find. */
static _Noreturn void enter_handler(struct thread *thread, struct signal_action *action, uint64_t mask) {
    int number = thread->signals.event.info.si_signo;
    mask |= action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(number));
    if (action->flags & SA_RESETHAND) {
        action->handler = (uintptr_t)SIG_DFL;
        signals_install(number, action, NULL);
    }
    thread->signals.blocked = mask & RESERVED_SIGNALS;
    settle(&thread->signals);
    signals_set_mask(mask & ~RESERVED_SIGNALS);
    switch_restart(thread);
}

/* Acts on the pending signal, with the program's state in the thread's registers. Lets go of the engine's lock. */
static void deliver(struct thread *thread, struct signal_context *context) {
    struct thread_signals *signals = &thread->signals;
    struct signal_event *event = &signals->event;
    int number = event->info.si_signo;
    struct signal_action *action = &signals->actions[number];
    event->mask &= ~RESERVED_SIGNALS | signals->blocked;
    uint64_t mask = event->in_wait ? event->waiting_mask : event->mask | signals->blocked;
    bool reserved = RESERVED_SIGNALS & SIGNAL_BIT(number);
    bool blocked = reserved && (mask & SIGNAL_BIT(number));
    bool handled = action->handler > (uintptr_t)SIG_IGN && !blocked;
    if (handled && frame_push(thread, action, context)) {
        log_announce(thread, HANDLER_ENTERED);
        enter_handler(thread, action, mask);
    }
    if (handled && number != SIGSEGV) {
        event->info = (siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL};
        event->fault = true;
        deliver(thread, context);
        return;
    }
    if (handled || event->fault || (reserved && !blocked && action->handler == (uintptr_t)SIG_DFL)) {
        log_end_process(thread, false);
        die_of(&event->info);
    }
    if (blocked || action->handler == (uintptr_t)SIG_DFL) {
        signals_set_mask(UINT64_MAX);
        log_drain(thread); /* its guard page cannot work while a SIGSEGV waits in the kernel */
        send_again(&event->info);
    }
    go_on(thread, context, event->mask | (blocked ? SIGNAL_BIT(number) : 0));
}

/* Makes a signal that was sent, or that a system call raised, pending. */
static void accept_sent(struct thread *thread, const siginfo_t *info, struct signal_context *context) {
    struct thread_signals *signals = &thread->signals;
    uint64_t pc = context_pc(context);
    if (signals->pending) {
        if (signals->postponed_count < MAX_POSTPONED) {
            signals->postponed[signals->postponed_count++] = *info;
        }
        return;
    }
    signals->event = event_of(info, context, false);
    signals->event.waiting_mask = signals->waiting_mask;
    signals->event.in_wait =
        signals->waiting && pc == (uintptr_t)sys_interruptible_returned && context->machine.gregs[REG_RAX] == -EINTR;
    signals->pending = true;
    context->mask = ~RESERVED_SIGNALS;
    if (within(pc, sys_interruptible_check, sys_interruptible_returned)) {
        context_set_pc(context, sys_interruptible_restart);
    }
}

/* The fields that give the address of the instruction give the host's. */
static void correct_addresses(struct thread *thread, uint64_t host_pc) {
    siginfo_t *info = &thread->signals.event.info;
    if (info->si_code > 0 && info->si_signo == SIGSYS) {
        info->si_call_addr = (void *)thread->registers.pc;
    } else if (thread->signals.event.fault && (uintptr_t)info->si_addr == host_pc) {
        info->si_addr = (void *)thread->registers.pc;
    }
}

/* Some faults are the engine's doing, and the program never hears of them. */
static bool absorb_fault(const siginfo_t *info, const struct signal_context *context, enum recovery recovery,
                         uint32_t block) {
    if (recovery == RECOVERED_IN_CHECK) {
        block_get(block)->flags |= BLOCK_HIDDEN;
        link_drop_block(block);
        return true;
    }
    bool forbidden_write =
        info->si_signo == SIGSEGV && info->si_code == SEGV_ACCERR && (context->machine.gregs[REG_ERR] & FAULT_WRITE);
    return (forbidden_write && guard_explains_fault((uintptr_t)info->si_addr)) || recovery == RECOVERED_AT_OWN_STORE ||
           recovery == RECOVERED_AT_SEAL;
}

/* The thread is in translated code, and `fault` is what it raised, or NULL if a pending signal stopped it. */
static void interrupt(struct thread *thread, const siginfo_t *fault, struct signal_context *context) {
    struct thread_signals *signals = &thread->signals;
    uint64_t host_pc = context_pc(context);
    uint32_t block = NONE;
    context_get_registers(context, &thread->registers);
    engine_lock();
    enum recovery recovery = recover(thread, host_pc, fault != NULL, &block);
    if (recovery == NEEDS_STEP || recovery == NEEDS_ENGINE) {
        signals->stepping = recovery == NEEDS_STEP;
        context_set_trap_flag(context, signals->stepping);
        engine_unlock();
        return;
    }
    thread->bank->in_cache = false;
    bool absorbed = fault != NULL && absorb_fault(fault, context, recovery, block);
    if (absorbed && !signals->pending) {
        go_on(thread, context, context->mask);
        return;
    }
    if (fault != NULL && !signals->pending) {
        signals->event = event_of(fault, context, true);
        signals->pending = true;
    }
    correct_addresses(thread, host_pc);
    deliver(thread, context);
}

/* The thread has the program's state in its struct and is about to resume; the signal counts as coming just after. */
static void interrupt_resume(struct thread *thread, struct signal_context *context) {
    const uint8_t *code = thread->bank->resume;
    if (code == NULL && thread->signals.probe == NULL) {
        engine_lock();
        deliver(thread, context);
        return;
    }
    context_set_registers(context, &thread->registers);
    if (code == NULL) {
        context_set_pc(context, thread->signals.probe);
        context_set_trap_flag(context, true);
        return;
    }
    context_set_pc(context, code);
    interrupt(thread, NULL, context);
}

static void end_probe(struct thread *thread, const siginfo_t *info, struct signal_context *context) {
    struct signal_event *event = &thread->signals.event;
    uint64_t host_pc = (uintptr_t)thread->signals.probe;
    bool too_long = info->si_signo == SIGSEGV && info->si_code == SI_KERNEL;
    if (context_pc(context) != host_pc || !(info->si_signo == SIGILL || too_long)) {
        ledger_fail(125, 0, "the processor runs an instruction at 0x%lx that this version of Zydis cannot decode",
                    thread->registers.pc);
    }
    context->mask = event->mask;
    *event = event_of(info, context, true);
    thread->registers.flags |= FLAG_RESUME;
    thread->signals.probe = NULL;
    correct_addresses(thread, host_pc);
    engine_lock();
    deliver(thread, context);
}

/* Crash reporters send themselves a fault's own siginfo. It arrives as the call that sends or unblocks it returns, at
 * an instruction that cannot fault. */
static bool follows_syscall(uint64_t pc) {
    return pc == (uintptr_t)switch_syscall_returned || pc == (uintptr_t)sys_interruptible_returned ||
           pc == (uintptr_t)sys_call_returned || pc == (uintptr_t)switch_restart_here;
}

void signals_handler(int number, siginfo_t *info, void *raw_context) {
    cpu_clear_flags(); /* the kernel leaves alignment checks on if the program had them */
    struct signal_context *context = raw_context;
    struct thread *thread = context_thread(context);
    struct thread_signals *signals = &thread->signals;
    uint64_t pc = context_pc(context);
    bool raised = (RESERVED_SIGNALS & SIGNAL_BIT(number)) && info->si_code > 0 && !follows_syscall(pc);
    bool traced = raised && number == SIGTRAP && info->si_code == TRAP_TRACE;
    if (raised && pc == (uintptr_t)copy_until_fault_instruction) {
        context_set_pc(context, copy_until_fault_done);
        return;
    }
    if (raised && log_absorb_fault(thread, info, context)) {
        return;
    }
    if (!raised) {
        bool was_pending = signals->pending;
        accept_sent(thread, info, context);
        if (was_pending) {
            return;
        }
    } else if (signals->probe != NULL && pc != (uintptr_t)switch_resume_trapped) {
        end_probe(thread, info, context);
        return;
    } else if (traced && !signals->stepping) {
        ledger_fail(125, 0, "the program sets the trap flag to single-step itself, which the engine does not support");
    }
    if (signals->stepping) {
        signals->stepping = false;
        context_set_trap_flag(context, false);
    }
    if (within(pc, (const char *)switch_resume, switch_resume_end)) {
        interrupt_resume(thread, context);
    } else if (recover_covers(pc)) {
        interrupt(thread, raised && !traced ? info : NULL, context);
    } else if (raised && !traced) {
        ledger_fail(
            125, 0,
            "the engine crashed with signal %d at 0x%lx (switch_resume is at %p), touching %p; please report this",
            number, pc, (void *)switch_resume, info->si_addr);
    }
}

/* The kernel restores the vector state and the mask, from a copy of the frame that leads back into the engine. */
long hook_sigreturn(struct syscall *call) {
    struct thread *thread = call->thread;
    struct signal_context context;
    uint64_t mask = 0;
    if (!signals_hold(thread, &mask)) {
        return SYS_RESTART;
    }
    log_before_sigreturn(thread);
    if (!frame_pop(thread, &context)) {
        signals_set_mask(mask);
        signals_raise_protection_fault(thread);
        return 0;
    }
    thread->signals.blocked = context.mask & RESERVED_SIGNALS;
    signals_set_stack(thread, &context.stack);
    regions_after_sigreturn(thread);
    context_aim_at_dispatch(&context, thread, context.mask & ~RESERVED_SIGNALS);
    sys_sigreturn(&context);
}
