/* Children, and the calls that carry an id inside a struct or only for some of their commands. */
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/clock.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

/* Without it, a shell loop that runs short commands until some time would hardly move the clock. */
enum { CLONE_NS = 1000000 };

/* Of either call. Processors differ in which argument of the older one says where the child's id goes. */
static struct clone_args request_of(const struct syscall *call, uint64_t child_id_places[2]) {
    const uint64_t *a = call->arguments;
    struct clone_args request = {.flags = (uint32_t)a[0], .parent_tid = a[2]};
    if (call->number == SYS_clone3) {
        request.flags = 0;
        repeat_fetch(&request, a[0], CLONE_ARGS_SIZE_VER0);
    }
    bool has_place = request.flags & CLONE_CHILD_SETTID;
    child_id_places[0] = !has_place ? 0 : call->number == SYS_clone3 ? request.child_tid : a[3];
    child_id_places[1] = has_place && call->number == SYS_clone ? a[4] : 0;
    return request;
}

/* Parent and child both record the real id, because either may be the first to need it. On a schedule, a child runs
 * before the call has returned only if it is a vfork's. */
long repeat_clone(struct syscall *call) {
    struct repeat_thread *own = repeat_thread(call->thread);
    struct task *child = own->child = task_create_child(own->task);
    struct clone_args request = request_of(call, own->child_id_places);
    child->born = clock_read(call->thread);
    child->now = child->born + CLONE_NS;
    long result = syscall_pass(call);
    if (result > 0) {
        task_set_real_id(child, (int32_t)result);
        if (!call->thread->is_scheduled) {
            note_variation(request.flags & CLONE_THREAD ? VARIATION_THREADS : VARIATION_PROCESSES);
        }
        if ((request.flags & CLONE_PARENT_SETTID) && task_names_library(call->thread)) {
            repeat_answer(0, request.parent_tid, &(int32_t){id_from_real((int32_t)result)}, sizeof(int32_t));
        }
    } else if (result < 0) {
        task_set_real_id(child, 0);
        own->task->children--;
    }
    return result;
}

long repeat_set_tid_address(struct syscall *call) {
    syscall_pass(call);
    return library_tid(call->thread);
}

/* An exit or an exec takes the counters away. */
long repeat_leave(struct syscall *call) {
    clock_read(call->thread);
    return syscall_pass(call);
}

/* The parent's clock catches up with the child's. */
static long account_for_child(struct syscall *call, int32_t pid, bool reaped, uint64_t usage_address) {
    const struct task *child = task_find(pid);
    uint64_t used = child != NULL ? child->process_cpu + child->children_cpu : 0;
    if (child != NULL && reaped) {
        clock_reach(&repeat_thread(call->thread)->process->now, child->now);
        repeat_thread(call->thread)->process->children_cpu += used;
    }
    return usage_address != 0 ? clock_write_usage(usage_address, used) : 0;
}

long repeat_wait4(struct syscall *call) {
    long pid = syscall_pass(call);
    int status = 0;
    if (pid > 0) {
        repeat_fetch(&status, call->arguments[1], sizeof status);
        account_for_child(call, (int32_t)pid, WIFEXITED(status) || WIFSIGNALED(status), call->arguments[3]);
    }
    return pid;
}

long repeat_waitid(struct syscall *call) {
    long result = syscall_pass(call);
    siginfo_t info;
    if (result != 0 || !repeat_fetch(&info, call->arguments[2], sizeof info) || info.si_pid == 0) {
        return result;
    }
    account_for_child(call, info.si_pid, info.si_code <= CLD_DUMPED && !(call->arguments[3] & WNOWAIT),
                      call->arguments[4]);
    info.si_pid = id_from_real(info.si_pid);
    return repeat_answer(0, call->arguments[2], &info, sizeof info);
}

void repeat_rename_sender(siginfo_t *info) {
    bool from_child = info->si_signo == SIGCHLD && info->si_code > 0;
    bool sent = info->si_code == SI_USER || info->si_code == SI_TKILL || info->si_code == SI_MESGQ;
    if (from_child || sent) {
        info->si_pid = id_from_real(info->si_pid);
    }
    if (from_child) {
        info->si_utime = info->si_stime = 0;
    }
}

/* For a call that writes an id at `address`. */
static long pass_and_rename(struct syscall *call, uint64_t address) {
    long result = syscall_pass(call);
    int32_t id = 0;
    if (result != 0 || !repeat_fetch(&id, address, sizeof id)) {
        return result;
    }
    id = id_from_real(id);
    return repeat_answer(0, address, &id, sizeof id);
}

