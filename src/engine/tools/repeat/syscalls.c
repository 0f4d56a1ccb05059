#include "engine/tools/repeat/syscalls.h"

#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/task.h"

#include <fcntl.h>

/* Arguments are numbered from 1. */
struct change {
    syscall_filter *handler;
    uint8_t ids[2]; /* of processes, threads or groups */
    uint8_t paths[2];
    uint8_t written; /* the descriptor of a file that it changes */
    bool returns_id;
};

static const struct change changes[KNOWN_SYSCALLS] = {
    [SYS_getpid] = {.returns_id = true},
    [SYS_getppid] = {.returns_id = true},
    [SYS_gettid] = {.returns_id = true},
    [SYS_setsid] = {.returns_id = true},
    [SYS_getpgid] = {.ids = {1}, .returns_id = true},
    [SYS_getsid] = {.ids = {1}, .returns_id = true},
    [SYS_setpgid] = {.ids = {1, 2}},
    [SYS_kill] = {.ids = {1}},
    [SYS_tkill] = {.ids = {1}},
    [SYS_tgkill] = {.ids = {1, 2}},
    [SYS_rt_sigqueueinfo] = {.ids = {1}},
    [SYS_rt_tgsigqueueinfo] = {.ids = {1, 2}},
    [SYS_pidfd_open] = {.ids = {1}},
    [SYS_prlimit64] = {.ids = {1}},
    [SYS_getpriority] = {.ids = {2}},
    [SYS_setpriority] = {.ids = {2}},
    [SYS_ioprio_get] = {.ids = {2}},
    [SYS_ioprio_set] = {.ids = {2}},
    [SYS_sched_getparam] = {.ids = {1}},
    [SYS_sched_setparam] = {.ids = {1}},
    [SYS_sched_getscheduler] = {.ids = {1}},
    [SYS_sched_setscheduler] = {.ids = {1}},
    [SYS_sched_getattr] = {.ids = {1}},
    [SYS_sched_setattr] = {.ids = {1}},
    [SYS_sched_rr_get_interval] = {.ids = {1}},
    [SYS_get_robust_list] = {.ids = {1}},
    [SYS_migrate_pages] = {.ids = {1}},
    [SYS_move_pages] = {.ids = {1}},
    [SYS_process_vm_readv] = {.ids = {1}},
    [SYS_process_vm_writev] = {.ids = {1}},
    [SYS_kcmp] = {.ids = {1, 2}},
    [SYS_ptrace] = {.ids = {2}},
    [SYS_perf_event_open] = {.ids = {2}},
    [SYS_clone] = {repeat_clone, .returns_id = true},
    [SYS_clone3] = {repeat_clone, .returns_id = true},
    [SYS_execve] = {repeat_leave, .paths = {1}},
    [SYS_execveat] = {repeat_leave, .paths = {2}},
    [SYS_exit] = {repeat_leave},
    [SYS_exit_group] = {repeat_leave},
    [SYS_wait4] = {repeat_wait4, .ids = {1}, .returns_id = true},
    [SYS_waitid] = {repeat_waitid, .ids = {2}},
    [SYS_fcntl] = {repeat_fcntl},
    [SYS_ioctl] = {repeat_ioctl},
    [SYS_prctl] = {repeat_prctl},
    [SYS_capget] = {repeat_capabilities},
    [SYS_capset] = {repeat_capabilities},
    [SYS_sendmsg] = {repeat_sendmsg},
    [SYS_getsockopt] = {repeat_getsockopt},
    [SYS_set_tid_address] = {repeat_set_tid_address},
    [SYS_bind] = {repeat_socket_path},
    [SYS_connect] = {repeat_socket_path},

    [SYS_clock_gettime] = {repeat_clock_gettime},
    [SYS_clock_getres] = {repeat_clock_getres},
    [SYS_gettimeofday] = {repeat_gettimeofday},
    [OLD_TIME] = {repeat_time},
    [SYS_times] = {repeat_times},
    [SYS_getrusage] = {repeat_getrusage},
    [SYS_clock_settime] = {repeat_set_clock},
    [SYS_settimeofday] = {repeat_set_clock},
    [SYS_adjtimex] = {repeat_adjust_clock},
    [SYS_clock_adjtime] = {repeat_adjust_clock},
    [OLD_ALARM] = {repeat_alarm},
    [SYS_setitimer] = {repeat_setitimer},
    [SYS_timer_create] = {repeat_timer_create},
    [SYS_timer_settime] = {repeat_timer_settime},
    [SYS_timerfd_settime] = {repeat_timer_settime},
    [SYS_getitimer] = {repeat_get_timer},
    [SYS_timer_gettime] = {repeat_get_timer},
    [SYS_timerfd_gettime] = {repeat_get_timer},
    [SYS_nanosleep] = {repeat_timed_wait},
    [SYS_clock_nanosleep] = {repeat_timed_wait},
    [OLD_POLL] = {repeat_timed_wait},
    [SYS_ppoll] = {repeat_timed_wait},
    [OLD_SELECT] = {repeat_timed_wait},
    [SYS_pselect6] = {repeat_timed_wait},
    [OLD_EPOLL_WAIT] = {repeat_timed_wait},
    [SYS_epoll_pwait] = {repeat_timed_wait},
    [SYSCALL_EPOLL_PWAIT2] = {repeat_timed_wait},
    [SYS_futex] = {repeat_timed_wait},
    [SYSCALL_FUTEX_WAITV] = {repeat_timed_wait},
    [SYSCALL_FUTEX_WAIT] = {repeat_timed_wait},
    [SYS_rt_sigtimedwait] = {repeat_timed_wait},
    [SYS_semtimedop] = {repeat_timed_wait},
    [SYS_mq_timedsend] = {repeat_timed_wait},
    [SYS_mq_timedreceive] = {repeat_timed_wait},
    [SYS_io_getevents] = {repeat_timed_wait},

    [SYS_sched_getaffinity] = {repeat_getaffinity, .ids = {1}},
    [SYS_sched_setaffinity] = {repeat_setaffinity, .ids = {1}},
    [SYS_getcpu] = {repeat_getcpu},
    [SYS_sysinfo] = {repeat_sysinfo},
    [SYS_getcwd] = {repeat_getcwd},

    [SYS_getrandom] = {repeat_getrandom},
    [SYS_read] = {repeat_read},
    [SYS_pread64] = {repeat_read},
    [SYS_readv] = {repeat_read},
    [SYS_preadv] = {repeat_read},
    [SYS_preadv2] = {repeat_read},
    [SYS_signalfd4] = {repeat_signalfd},

    [SYS_openat] = {repeat_open, .paths = {2}},
    [SYS_openat2] = {repeat_open, .paths = {2}},
    [SYS_readlinkat] = {repeat_readlink, .paths = {2}},
    [SYS_mkdirat] = {repeat_mkdir, .paths = {2}},
    [OLD_GETDENTS] = {repeat_getdents},
    [SYS_getdents64] = {repeat_getdents},
    [SYS_lseek] = {repeat_lseek},
    [SYS_fstat] = {repeat_stat},
    [SYS_newfstatat] = {repeat_stat, .paths = {2}},
    [SYS_statx] = {repeat_statx, .paths = {2}},
    [SYS_statfs] = {.paths = {1}},
    [SYS_faccessat] = {.paths = {2}},
    [SYS_faccessat2] = {.paths = {2}},
    [SYS_getxattr] = {.paths = {1}},
    [SYS_lgetxattr] = {.paths = {1}},
    [SYS_chdir] = {.paths = {1}},
    [SYS_linkat] = {.paths = {2, 4}},
    [SYS_truncate] = {.paths = {1}},
    [SYS_mknodat] = {.paths = {2}},
    [SYS_renameat] = {.paths = {2, 4}},
    [SYS_renameat2] = {.paths = {2, 4}},
    [SYS_symlinkat] = {.paths = {1, 3}},
    [SYS_fchmodat] = {.paths = {2}},
    [SYS_fchownat] = {.paths = {2}},
    [OLD_FUTIMESAT] = {repeat_set_dates, .paths = {2}},
    [SYS_utimensat] = {repeat_set_dates, .paths = {2}},
    [SYS_setxattr] = {.paths = {1}},
    [SYS_lsetxattr] = {.paths = {1}},
    [SYS_listxattr] = {.paths = {1}},
    [SYS_llistxattr] = {.paths = {1}},
    [SYS_removexattr] = {.paths = {1}},
    [SYS_lremovexattr] = {.paths = {1}},
    [SYS_inotify_add_watch] = {.paths = {2}},
    [SYSCALL_FCHMODAT2] = {.paths = {2}},
    [SYS_unlinkat] = {.paths = {2}},
    [SYS_chroot] = {.paths = {1}},
    [SYS_mount] = {.paths = {1, 2}},
    [SYS_umount2] = {.paths = {1}},

    [SYS_close] = {repeat_close},
    [SYS_close_range] = {repeat_close},
    [OLD_DUP2] = {repeat_close},
    [SYS_dup3] = {repeat_close},
    [SYS_write] = {.written = 1},
    [SYS_writev] = {.written = 1},
    [SYS_pwrite64] = {.written = 1},
    [SYS_pwritev] = {.written = 1},
    [SYS_pwritev2] = {.written = 1},
    [SYS_ftruncate] = {.written = 1},
    [SYS_fallocate] = {.written = 1},
    [SYS_sendfile] = {.written = 1},
    [SYS_splice] = {.written = 3},
    [SYS_copy_file_range] = {.written = 3},
};

