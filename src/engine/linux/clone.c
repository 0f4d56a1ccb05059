/* The beginning and end of threads and processes. */
#include "engine/dispatch.h"
#include "engine/guard.h"
#include "engine/ledger.h"
#include "engine/linux/guest.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/observe/log.h"
#include "engine/util/lock.h"
#include "engine/x86_64/switch.h"

#include <linux/ptrace.h>
#include <linux/sched.h>
#include <sys/wait.h>
#include <time.h>

/* clone, clone3, fork and vfork in one form. */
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
    for (int i = 0; call->number == SYS_clone && i < 5; i++) {
        request->arguments[i] = call->arguments[i];
    }
    if (call->number != SYS_clone) {
        request->arguments[0] = SIGCHLD | (call->number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0);
    }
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

_Noreturn void clone_start(struct thread *thread);

/* Called by sys_clone, with all signals blocked. */
void clone_start(struct thread *thread) {
    signals_start_thread(thread);
    engine_lock();
    thread_start(thread);
    log_start_thread(thread);
    repeat_start_child(thread);
    engine_unlock();
    if (thread->start.flags & CLONE_CLEAR_SIGHAND) {
        signals_clear_handlers(thread);
    }
    signals_set_mask(thread->start.mask);
    dispatch(thread);
}

/* A thread, or a child that shares memory, such as vfork's: one more thread to the engine. */
static long clone_sharing(struct thread *parent, struct request *request, uint64_t mask) {
    bool same_process = request->flags & CLONE_THREAD;
    engine_lock();
    struct thread *child = thread_create(parent->row != NONE && (same_process || !ledger.settings.skip_children));
    child->registers = parent->registers;
    child->repeat = parent->repeat;
    child->registers.r[RSP] = request->stack != 0 ? request->stack : parent->registers.r[RSP];
    child->bank->program_gs = parent->bank->program_gs;
    child->start = (struct thread_start){request->flags, mask, same_process ? parent->start.parent_pid : parent->pid};
    syscall_return(child, 0);
    signals_inherit(child, parent, request->flags);
    engine_unlock();

    set_kernel_stack(request, child);
    long result = sys_clone(request->number, request->arguments);
    if (result < 0 || ((request->flags & CLONE_VFORK) && !same_process)) {
        engine_lock();
        thread_finish(child);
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
    guard_before_fork();
    long result = sys(request->number, a[0], a[1], a[2], a[3], a[4]);
    guard_after_fork(result);
    if (result == 0) {
        thread->start = (struct thread_start){.parent_pid = thread->pid};
        thread_forked(thread);
        log_forked(thread);
        thread->registers.r[RSP] = request->stack != 0 ? request->stack : thread->registers.r[RSP];
        if (request->flags & CLONE_CLEAR_SIGHAND) {
            signals_clear_handlers(thread);
        }
    }
    engine_unlock();
    return result;
}

long hook_clone(struct syscall *call) {
    struct request request;
    uint64_t mask = 0;
    long result = read_request(call, &request);
    if (result != 0) {
        return result;
    }
    if (!signals_hold(call->thread, &mask)) {
        return SYS_RESTART;
    }
    signals_set_mask(UINT64_MAX);
    result =
        request.flags & CLONE_VM ? clone_sharing(call->thread, &request, mask) : clone_copying(call->thread, &request);
    signals_set_mask(mask);
    return result;
}

static bool has_siblings(const struct thread *thread) {
    for (const struct thread *other = all_threads; other != NULL; other = other->next) {
        if (other != thread && other->live && (other->pid == thread->pid || other->pid == 0)) {
            return true;
        }
    }
    return false;
}

/* A vfork child leaves everything to its parent. */
static bool is_cleaned_up_by_parent(const struct thread *thread) {
    return (thread->start.flags & (CLONE_VFORK | CLONE_THREAD)) == CLONE_VFORK;
}

long hook_exit_group(struct syscall *call) {
    uint64_t mask = 0;
    if (!signals_hold(call->thread, &mask)) {
        return SYS_RESTART;
    }
    engine_lock();
    bool owns_memory = thread_end_process(call->thread, COUNTS_EXITED);
    if (owns_memory) {
        guard_leave(true);
    }
    /* Holding on keeps other threads from leaving the ledger half written, but another process would wait for ever. */
    if (!owns_memory || thread_shares_memory(call->thread)) {
        engine_unlock();
    }
    return sys(SYS_exit_group, call->arguments[0]);
}

long hook_exit(struct syscall *call) {
    struct thread *thread = call->thread;
    uint64_t mask = 0;
    if (!signals_hold(thread, &mask)) {
        return SYS_RESTART;
    }
    signals_set_mask(UINT64_MAX);
    engine_lock();
    if (!has_siblings(thread)) {
        if (thread_end_process(thread, COUNTS_EXITED)) {
            guard_leave(true);
        }
    } else if (!is_cleaned_up_by_parent(thread)) {
        thread_record_name(thread);
        thread_finish(thread);
    }
    int unused = 0;
    int *released = thread->live ? &unused : &thread->released;
    engine_unlock();
    sys_exit_thread(released, (long)call->arguments[0]);
}

static bool is_in_this_memory(uint32_t tid) {
    for (const struct thread *thread = all_threads; thread != NULL; thread = thread->next) {
        if (thread->live && thread->tid == tid) {
            return true;
        }
    }
    return false;
}

/* One that takes longer is held up in the kernel or off the processor, and will stop before it runs again. */
static void await_stop(uint32_t tid) {
    enum { TRIES = 100, PAUSE_NS = 100000 };
    siginfo_t info = {0};
    for (int i = 0; i < TRIES; i++) {
        if (sys(SYS_waitid, P_PID, tid, &info, WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL) < 0 ||
            info.si_pid != 0) {
            return;
        }
        sys(SYS_nanosleep, &(struct timespec){.tv_nsec = PAUSE_NS});
    }
}

/* LeakSanitizer stops all threads from a child in the same memory. None may stop with the lock that the child needs. */
long hook_ptrace(struct syscall *call) {
    const uint64_t *a = call->arguments;
    if (a[0] != PTRACE_ATTACH && a[0] != PTRACE_INTERRUPT) {
        return syscall_forward(call);
    }
    engine_lock();
    long result = sys(SYS_ptrace, a[0], a[1], a[2], a[3]);
    if (result == 0 && is_in_this_memory(a[1])) {
        await_stop(a[1]);
    }
    engine_unlock();
    return result;
}
