/* The engine's signal handler, and the way from it to the program's handler and back. See signals.h. */
#include "engine/arch/signal.h"
#include "engine/arch/switch.h"
#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/jit/link.h"
#include "engine/jit/recover.h"
#include "engine/linux/ending.h"
#include "engine/linux/filters.h"
#include "engine/linux/guard.h"
#include "engine/linux/maps.h"
#include "engine/linux/tracers.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <linux/sched.h>
#include <sys/mman.h>

static struct signal_event event_of(const siginfo_t *info, struct signal_context *context, bool fault) {
    return (struct signal_event){*info, *context_mask(context), .detail = context_fault(context), .fault = fault};
}

/* An instruction's fault gives way to a signal that is pending: it will recur when that one's handler returns. */
static void raise_fault(struct thread *thread, struct signal_event event) {
    if (signals_hold(thread, &event.mask)) {
        event.fault = event.is_made_up = true;
        linux_thread(thread)->signals.event = event;
        thread->cpu.signal_pending = true;
    }
}

void signals_raise_fetch_fault(struct thread *thread, uint64_t address) {
    const struct area *area = maps_find(address);
    /* Reading makes the stack grow that far if it can, as fetching would have. */
    bool mapped = area != NULL && !(area->flags & AREA_ENGINE) &&
                  (!(area->flags & AREA_GROWS) || guest_read(&(char){0}, address, 1) || maps_is_mapped(address));
    struct signal_event event = {.detail = fault_of_fetch(address, mapped && area->protection != PROT_NONE)};
    if (fault_of_malformed_target(address, &event.info, &event.detail)) {
        raise_fault(thread, event);
        return;
    }
    event.info.si_signo = SIGSEGV;
    event.info.si_code = mapped ? SEGV_ACCERR : SEGV_MAPERR;
    /* It may lie past the end of its file, or in a guard region. Reading it tells which. */
    if (mapped && (area->protection & PROT_EXEC) && !guest_read_code(&(char){0}, address, 1)) {
        event.info.si_signo = linux_thread(thread)->signals.failed_copy.number;
        event.info.si_code = linux_thread(thread)->signals.failed_copy.code;
    }
    event.info.si_addr = (void *)address;
    raise_fault(thread, event);
}

void signals_raise_protection_fault(struct thread *thread) {
    raise_fault(thread, (struct signal_event){.info = {.si_signo = SIGSEGV, .si_code = SI_KERNEL},
                                              .detail = fault_of_protection()});
}

void signals_try_instruction(struct thread *thread, const uint8_t *code) {
    raise_fault(thread, (struct signal_event){.info = {.si_signo = SIGILL}});
    linux_thread(thread)->signals.trial = linux_thread(thread)->signals.event.fault ? code : NULL;
}

/* A namespace's first process cannot be killed by a signal that is sent, but it can by a real fault. */
static void fault_with(int number) {
    int empty_file = number == SIGBUS ? (int)sys(SYS_memfd_create, "", 0) : -1;
    if (number == SIGBUS) {
        guest_read(&(char){0}, sys(SYS_mmap, 0, runtime.page_size, PROT_READ, MAP_SHARED, empty_file), 1);
    }
    fault_raise(number);
    guest_read(&(char){0}, arch.layout.end, 1); /* SIGSEGV is blocked or has no handler, so this is fatal */
}

void signals_die(const siginfo_t *info) {
    sys(SYS_rt_sigaction, info->si_signo, &(struct signal_action){0}, 0, sizeof(uint64_t));
    signals_send(info);
    sys_set_signal_mask(~SIGNAL_BIT(info->si_signo));
    fault_with(info->si_signo);
    engine_fail(0, "the program should have died of signal %d", info->si_signo);
}

/* A tracer has seen the signal already. So a new thread that is hidden from it takes over this one's stack, and dies.
 */
static _Noreturn void die(struct thread *thread) {
    enum { AS_THREAD = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD };
    struct thread_signals *signals = &linux_thread(thread)->signals;
    engine_unlock();
    if ((!signals->event.is_made_up || runtime.is_traced) && tracers_are_present()) {
        signals->dies_unseen = true;
        sys_set_signal_mask(UINT64_MAX);
        sys_clone(SYS_clone, (uint64_t[6]){AS_THREAD | CLONE_UNTRACED | CLONE_VFORK, (uintptr_t)thread});
    }
    signals_die(&signals->event.info);
}

static void settle(struct thread *thread) {
    struct thread_signals *signals = &linux_thread(thread)->signals;
    if (signals->postponed_count > 0) {
        sys_set_signal_mask(UINT64_MAX);
    }
    while (signals->postponed_count > 0) {
        signals_send(&signals->postponed[--signals->postponed_count]);
    }
    thread->cpu.signal_pending = false;
    engine_unlock();
}

