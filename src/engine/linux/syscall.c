#include "engine/linux/syscall.h"

#include "engine/core/relay.h"
#include "engine/core/state.h"
#include "engine/linux/filters.h"
#include "engine/linux/outputs.h"
#include "engine/runtime/sys.h"

#include <string.h>

struct process process;

/* Fills `arguments` with those for the kernel, and returns its number for the call. */
static long as_made(const struct syscall *call, uint64_t arguments[6]) {
    const struct old_syscall *old = call->made_as;
    for (int i = 0; i < 6; i++) {
        arguments[i] = old == NULL           ? call->arguments[i]
                       : old->places[i] != 0 ? call->arguments[old->places[i] - 1]
                                             : call->made_with[i];
    }
    return old != NULL ? old->number : call->number;
}

long syscall_forward(struct syscall *call) {
    uint64_t arguments[6];
    uint64_t lent = signals_lend(call->thread);
    long number = as_made(call, arguments);
    long result = seccomp_way_in(call->thread, number)(&call->thread->cpu, number, arguments);
    signals_take_back(lent);
    return result;
}

long syscall_force(const struct syscall *call) {
    static struct cpu_state with_no_signal;
    uint64_t arguments[6];
    long number = as_made(call, arguments), result = SYS_RESTART;
    while (result == SYS_RESTART) {
        result = seccomp_way_in(call->thread, number)(&with_no_signal, number, arguments);
    }
    return result;
}

static long filter_unavailable(struct syscall *call) {
    (void)call;
    return -ENOSYS;
}

static long filter_processor(struct syscall *call) {
    long result = 0;
    return syscall_of_processor(call->thread->scratch, call->arguments, &result) ? result : syscall_forward(call);
}

static syscall_filter *const own_filters[KNOWN_SYSCALLS] = {
    [SYS_mmap] = filter_change_memory,
    [SYS_munmap] = filter_change_memory,
    [SYS_mprotect] = filter_change_memory,
    [SYS_pkey_mprotect] = filter_change_memory,
    [SYS_mremap] = filter_change_memory,
    [SYS_madvise] = filter_madvise,
    [SYS_process_madvise] = filter_madvise,
    [SYS_remap_file_pages] = filter_change_memory,
    [SYSCALL_MSEAL] = filter_change_memory,
    [SYS_personality] = filter_change_memory,
    [SYS_userfaultfd] = filter_change_memory,
    [SYS_brk] = filter_change_memory,
    [SYS_shmat] = filter_change_memory,
    [SYS_shmdt] = filter_change_memory,
    [SYS_mlockall] = filter_change_memory,
    [SYS_munlockall] = filter_change_memory,
    [SYS_getrlimit] = filter_limit,
    [SYS_setrlimit] = filter_limit,
    [SYS_prlimit64] = filter_limit,
    [SYS_rt_sigaction] = filter_sigaction,
    [SYS_rt_sigprocmask] = filter_sigprocmask,
    [SYS_sigaltstack] = filter_sigaltstack,
    [SYS_rt_sigreturn] = filter_sigreturn,
    [SYS_rt_sigsuspend] = filter_wait_with_mask,
    [SYS_ppoll] = filter_wait_with_mask,
    [SYS_pselect6] = filter_wait_with_mask,
    [SYS_epoll_pwait] = filter_wait_with_mask,
    [SYSCALL_EPOLL_PWAIT2] = filter_wait_with_mask,
    [SYS_io_pgetevents] = filter_wait_with_mask,
    [SYS_io_uring_enter] = filter_wait_with_mask,
    [SYS_clone] = filter_clone,
    [SYS_clone3] = filter_clone,
    [SYS_unshare] = filter_namespaces,
    [SYS_setns] = filter_namespaces,
    [SYS_ptrace] = filter_ptrace,
    [SYS_exit] = filter_exit,
    [SYS_exit_group] = filter_exit_group,
    [SYS_tgkill] = filter_kill,
    [SYS_kill] = filter_kill,
    [SYS_prctl] = filter_prctl,
    [SYS_seccomp] = filter_seccomp,
    [SYSCALL_LANDLOCK_RESTRICT_SELF] = filter_landlock,
    [SYS_close] = filter_lifelines,
    [SYS_close_range] = filter_lifelines,
    [SYS_dup3] = filter_lifelines,
    [OLD_DUP2] = filter_lifelines,
    [SYS_fcntl] = filter_lifelines,
    [SYS_getdents64] = filter_lifelines,
    [SYS_execve] = filter_exec,
    [SYS_execveat] = filter_exec,
    [SYS_openat] = filter_open,
    [SYS_openat2] = filter_open,
    [SYS_read] = filter_read, /* these two are diverted only when there is a need */
    [SYS_pread64] = filter_read,
    [SYS_readlinkat] = filter_readlink,
    [SYS_newfstatat] = filter_stat,
    [SYS_statx] = filter_stat,
    [SYSCALL_OF_PROCESSOR] = filter_processor,
    [SYS_rseq] = filter_unavailable, /* the kernel would look for critical sections at the program's addresses */
};

