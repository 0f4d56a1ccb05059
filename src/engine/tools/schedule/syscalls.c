#include "engine/tools/schedule/syscalls.h"

#include "engine/runtime/sys.h"

/* In nanoseconds. Without it, a loop that makes calls until some time would take far longer than it does bare. */
enum { SYSCALL_TIME = 1000 };

enum { SYSCALL_FUTEX_WAKE = 454, SYSCALL_FUTEX_REQUEUE = 456 };

/* Which waits a call may end. Most of those that are not listed are rare, and so are taken to end any. */
enum effect { EFFECT_ANY, EFFECT_NONE, EFFECT_DATA, EFFECT_ROOM };

/* A program that finds these missing uses the older calls. */
static long refuse(struct syscall *call) {
    (void)call;
    return -ENOSYS;
}

static const struct change {
    syscall_filter *handler;
    enum effect effect;
} changes[KNOWN_SYSCALLS] = {
    [SYS_clone] = {schedule_clone},
    [SYS_clone3] = {schedule_clone},
    [SYS_execve] = {schedule_exec},
    [SYS_execveat] = {schedule_exec},
    [SYS_unshare] = {schedule_unshare},
    [SYS_setns] = {schedule_unshare},
    [SYS_exit] = {schedule_exit},
    [SYS_exit_group] = {schedule_exit},
    [SYS_wait4] = {schedule_wait_for_child, EFFECT_NONE},
    [SYS_waitid] = {schedule_wait_for_child, EFFECT_NONE},

    [SYS_kill] = {schedule_kill},
    [SYS_tkill] = {schedule_kill},
    [SYS_tgkill] = {schedule_kill},
    [SYS_rt_sigqueueinfo] = {schedule_kill},
    [SYS_rt_tgsigqueueinfo] = {schedule_kill},
    [SYS_pidfd_send_signal] = {schedule_kill},
    [SYS_rt_sigsuspend] = {schedule_suspend, EFFECT_NONE},
    [SYS_rt_sigtimedwait] = {schedule_timed_wait, EFFECT_NONE},

    [SYS_futex] = {schedule_futex, EFFECT_NONE},
    [SYS_set_robust_list] = {schedule_robust_list, EFFECT_NONE},
    [SYSCALL_FUTEX_WAITV] = {refuse},
    [SYSCALL_FUTEX_WAIT] = {refuse},
    [SYSCALL_FUTEX_WAKE] = {refuse},
    [SYSCALL_FUTEX_REQUEUE] = {refuse},
    [SYS_sched_yield] = {schedule_yield},
    [SYS_nanosleep] = {schedule_sleep, EFFECT_NONE},
    [SYS_clock_nanosleep] = {schedule_sleep, EFFECT_NONE},

    [OLD_POLL] = {schedule_timed_wait, EFFECT_NONE},
    [SYS_ppoll] = {schedule_timed_wait, EFFECT_NONE},
    [OLD_SELECT] = {schedule_timed_wait, EFFECT_NONE},
    [SYS_pselect6] = {schedule_timed_wait, EFFECT_NONE},
    [OLD_EPOLL_WAIT] = {schedule_timed_wait, EFFECT_NONE},
    [SYS_epoll_pwait] = {schedule_timed_wait, EFFECT_NONE},
    [SYSCALL_EPOLL_PWAIT2] = {schedule_timed_wait, EFFECT_NONE},
    [SYS_semop] = {schedule_timed_wait},
    [SYS_semtimedop] = {schedule_timed_wait},
    [SYS_mq_timedsend] = {schedule_timed_wait},
    [SYS_mq_timedreceive] = {schedule_timed_wait},

    [SYS_read] = {schedule_receive, EFFECT_ROOM},
    [SYS_readv] = {schedule_receive, EFFECT_ROOM},
    [SYS_preadv2] = {schedule_receive, EFFECT_ROOM},
    [SYS_recvfrom] = {schedule_receive, EFFECT_ROOM},
    [SYS_recvmsg] = {schedule_receive, EFFECT_ROOM},
    [SYS_recvmmsg] = {schedule_receive, EFFECT_ROOM},
    [SYS_write] = {schedule_send, EFFECT_DATA},
    [SYS_writev] = {schedule_send, EFFECT_DATA},
    [SYS_pwritev2] = {schedule_send, EFFECT_DATA},
    [SYS_sendto] = {schedule_send, EFFECT_DATA},
    [SYS_sendmsg] = {schedule_send, EFFECT_DATA},
    [SYS_sendmmsg] = {schedule_send, EFFECT_DATA},
    [SYS_sendfile] = {schedule_splice},
    [SYS_splice] = {schedule_splice},
    [SYS_tee] = {schedule_splice},
    [SYS_vmsplice] = {schedule_splice},

    [SYS_bind] = {schedule_bind},
    [SYS_getsockname] = {schedule_socket_name, EFFECT_NONE},
    [SYS_getpeername] = {schedule_socket_name, EFFECT_NONE},
    [SYS_connect] = {schedule_connect},
    [SYS_listen] = {schedule_listen},
    [SYS_accept] = {schedule_accept},
    [SYS_accept4] = {schedule_accept},
    [SYS_openat] = {schedule_open},
    [SYS_flock] = {schedule_lock},
    [SYS_fcntl] = {schedule_lock},
    [SYS_msgsnd] = {schedule_message},
    [SYS_msgrcv] = {schedule_message},

    [OLD_ALARM] = {schedule_alarm},
    [SYS_setitimer] = {schedule_interval_timer},
    [SYS_getitimer] = {schedule_interval_timer},
    [SYS_timer_create] = {schedule_timer_create},
    [SYS_timer_settime] = {schedule_timer, EFFECT_NONE},
    [SYS_timer_gettime] = {schedule_timer, EFFECT_NONE},
    [SYS_timer_getoverrun] = {schedule_timer, EFFECT_NONE},
    [SYS_timer_delete] = {schedule_timer, EFFECT_NONE},
    [SYS_timerfd_settime] = {schedule_timer, EFFECT_NONE},
    [SYS_timerfd_gettime] = {schedule_timer, EFFECT_NONE},
    [SYS_close] = {schedule_close},

    [SYS_ioctl] = {schedule_pass_in_doubt},
    [SYS_io_getevents] = {schedule_pass_in_doubt},
    [SYS_io_pgetevents] = {schedule_pass_in_doubt},
    [SYS_io_uring_enter] = {schedule_pass_in_doubt},

    [SYS_mmap] = {.effect = EFFECT_NONE},
    [SYS_munmap] = {.effect = EFFECT_NONE},
    [SYS_mremap] = {.effect = EFFECT_NONE},
    [SYS_mprotect] = {.effect = EFFECT_NONE},
    [SYS_madvise] = {.effect = EFFECT_NONE},
    [SYS_brk] = {.effect = EFFECT_NONE},
    [SYS_membarrier] = {.effect = EFFECT_NONE},
    [SYS_rt_sigaction] = {.effect = EFFECT_NONE},
    [SYS_rt_sigprocmask] = {.effect = EFFECT_NONE},
    [SYS_sigaltstack] = {.effect = EFFECT_NONE},
    [SYS_getpid] = {.effect = EFFECT_NONE},
    [SYS_gettid] = {.effect = EFFECT_NONE},
    [SYS_getrandom] = {.effect = EFFECT_NONE},
    [SYS_fstat] = {.effect = EFFECT_NONE},
    [SYS_newfstatat] = {.effect = EFFECT_NONE},
    [SYS_statx] = {.effect = EFFECT_NONE},
    [SYS_faccessat] = {.effect = EFFECT_NONE},
    [SYS_readlinkat] = {.effect = EFFECT_NONE},
    [SYS_getdents64] = {.effect = EFFECT_NONE},
    [SYS_lseek] = {.effect = EFFECT_NONE},
    [SYS_pread64] = {.effect = EFFECT_NONE},
};