static void aim_at_engine(struct thread *thread, struct signal_context *context, uint64_t mask) {
    context_aim_at_engine(context, &thread->cpu);
    *context_stack(context) = (stack_t){.ss_sp = (char *)thread - THREAD_STACK, .ss_size = THREAD_STACK};
    *context_mask(context) = mask;
}

/* The program goes on where it was, once the engine's handler returns. */
static void go_on(struct thread *thread, struct signal_context *context, uint64_t mask) {
    aim_at_engine(thread, context, mask);
    settle(thread);
}

/* False if the stack has no room. */
static bool push_frame(struct thread *thread, const struct signal_action *action,
                       const struct signal_context *context) {
    struct thread_signals *signals = &linux_thread(thread)->signals;
    const struct signal_event *event = &signals->event;
    bool nested = signals_on_stack(&signals->stack, stack_pointer(&thread->cpu.registers));
    bool enters = (action->flags & SA_ONSTACK) && signals->stack.ss_size != 0 && !nested;
    uint64_t bottom = nested || enters ? (uintptr_t)signals->stack.ss_sp : 0;
    struct frame_request request = {action,         event->info,
                                    event->detail,  event->mask | signals->blocked,
                                    signals->stack, enters ? bottom + signals->stack.ss_size : 0,
                                    bottom};
    EACH_TOOL(tool, edit_signal) {
        tool->edit_signal(&request.info);
    }
    bool pushed = frame_push(&thread->cpu.registers, context, &request);
    if (pushed && (signals->stack.ss_flags & STACK_AUTODISARM)) {
        signals->stack = (stack_t){.ss_flags = SS_DISABLE};
    }
    return pushed;
}

/* The kernel has reset the vector state for the engine's handler, which is just what the program's should find. */
static _Noreturn void enter_handler(struct thread *thread, struct signal_action *action, uint64_t mask) {
    int number = linux_thread(thread)->signals.event.info.si_signo;
    mask |= action->mask | (action->flags & SA_NODEFER ? 0 : SIGNAL_BIT(number));
    if (action->flags & SA_RESETHAND) {
        action->handler = (uintptr_t)SIG_DFL;
        signals_install(thread, number, action, NULL);
    }
    linux_thread(thread)->signals.blocked = mask & RESERVED_SIGNALS;
    settle(thread);
    sys_set_signal_mask(mask & ~RESERVED_SIGNALS);
    switch_restart(&thread->cpu);
}

/* Acts on the pending signal, with the program's state in the thread's registers. Lets go of the engine's lock. */
static void deliver(struct thread *thread, struct signal_context *context) {
    struct thread_signals *signals = &linux_thread(thread)->signals;
    struct signal_event *event = &signals->event;
    int number = event->info.si_signo;
    struct signal_action *action = &signals->actions[number];
    event->mask &= ~RESERVED_SIGNALS;
    if (number == SIGSYS && event->info.si_code > 0) {
        event->info.si_call_addr = (void *)thread->cpu.registers.pc;
    }
    uint64_t mask = event->in_wait ? event->waiting_mask : event->mask | signals->blocked;
    bool reserved = RESERVED_SIGNALS & SIGNAL_BIT(number);
    bool blocked = reserved && (mask & SIGNAL_BIT(number));
    bool handled = action->handler > (uintptr_t)SIG_IGN && !blocked;
    if (handled && push_frame(thread, action, context)) {
        tools_notice(thread, HANDLER_ENTERED);
        enter_handler(thread, action, mask);
    }
    if (handled && number != SIGSEGV) {
        event->info = (siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL};
        event->fault = true;
        deliver(thread, context);
        return;
    }
    bool is_seen = signals_sees_default(thread, number);
    bool is_init = thread->pid == 1; /* which a signal that is sent does not kill */
    if (handled || event->fault || (is_seen && !blocked && !is_init && action->handler == (uintptr_t)SIG_DFL)) {
        ending_leave_process(thread, COUNTS_RUNNING);
        die(thread);
    }
    if (blocked && !(signals->held & SIGNAL_BIT(number))) {
        signals->held |= SIGNAL_BIT(number);
        signals->held_info[number] = event->info;
        syscall_divert_all();
    } else if (!is_seen && action->handler == (uintptr_t)SIG_DFL) { /* its handler has been removed since */
        sys_set_signal_mask(UINT64_MAX);
        log_drain(thread);
        signals_send(&event->info);
    }
    go_on(thread, context, event->mask);
}

