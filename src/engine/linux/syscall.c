#include "engine/linux/syscall.h"

#include "engine/guard.h"
#include "engine/jit.h"
#include "engine/linux/guest.h"
#include "engine/linux/layout.h"
#include "engine/linux/sys.h"
#include "engine/util/lock.h"
#include "engine/x86_64/recover.h"
#include "engine/x86_64/switch.h"

#include <asm/prctl.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { SYSCALL_LIMIT = 512 };

/* A call that writes to the program's memory beyond a small struct, or to a file. Arguments are numbered from 1. */
struct output {
    uint8_t buffer;  /* its size is the next argument */
    uint8_t vector;  /* of struct iovec; their number is the next argument */
    uint8_t message; /* a struct msghdr */
    uint8_t file;
};

static const struct output outputs[SYSCALL_LIMIT] = {
    [SYS_read] = {.buffer = 2},
    [SYS_pread64] = {.buffer = 2},
    [SYS_recvfrom] = {.buffer = 2},
    [SYS_getrandom] = {.buffer = 1},
    [SYS_getdents64] = {.buffer = 2},
    [SYS_readv] = {.vector = 2},
    [SYS_preadv] = {.vector = 2},
    [SYS_preadv2] = {.vector = 2},
    [SYS_process_vm_readv] = {.vector = 2},
    [SYS_recvmsg] = {.message = 2},
    [SYS_write] = {.file = 1},
    [SYS_pwrite64] = {.file = 1},
    [SYS_writev] = {.file = 1},
    [SYS_pwritev] = {.file = 1},
    [SYS_pwritev2] = {.file = 1},
    [SYS_sendfile] = {.file = 1},
    [SYS_splice] = {.file = 3},
    [SYS_copy_file_range] = {.file = 3},
    [SYS_fallocate] = {.file = 1},
    [SYS_process_vm_writev] = {.vector = 4},
};

static uint8_t *const hooked = (uint8_t *)LAYOUT_HOOKED_SYSCALLS;
static bool all_hooked;

long syscall_forward(struct syscall *call) {
    return sys_interruptible(call->thread, call->number, call->arguments);
}

static long hook_unavailable(struct syscall *call) {
    (void)call;
    return -ENOSYS;
}

static long hook_arch_prctl(struct syscall *call) {
    enum { ENABLE_SHADOW_STACK = 0x5001 };
    struct bank *bank = call->thread->bank;
    switch (call->arguments[0]) {
    case ARCH_SET_GS:
        if (call->arguments[1] >= (UINT64_C(1) << 47) - PAGE) {
            return -EPERM;
        }
        bank->program_gs = call->arguments[1];
        return sys(SYS_arch_prctl, ARCH_SET_GS, bank->counters); /* which clears the selector */
    case ARCH_GET_GS:
        return guest_write(call->arguments[1], &bank->program_gs, sizeof bank->program_gs) ? 0 : -EFAULT;
    case ENABLE_SHADOW_STACK: /* translated calls and returns do not pair up */
        return -EOPNOTSUPP;
    default:
        return syscall_forward(call);
    }
}

static long hook_prctl(struct syscall *call) {
    if (call->arguments[0] == PR_SET_SYSCALL_USER_DISPATCH) { /* it would judge by the engine's addresses */
        return -EINVAL;
    }
    long result = syscall_forward(call);
    if (call->arguments[0] == PR_SET_NAME) {
        engine_lock();
        thread_record_name(call->thread);
        engine_unlock();
    }
    return result;
}