static long pass_on_loan(struct syscall *call, enum loan loan) {
    static const uint8_t news[] = {[EFFECT_ANY] = ON_DATA | ON_ROOM, [EFFECT_DATA] = ON_DATA, [EFFECT_ROOM] = ON_ROOM};
    token_lend(call->thread, loan);
    long result = syscall_pass(call);
    token_claim(call->thread);
    if (result >= 0 || result == -EINPROGRESS) {
        roster_spread_news(news[changes[call->number].effect]);
    }
    return result;
}

long schedule_pass(struct syscall *call) {
    return pass_on_loan(call, LOAN_USUAL);
}

long schedule_pass_in_doubt(struct syscall *call) {
    return pass_on_loan(call, LOAN_DOUBTFUL);
}

static bool concerns_roster(syscall_filter *handler) {
    return handler == schedule_clone || handler == schedule_exec || handler == schedule_exit ||
           handler == schedule_futex || handler == schedule_robust_list || handler == schedule_unshare ||
           handler == refuse;
}

long schedule_filter(struct syscall *call) {
    struct thread *thread = call->thread;
    syscall_filter *handler = changes[call->number].handler;
    if (!thread->is_scheduled || call->number == SYS_rt_sigreturn ||
        (schedule_thread(thread)->is_tracer && !concerns_roster(handler))) {
        return syscall_pass(call);
    }
    token_claim(thread);
    turn_spend(thread, SYSCALL_TIME);
    schedule_thread(thread)->probes.steps = 0;
    if (call->number == SYS_ptrace && tracers_begin(call)) {
        return syscall_pass(call);
    }
    long result = polls_watch_name(call, handler != NULL ? handler : schedule_pass);
    if (schedule_thread(thread)->is_tracer) {
        tracers_step_aside(thread);
    } else if (thread->is_scheduled) { /* a forked child may not be */
        turn_leave_call(thread);
    }
    return result;
}