/* Makes a signal that was sent, or that a system call raised, pending. */
static void accept_sent(struct thread *thread, const siginfo_t *info, struct signal_context *context) {
    struct thread_signals *signals = &linux_thread(thread)->signals;
    if (thread->cpu.signal_pending) {
        if (signals->postponed_count < MAX_POSTPONED) {
            signals->postponed[signals->postponed_count++] = *info;
        }
        return;
    }
    if (runtime.is_traced || tracers_are_reported()) {
        signals->kept_context = signals->kept_context ?: allocate_pages(KEPT_CONTEXT_SIZE);
        context_keep(context, signals->kept_context);
    }
    signals->event = event_of(info, context, false);
    signals->event.waiting_mask = signals->waiting_mask;
    signals->event.in_wait = signals->waiting && context_place(context) == PLACE_AFTER_INTERRUPTED;
    thread->cpu.signal_pending = true;
    *context_mask(context) = ~RESERVED_SIGNALS;
    context_cancel_syscall(context);
}

/* A field that gives the address of the instruction gives the host's. */
static void correct_addresses(struct thread *thread, uint64_t host_pc) {
    siginfo_t *info = &linux_thread(thread)->signals.event.info;
    if (linux_thread(thread)->signals.event.fault && (uintptr_t)info->si_addr == host_pc) {
        info->si_addr = (void *)thread->cpu.registers.pc;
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
    bool forbidden_write = info->si_signo == SIGSEGV && info->si_code == SEGV_ACCERR && context_fault_is_write(context);
    return (forbidden_write && guard_explains_fault((uintptr_t)info->si_addr)) || recovery == RECOVERED_AT_OWN_STORE ||
           recovery == RECOVERED_AT_POISON;
}

/* The thread is in translated code, and `fault` is what it raised, or NULL if a pending signal stopped it. */
static void interrupt(struct thread *thread, const siginfo_t *fault, struct signal_context *context) {
    struct thread_signals *signals = &linux_thread(thread)->signals;
    uint64_t host_pc = context_pc(context);
    uint32_t block = NONE;
    context_get_registers(context, &thread->cpu.registers);
    engine_lock();
    enum recovery recovery = recover(thread, host_pc, fault != NULL, &block);
    if (recovery == NEEDS_STEP || recovery == NEEDS_ENGINE) {
        tracers_heed_report();
        signals->stepping = recovery == NEEDS_STEP && !runtime.is_traced;
        context_set_stepping(context, signals->stepping);
        engine_unlock();
        return;
    }
    thread->scratch->in_cache = false;
    bool absorbed = fault != NULL && absorb_fault(fault, context, recovery, block);
    if (absorbed && !thread->cpu.signal_pending) {
        tracers_heed_report();
        go_on(thread, context, *context_mask(context));
        return;
    }
    if (fault != NULL && !thread->cpu.signal_pending) {
        signals->event = event_of(fault, context, true);
        thread->cpu.signal_pending = true;
    }
    correct_addresses(thread, host_pc);
    deliver(thread, context);
}

/* The thread has the program's state in its struct and is about to resume; the signal counts as coming just after. */
static void interrupt_resume(struct thread *thread, struct signal_context *context) {
    const uint8_t *code = thread->scratch->resume;
    if (code == NULL && linux_thread(thread)->signals.trial == NULL) {
        engine_lock();
        deliver(thread, context);
        return;
    }
    context_resume(context, &thread->cpu);
    if (code == NULL) {
        context_set_pc(context, linux_thread(thread)->signals.trial);
        context_set_stepping(context, true);
        return;
    }
    context_set_pc(context, code);
    interrupt(thread, NULL, context);
}

/* A tracer would see the trap. So a fault that the engine has made up is sent, as the tracer should see it, and any
 * other signal is delivered from a copy of the frame that it came with. */
void engine_signalled(struct cpu_state *cpu) {
    struct thread *thread = thread_of(cpu);
    struct thread_signals *signals = &linux_thread(thread)->signals;
    if (!runtime.is_traced && tracers_are_reported()) {
        engine_lock();
        tracers_expect();
        engine_unlock();
    }
    if (!runtime.is_traced || signals->trial != NULL) {
        return;
    }
    if (signals->event.is_made_up) {
        signals->is_showing = true;
        signals_send(&signals->event.info);
        signals->is_showing = false;
        cpu->signal_pending = false; /* the tracer has discarded it, so the fault recurs */
        sys_set_signal_mask(signals->event.mask);
        switch_restart(cpu);
    }
    struct signal_context *context = signals->kept_context != NULL ? context_renew(signals->kept_context) : NULL;
    if (context != NULL) {
        *context_mask(context) = ~RESERVED_SIGNALS;
        interrupt_resume(thread, context);
        context_restore(context);
    }
}

static void end_trial(struct thread *thread, const siginfo_t *info, struct signal_context *context) {
    struct signal_event *event = &linux_thread(thread)->signals.event;
    uint64_t host_pc = (uintptr_t)linux_thread(thread)->signals.trial;
    if (context_pc(context) != host_pc || !fault_rejects_instruction(info, &thread->cpu.registers)) {
        engine_fail(0, "the processor runs an instruction at 0x%lx that this version of the decoder does not know",
                    thread->cpu.registers.pc);
    }
    *context_mask(context) = event->mask;
    *event = event_of(info, context, true);
    linux_thread(thread)->signals.trial = NULL;
    correct_addresses(thread, host_pc);
    engine_lock();
    deliver(thread, context);
}

/* Translated code does not test for room in the log. Whichever register points at the record must follow it. */
static bool absorb_log_fault(struct thread *thread, const siginfo_t *info, struct signal_context *context) {
    if (info->si_signo != SIGSEGV || !log_is_on() || !fragments_hold(context_pc(context))) {
        return false;
    }
    uint64_t record = (uintptr_t)thread->scratch->log;
    struct registers registers = {0};
    context_get_registers(context, &registers);
    for (int reg = 0; reg < MAX_REGISTERS; reg++) {
        if (registers.r[reg] == record && log_holds(thread, (uintptr_t)info->si_addr)) {
            const struct fragment *fragment = NULL;
            sys_set_signal_mask(UINT64_MAX);
            engine_lock();
            fragment_find_mark(context_pc(context), &fragment);
            uint32_t path = fragment->path;
            tracers_heed_report();
            log_make_room(thread, path);
            registers.r[reg] = (uintptr_t)thread->scratch->log;
            context_set_registers(context, &registers);
            return true;
        }
    }
    return false;
}

void signals_handler(int number, siginfo_t *info, void *raw_context) {
    context_enter_handler();
    struct signal_context *context = raw_context;
    struct thread *thread = (struct thread *)((char *)context_stack(context)->ss_sp + context_stack(context)->ss_size);
    struct thread_signals *signals = &linux_thread(thread)->signals;
    context_set_pc(context, (const void *)seccomp_unalias(context_pc(context)));
    enum engine_place place = context_place(context);
    /* Crash reporters send themselves a fault's own siginfo. It arrives as the call that sends or unblocks it returns.
     */
    bool raised = (RESERVED_SIGNALS & SIGNAL_BIT(number)) && info->si_code > 0 && place < PLACE_AFTER_SYSCALL;
    bool traced = raised && number == SIGTRAP && info->si_code == TRAP_TRACE;
    if (signals->is_showing) {
        signals->is_showing = false;
        interrupt_resume(thread, context);
        return;
    }
    if (raised && context_end_copy(context)) {
        signals->failed_copy = (struct signal_kind){number, info->si_code};
        return;
    }
    if (raised && absorb_log_fault(thread, info, context)) {
        return;
    }
    if (!raised) {
        bool was_pending = thread->cpu.signal_pending;
        accept_sent(thread, info, context);
        if (was_pending) {
            return;
        }
    } else if (signals->trial != NULL && place != PLACE_RESUME_TRAP) {
        end_trial(thread, info, context);
        return;
    } else if (traced && !signals->stepping) {
        engine_fail(0, "the program sets the trap flag to single-step itself, which the engine does not support");
    }
    if (signals->stepping) {
        signals->stepping = false;
        context_set_stepping(context, false);
    }
    if (place == PLACE_RESUMING || place == PLACE_RESUME_TRAP) {
        interrupt_resume(thread, context);
    } else if (recover_covers(context_pc(context))) {
        interrupt(thread, raised && !traced ? info : NULL, context);
    } else if (raised && !traced) {
        engine_fail(
            0, "the engine crashed with signal %d at 0x%lx (switch_resume is at %p), touching %p; please report this",
            number, context_pc(context), (void *)switch_resume, info->si_addr);
    }
}

/* The kernel restores the vector state and the mask, from a copy of the frame that leads back into the engine. */
long filter_sigreturn(struct syscall *call) {
    struct thread *thread = call->thread;
    uint64_t mask = 0;
    if (!signals_hold(thread, &mask)) {
        return SYS_RESTART;
    }
    engine_lock();
    tools_notice(thread, HANDLER_RETURNED);
    struct context_copy copy;
    struct signal_context *context = frame_pop(&thread->cpu.registers, &copy);
    if (context == NULL) {
        engine_unlock();
        sys_set_signal_mask(mask);
        signals_raise_protection_fault(thread);
        return 0;
    }
    linux_thread(thread)->signals.blocked = *context_mask(context) & RESERVED_SIGNALS;
    signals_set_stack(thread, context_stack(context));
    tools_note_jump(thread);
    engine_unlock();
    aim_at_engine(thread, context, *context_mask(context) & ~RESERVED_SIGNALS);
    context_restore(context);
}
