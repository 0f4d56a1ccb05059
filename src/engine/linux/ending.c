#include "engine/linux/ending.h"

#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/jit/saved.h"
#include "engine/linux/filters.h"
#include "engine/linux/guard.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <linux/sched.h>
#include <sys/prctl.h>

static void record_name(const struct thread *thread) {
    if (thread->row == NONE) {
        return;
    }
    struct counts_thread *row = &LEDGER_ROWS(THREADS, thread)[thread->row];
    if (thread->tid == sys(SYS_gettid)) {
        sys(SYS_prctl, PR_GET_NAME, row->name);
        return;
    }
    struct text path;
    text_set(&path, "/proc/self/task/");
    text_add_number(&path, thread->tid);
    int fd = sys_open_to_read(text_add(&path, "/comm"));
    long size = sys(SYS_read, fd, row->name, sizeof row->name);
    if (size > 0) {
        row->name[size - 1] = '\0';
    }
    sys(SYS_close, fd);
}

/* A thread's name is recorded as it changes, since a kill gives no warning. */
long filter_prctl(struct syscall *call) {
    enum { SET_SYSCALL_USER_DISPATCH = 59 };               /* which Linux 5.10's headers lack */
    if (call->arguments[0] == SET_SYSCALL_USER_DISPATCH) { /* it would judge by the engine's addresses */
        return -EINVAL;
    }
    if ((int)call->arguments[0] == PR_SET_SECCOMP) {
        return filter_seccomp(call);
    }
    runtime.ticks_may_fault |= call->arguments[0] == PR_SET_TSC;
    long result = syscall_forward(call);
    if (call->arguments[0] == PR_SET_NAME) {
        engine_lock();
        record_name(call->thread);
        engine_unlock();
    }
    return result;
}

/* The kernel ends a process without telling the engine, unless the signal is handled. But abort and the like give this
 * warning. */
long filter_kill(struct syscall *call) {
    if (log_is_on()) {
        engine_lock();
        log_drain(call->thread);
        engine_unlock();
    }
    return syscall_forward(call);
}

void ending_finish_thread(struct thread *thread) {
    free_pages(linux_thread(thread)->signals.kept_context, KEPT_CONTEXT_SIZE);
    linux_thread(thread)->signals.kept_context = NULL;
    free_pages(linux_thread(thread)->exec_memory, EXEC_MEMORY);
    linux_thread(thread)->exec_memory = NULL;
    thread_finish(thread);
}

static bool shares_memory(const struct thread *thread) {
    for (const struct thread *other = core.threads; other != NULL; other = other->next) {
        if (other->live && other->pid != thread->pid) {
            return true;
        }
    }
    return false;
}

bool ending_leave_process(struct thread *thread, enum counts_state state) {
    for (const struct thread *other = core.threads; other != NULL; other = other->next) {
        if (other->live && other->pid == thread->pid) {
            record_name(other);
        }
    }
    bool owns_memory = thread->pid == ledger.pid;
    log_drain_process(thread, state == COUNTS_EXITED && owns_memory && !shares_memory(thread));
    if (owns_memory) {
        tools_notice(thread, PROCESS_ENDING);
        if (state == COUNTS_EXITED) {
            saved_offer();
        }
        ledger.header->state = state;
        guard_leave(true);
    }
    return owns_memory;
}

long filter_exit_group(struct syscall *call) {
    uint64_t mask = 0;
    if (!signals_hold(call->thread, &mask)) {
        return SYS_RESTART;
    }
    engine_lock();
    /* Holding on keeps other threads from leaving the ledger half written, but another process would wait for ever. */
    if (!ending_leave_process(call->thread, COUNTS_EXITED) || shares_memory(call->thread)) {
        engine_unlock();
    }
    seccomp_carry_out_doom(call->thread);
    return syscall_force(call);
}

static bool has_siblings(const struct thread *thread) {
    for (const struct thread *other = core.threads; other != NULL; other = other->next) {
        if (other != thread && other->live && (other->pid == thread->pid || other->pid == 0)) {
            return true;
        }
    }
    return false;
}

long filter_exit(struct syscall *call) {
    struct thread *thread = call->thread;
    uint64_t mask = 0;
    if (!signals_hold(thread, &mask)) {
        return SYS_RESTART;
    }
    sys_set_signal_mask(UINT64_MAX);
    bool parent_cleans_up = (linux_thread(thread)->clone_flags & (CLONE_VFORK | CLONE_THREAD)) == CLONE_VFORK;
    engine_lock();
    if (!has_siblings(thread)) {
        ending_leave_process(thread, COUNTS_EXITED);
    } else if (!parent_cleans_up) {
        record_name(thread);
        ending_finish_thread(thread);
    }
    int unused = 0;
    int *released = thread->live ? &unused : &thread->released;
    engine_unlock();
    seccomp_carry_out_doom(thread);
    sys_exit_thread(released, (long)call->arguments[0]);
}
