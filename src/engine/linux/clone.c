/* The beginning of threads and processes. */
#include "engine/arch/switch.h"
#include "engine/core/log.h"
#include "engine/core/relay.h"
#include "engine/core/state.h"
#include "engine/jit/journal.h"
#include "engine/linux/ending.h"
#include "engine/linux/filters.h"
#include "engine/linux/guard.h"
#include "engine/linux/lifelines.h"
#include "engine/linux/memory.h"
#include "engine/linux/sharers.h"
#include "engine/record/base.h"
#include "engine/record/collector.h"
#include "engine/record/ledger.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <linux/sched.h>
#include <string.h>

/* clone and clone3 in one form. */
struct request {
    long number;
    uint64_t arguments[6];
    union {
        struct clone_args args;
        char room[256]; /* for what newer kernels add */
    } extended;
    uint64_t flags;
    uint64_t stack; /* the child's stack pointer, or 0 for the parent's */
};

static long read_request(const struct syscall *call, struct request *request) {
    *request = (struct request){.number = SYS_clone};
    if (call->number == SYS_clone3) {
        uint64_t size = call->arguments[1];
        const struct clone_args *args = &request->extended.args;
        if (size < CLONE_ARGS_SIZE_VER0 || size > sizeof request->extended) {
            return size < CLONE_ARGS_SIZE_VER0 ? -EINVAL : -E2BIG;
        }
        if (!guest_read(&request->extended, call->arguments[0], size)) {
            return -EFAULT;
        }
        request->number = SYS_clone3;
        request->arguments[0] = (uintptr_t)args;
        request->arguments[1] = size;
        request->flags = args->flags;
        request->stack = args->stack + args->stack_size;
        return (args->stack == 0) == (args->stack_size == 0) ? 0 : -EINVAL;
    }
    memcpy(request->arguments, call->arguments, sizeof request->arguments);
    request->flags = (uint32_t)request->arguments[0];
    request->stack = request->arguments[1];
    return 0;
}

/* The kernel starts a child on an engine stack, or with NULL on its copy of the parent's. */
static void set_kernel_stack(struct request *request, struct thread *child) {
    if (request->number == SYS_clone) {
        request->arguments[1] = (uintptr_t)child;
    } else {
        request->extended.args.stack = child != NULL ? (uintptr_t)child - THREAD_STACK : 0;
        request->extended.args.stack_size = child != NULL ? THREAD_STACK : 0;
    }
}

void engine_cloned(struct cpu_state *cpu) {
    relay_run_if_at(cpu);
    struct thread *thread = thread_of(cpu);
    if (linux_thread(thread)->signals.dies_unseen) {
        signals_die(&linux_thread(thread)->signals.event.info);
    }
    signals_start_thread(thread);
    engine_lock();
    thread_start(thread);
    engine_unlock();
    if (linux_thread(thread)->clone_flags & CLONE_CLEAR_SIGHAND) {
        signals_clear_handlers(thread);
    } else if (!(linux_thread(thread)->clone_flags & CLONE_SIGHAND)) {
        signals_install_fatal(thread);
    }
    sys_set_signal_mask(linux_thread(thread)->first_mask);
    engine_restarted(cpu);
}

static void set_program_stack(struct thread *thread, const struct request *request) {
    if (request->stack != 0) {
        thread->cpu.registers.r[arch.stack_pointer] = request->stack;
    }
}

/* A thread, or a child that shares memory, such as vfork's: one more thread to the engine. */
static long clone_sharing(struct thread *parent, struct request *request, uint64_t mask) {
    bool same_process = request->flags & CLONE_THREAD;
    bool counted = parent->row != NONE && (same_process || !ledger.settings.skip_children);
    engine_lock();
    struct thread *child = thread_create(parent, counted, sizeof(struct linux_thread));
    child->parent_pid = same_process ? parent->parent_pid : parent->pid;
    child->cpu.registers = parent->cpu.registers;
    set_program_stack(child, request);
    syscall_return(&child->cpu.registers, 0);
    linux_thread(child)->clone_flags = request->flags;
    linux_thread(child)->first_mask = mask;
    linux_thread(child)->seccomp.chain = linux_thread(parent)->seccomp.chain;
    signals_inherit(child, parent, request->flags);
    process.ids_are_mixed |= (request->flags & CLONE_NEWPID) != 0;
    if (!same_process) {
        sharers_expect(parent, request->flags);
    }
    engine_unlock();

    set_kernel_stack(request, child);
    long result = sys_clone(request->number, request->arguments);
    if (result < 0 || ((request->flags & CLONE_VFORK) && !same_process)) {
        __atomic_store_n(&linux_thread(child)->has_left, true, __ATOMIC_RELEASE);
        engine_lock();
        ending_finish_thread(child);
        child->released = true;
        engine_unlock();
    }
    return result;
}

/* The lock is held across the fork, so that the child's copy of the engine is whole. */
static long clone_copying(struct thread *thread, struct request *request) {
    const uint64_t *a = request->arguments;
    set_kernel_stack(request, NULL);
    engine_lock();
    log_drain(thread);
    journal_before_fork();
    base_before_fork();
    guard_before_fork();
    ledger_expect_copy(1);
    long result = sys(request->number, a[0], a[1], a[2], a[3], a[4]);
    guard_after_fork(result);
    ledger_expect_copy(result < 0 ? -1 : 0);
    if (result == 0) {
        linux_thread(thread)->clone_flags = 0;
        linux_thread(thread)->signals.held = 0;
        process.changes_waiting = 0;
        thread_forked(thread);
        advice_forked();
        set_program_stack(thread, request);
        if (request->flags & CLONE_CLEAR_SIGHAND) {
            signals_clear_handlers(thread);
        }
    }
    engine_unlock();
    return result;
}

long filter_clone(struct syscall *call) {
    struct request request;
    uint64_t mask = 0;
    long result = read_request(call, &request);
    if (result != 0) {
        return result;
    }
    if (!signals_hold(call->thread, &mask)) {
        return SYS_RESTART;
    }
    sys_set_signal_mask(UINT64_MAX);
    bool lends_lifelines = (request.flags & CLONE_NEWNET) && lifelines_tie() && !(request.flags & CLONE_FILES);
    result =
        request.flags & CLONE_VM ? clone_sharing(call->thread, &request, mask) : clone_copying(call->thread, &request);
    if (lends_lifelines && result != 0) {
        collector_cut_lifelines();
    }
    sys_set_signal_mask(mask);
    return result;
}

long filter_namespaces(struct syscall *call) {
    process.ids_are_mixed |= call->number == SYS_setns || (call->arguments[0] & CLONE_NEWPID);
    int kinds = (int)call->arguments[call->number == SYS_setns];
    if ((kinds & CLONE_NEWNET) || (kinds == 0 && call->number == SYS_setns)) {
        lifelines_tie();
    }
    return syscall_forward(call);
}