/* For a call whose `argument` points at 32-bit words, the last of which is an id. */
static long pass_with_real_id(struct syscall *call, uint64_t *argument, size_t count) {
    int32_t words[2];
    if (repeat_fetch(words, *argument, count * sizeof *words) && words[count - 1] != id_to_real(words[count - 1])) {
        words[count - 1] = id_to_real(words[count - 1]);
        *argument = (uintptr_t)words;
    }
    return syscall_pass(call);
}

long repeat_fcntl(struct syscall *call) {
    uint64_t *argument = &call->arguments[2];
    switch ((int)call->arguments[1]) {
    case F_SETOWN:
        *argument = id_to_real((int32_t)*argument);
        return syscall_pass(call);
    case F_GETOWN: {
        long result = syscall_pass(call);
        return result > 0 ? id_from_real((int32_t)result) : result;
    }
    case F_SETOWN_EX:
        return pass_with_real_id(call, argument, 2);
    case F_GETOWN_EX:
        return pass_and_rename(call, *argument + offsetof(struct f_owner_ex, pid));
    case F_GETLK:
        return pass_and_rename(call, *argument + offsetof(struct flock, l_pid));
    default:
        return syscall_pass(call);
    }
}

long repeat_ioctl(struct syscall *call) {
    switch ((uint32_t)call->arguments[1]) {
    case TIOCSPGRP:
    case SIOCSPGRP:
    case FIOSETOWN:
        return pass_with_real_id(call, &call->arguments[2], 1);
    case TIOCGPGRP:
    case TIOCGSID:
    case SIOCGPGRP:
    case FIOGETOWN:
        return pass_and_rename(call, call->arguments[2]);
    default:
        return syscall_pass(call);
    }
}

long repeat_prctl(struct syscall *call) {
    if ((int)call->arguments[0] == PR_SET_PTRACER) {
        call->arguments[1] = id_to_real((int32_t)call->arguments[1]);
    }
    return syscall_pass(call);
}

long repeat_capabilities(struct syscall *call) {
    return pass_with_real_id(call, &call->arguments[0], sizeof(struct __user_cap_header_struct) / sizeof(int32_t));
}

/* The kernel checks the pid in credentials that are sent. */
long repeat_sendmsg(struct syscall *call) {
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[4 << 10];
    if (!repeat_fetch(&message, call->arguments[1], sizeof message) || message.msg_controllen > sizeof control ||
        !repeat_fetch(control, (uintptr_t)message.msg_control, message.msg_controllen)) {
        return syscall_pass(call);
    }
    message.msg_control = control;
    for (size_t at = 0; at + CMSG_LEN(sizeof(struct ucred)) <= message.msg_controllen;) {
        struct cmsghdr *part = (struct cmsghdr *)(control + at);
        if (part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_CREDENTIALS) {
            struct ucred *credentials = (struct ucred *)CMSG_DATA(part);
            credentials->pid = id_to_real(credentials->pid);
            call->arguments[1] = (uintptr_t)&message;
        }
        at += part->cmsg_len != 0 && part->cmsg_len < sizeof control ? CMSG_ALIGN(part->cmsg_len) : sizeof control;
    }
    return syscall_pass(call);
}

/* bind and connect. */
long repeat_socket_path(struct syscall *call) {
    enum { PATH_AT = offsetof(struct sockaddr_un, sun_path) };
    struct sockaddr_un address = {0};
    uint32_t size = call->arguments[2];
    if (size <= PATH_AT || size > sizeof address || !repeat_fetch(&address, call->arguments[1], size) ||
        address.sun_family != AF_UNIX || address.sun_path[0] == '\0' ||
        address.sun_path[sizeof address.sun_path - 1] != '\0') {
        return syscall_pass(call);
    }
    struct text path;
    text_set(&path, address.sun_path);
    path_translate(call, AT_FDCWD, &path);
    if (path.length >= sizeof address.sun_path) {
        return -ENAMETOOLONG;
    }
    memcpy(address.sun_path, path.bytes, path.length + 1);
    call->arguments[1] = (uintptr_t)&address;
    call->arguments[2] = PATH_AT + path.length + 1;
    return syscall_pass(call);
}

long repeat_getsockopt(struct syscall *call) {
    bool has_id = (int)call->arguments[1] == SOL_SOCKET && (int)call->arguments[2] == SO_PEERCRED;
    return has_id ? pass_and_rename(call, call->arguments[3] + offsetof(struct ucred, pid)) : syscall_pass(call);
}