bool repeat_fetch(void *to, uint64_t address, size_t size) {
    return address != 0 && guest_read(to, address, size);
}

long repeat_answer(long result, uint64_t address, const void *bytes, size_t size) {
    return guest_write(address, bytes, size) ? result : -EFAULT;
}

/* In the calls whose names end in "at", a descriptor comes before the path. In the others, another path does. */
static int base_of(const struct syscall *call, int index) {
    const uint8_t *paths = changes[call->number].paths;
    bool has_base = paths[index] > (index == 0 ? 1 : paths[0] + 1) && call->number != SYS_inotify_add_watch;
    return has_base ? (int)call->arguments[paths[index] - 2] : AT_FDCWD;
}

long repeat_filter(struct syscall *call) {
    const struct change *change = &changes[call->number];
    for (int i = 0; i < 2 && change->ids[i] != 0; i++) {
        uint64_t *id = &call->arguments[change->ids[i] - 1];
        *id = id_to_real((int32_t)*id);
    }
    struct used_path paths[2];
    bool is_used[2] = {false};
    for (int i = 0; i < 2 && change->paths[i] != 0; i++) {
        uint64_t *path = &call->arguments[change->paths[i] - 1];
        is_used[i] = *path != 0 && guest_read_text(&paths[i].path, *path);
        if (is_used[i]) {
            *path = (uintptr_t)paths[i].path.bytes;
            paths[i].base = base_of(call, i);
            if (!path_translate(call, paths[i].base, &paths[i].path)) {
                return -ENOENT;
            }
            file_log_before(&paths[i], call, i);
        }
    }
    long result = (change->handler != NULL ? change->handler : syscall_pass)(call);
    for (int i = 0; i < 2; i++) {
        if (is_used[i] && result >= 0) {
            dates_note_path(call, &paths[i]);
        }
        if (is_used[i]) {
            file_log_after(&paths[i], result);
        }
    }
    if (change->written != 0 && result >= 0) {
        dates_note_write(call->thread, (int)call->arguments[change->written - 1]);
    }
    return change->returns_id && result > 0 ? id_from_real((int32_t)result) : result;
}

void repeat_watch_syscalls(void) {
    for (unsigned number = 0; number < KNOWN_SYSCALLS; number++) {
        const struct change *change = &changes[number];
        if (change->handler != NULL || change->ids[0] != 0 || change->paths[0] != 0 || change->written != 0 ||
            change->returns_id) {
            syscall_watch(&repeat_tool, number);
        }
    }
}