static const bool may_sleep[KNOWN_SYSCALLS] = {
    [SYS_read] = true,
    [SYS_readv] = true,
    [SYS_recvfrom] = true,
    [SYS_recvmsg] = true,
    [SYS_accept] = true,
    [SYS_accept4] = true,
    [SYS_ppoll] = true,
    [SYS_pselect6] = true,
    [SYS_epoll_pwait] = true,
    [SYSCALL_EPOLL_PWAIT2] = true,
    [SYS_io_uring_enter] = true,
    [SYS_futex] = true,
    [SYS_wait4] = true,
    [SYS_waitid] = true,
    [SYS_nanosleep] = true,
    [SYS_clock_nanosleep] = true,
    [OLD_EPOLL_WAIT] = true,
    [OLD_POLL] = true,
    [OLD_SELECT] = true,
    [SYS_rt_sigsuspend] = true,
    [SYS_rt_sigtimedwait] = true,
};

bool syscall_may_sleep(long number) {
    long twin = syscall_twin(number);
    return (unsigned long)twin < KNOWN_SYSCALLS && may_sleep[twin];
}

static void divert(unsigned number) {
    if (number < SYSCALL_LIMIT) {
        syscall_divert(number);
    }
    for (const struct old_syscall *old = old_syscalls; old->taken_for != 0; old++) {
        if (old->taken_for == number) {
            syscall_divert(old->number);
        }
    }
}

void syscall_init(void) {
    for (const struct old_syscall *old = old_syscalls; old->taken_for != 0; old++) {
        process.old_rows[old->number] = 1 + (old - old_syscalls);
    }
    for (unsigned number = 0; number < KNOWN_SYSCALLS; number++) {
        if (own_filters[number] != NULL && own_filters[number] != filter_read &&
            own_filters[number] != filter_lifelines) {
            divert(number);
        }
    }
}

void syscall_divert_sleeps(void) {
    for (unsigned number = 0; number < KNOWN_SYSCALLS; number++) {
        if (may_sleep[number]) {
            divert(number);
        }
    }
}

void syscall_divert_for(syscall_filter *filter) {
    for (unsigned number = 0; number < KNOWN_SYSCALLS; number++) {
        if (own_filters[number] == filter) {
            divert(number);
        }
    }
}

void syscall_watch(const struct tool *tool, unsigned number) {
    process.watchers[number] |= 1U << tool->slot;
    divert(number);
}

void syscall_divert_all(void) {
    for (unsigned number = 0; number < SYSCALL_LIMIT && !process.diverts_all; number++) {
        syscall_divert(number);
    }
    process.diverts_all = true;
}

long syscall_pass(struct syscall *call) {
    unsigned watchers = call->watchers;
    if (watchers == 0) {
        return (own_filters[call->number] != NULL ? own_filters[call->number] : syscall_forward)(call);
    }
    call->watchers &= watchers - 1;
    long result = core.tools[__builtin_ctz(watchers)]->filter(call);
    call->watchers = watchers;
    return result;
}

static void take_for_twin(struct syscall *call, const struct old_syscall *old) {
    call->made_as = old;
    call->number = old->taken_for;
    memcpy(call->made_with, call->arguments, sizeof call->made_with);
    for (int i = 0; i < 6; i++) {
        call->arguments[i] = (int64_t)old->constants[i];
    }
    for (int i = 0; i < 6 && old->places[i] != 0; i++) {
        call->arguments[old->places[i] - 1] = call->made_with[i];
    }
}

const struct old_syscall *syscall_old_form(long number) {
    bool is_old = (unsigned long)number < SYSCALL_LIMIT && process.old_rows[number] != 0;
    return is_old ? &old_syscalls[process.old_rows[number] - 1] : NULL;
}

long syscall_twin(long number) {
    return syscall_old_form(number) != NULL ? syscall_old_form(number)->taken_for : number;
}

long syscall_perform(struct thread *thread, long number, const uint64_t arguments[6]) {
    relay_stop(thread);
    if ((unsigned long)number >= SYSCALL_LIMIT) {
        return seccomp_way_in(thread, number)(&thread->cpu, number, arguments);
    }
    struct syscall call = {thread, number};
    memcpy(call.arguments, arguments, sizeof call.arguments);
    if (process.old_rows[number] != 0) {
        take_for_twin(&call, &old_syscalls[process.old_rows[number] - 1]);
    }
    call.watchers = process.watchers[call.number];
    if (!process.diverts_all) {
        return syscall_pass(&call);
    }
    outputs_make_way(&call);
    long result = syscall_pass(&call);
    outputs_done(thread);
    return result;
}