static syscall_hook *hooks[SYSCALL_LIMIT] = {
    [SYS_mmap] = hook_mmap,
    [SYS_munmap] = hook_munmap,
    [SYS_mprotect] = hook_mprotect,
    [SYS_pkey_mprotect] = hook_mprotect,
    [SYS_mremap] = hook_mremap,
    [SYS_madvise] = hook_madvise,
    [SYS_brk] = hook_brk,
    [SYS_shmat] = hook_shmat,
    [SYS_shmdt] = hook_shmdt,
    [SYS_rt_sigaction] = hook_sigaction,
    [SYS_rt_sigprocmask] = hook_sigprocmask,
    [SYS_sigaltstack] = hook_sigaltstack,
    [SYS_rt_sigreturn] = hook_sigreturn,
    [SYS_rt_sigsuspend] = hook_wait_with_mask,
    [SYS_ppoll] = hook_wait_with_mask,
    [SYS_pselect6] = hook_wait_with_mask,
    [SYS_epoll_pwait] = hook_wait_with_mask,
    [SYS_epoll_pwait2] = hook_wait_with_mask,
    [SYS_clone] = hook_clone,
    [SYS_clone3] = hook_clone,
    [SYS_fork] = hook_clone,
    [SYS_vfork] = hook_clone,
    [SYS_exit] = hook_exit,
    [SYS_exit_group] = hook_exit_group,
    [SYS_execve] = hook_exec,
    [SYS_execveat] = hook_exec,
    [SYS_chroot] = hook_change_root,
    [SYS_pivot_root] = hook_change_root,
    [SYS_open] = hook_open,
    [SYS_openat] = hook_open,
    [SYS_openat2] = hook_open,
    [SYS_readlink] = hook_readlink,
    [SYS_readlinkat] = hook_readlink,
    [SYS_stat] = hook_stat,
    [SYS_newfstatat] = hook_stat,
    [SYS_statx] = hook_stat,
    [SYS_arch_prctl] = hook_arch_prctl,
    [SYS_prctl] = hook_prctl,
    [SYS_rseq] = hook_unavailable, /* the kernel would look for critical sections at the program's addresses */
};

void syscall_init(void) {
    for (int number = 0; number < SYSCALL_LIMIT; number++) {
        hooked[number] |= hooks[number] != NULL;
    }
}

syscall_hook *syscall_set_hook(long number, syscall_hook *hook) {
    syscall_hook *old = hooks[number];
    hooks[number] = hook;
    hooked[number] = true;
    return old;
}

void syscall_hook_all(void) {
    if (!all_hooked) {
        all_hooked = true;
        memset(hooked, true, SYSCALL_LIMIT);
    }
}

static void forbid_guards_in_vector(uint64_t vector, uint64_t count) {
    struct iovec part;
    for (uint64_t i = 0; i < count && i < UIO_MAXIOV && guest_read(&part, vector + i * sizeof part, sizeof part); i++) {
        guard_forbid((uintptr_t)part.iov_base, (uintptr_t)part.iov_base + part.iov_len);
    }
}

/* The kernel does not fault on a guard as the program does: it fails, perhaps half way and with data lost. */
static void make_way_for_output(const struct syscall *call) {
    const struct output *output = &outputs[call->number];
    const uint64_t *numbered = call->arguments - 1;
    if (!(output->buffer | output->vector | output->message | output->file)) {
        return;
    }
    engine_lock();
    struct msghdr message;
    if (output->buffer) {
        guard_forbid(numbered[output->buffer], numbered[output->buffer] + numbered[output->buffer + 1]);
    } else if (output->vector) {
        forbid_guards_in_vector(numbered[output->vector], numbered[output->vector + 1]);
    } else if (output->file) {
        guard_forbid_file((int)numbered[output->file]);
    } else if (guest_read(&message, numbered[output->message], sizeof message)) {
        forbid_guards_in_vector((uintptr_t)message.msg_iov, message.msg_iovlen);
    }
    engine_unlock();
}

/* Any argument might point at a struct that the call fills in. */
static void make_way_for_structs(const struct syscall *call) {
    enum { LARGE_STRUCT = 512 };
    engine_lock();
    for (int i = 0; i < 6; i++) {
        guard_release_if_any(call->arguments[i], call->arguments[i] + LARGE_STRUCT);
    }
    engine_unlock();
}

long syscall_perform(struct syscall *call) {
    if ((unsigned long)call->number >= SYSCALL_LIMIT) {
        return syscall_forward(call);
    }
    if (all_hooked) {
        make_way_for_output(call);
        make_way_for_structs(call);
    }
    long result = (hooks[call->number] != NULL ? hooks[call->number] : syscall_forward)(call);
    if (outputs[call->number].file && result > 0) {
        jit_file_written((int)call->arguments[outputs[call->number].file - 1]);
    }
    return result;
}

void syscall_return(struct thread *thread, long result) {
    struct registers *registers = &thread->registers;
    registers->r[RAX] = result;
    registers->r[RCX] = registers->pc;
    registers->r[R11] = registers->flags;
}

void syscall_run(struct thread *thread) {
    const uint64_t *r = thread->registers.r;
    struct syscall call = {thread, (int32_t)r[RAX], {r[RDI], r[RSI], r[RDX], r[R10], r[R8], r[R9]}};
    thread->registers.pc = thread->bank->target;
    long result = syscall_perform(&call);
    if (result != SYS_RESTART) {
        syscall_return(thread, result);
        return;
    }
    engine_lock();
    recover_before_syscall(thread);
    engine_unlock();
}
