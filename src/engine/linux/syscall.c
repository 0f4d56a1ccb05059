#include "engine/linux/syscall.h"

#include "engine/jit.h"
#include "engine/linux/guest.h"
#include "engine/linux/layout.h"
#include "engine/linux/outputs.h"
#include "engine/linux/sys.h"
#include "engine/util/lock.h"
#include "engine/x86_64/recover.h"
#include "engine/x86_64/switch.h"

#include <asm/prctl.h>
#include <string.h>
#include <sys/prctl.h>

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
    case ENABLE_SHADOW_STACK: /* translated code changes return addresses */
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
    [SYS_mmap] = hook_change_memory,
    [SYS_munmap] = hook_change_memory,
    [SYS_mprotect] = hook_change_memory,
    [SYS_pkey_mprotect] = hook_change_memory,
    [SYS_mremap] = hook_change_memory,
    [SYS_madvise] = hook_madvise,
    [SYS_brk] = hook_change_memory,
    [SYS_shmat] = hook_change_memory,
    [SYS_shmdt] = hook_change_memory,
    [SYS_mlockall] = hook_change_memory,
    [SYS_munlockall] = hook_change_memory,
    [SYS_getrlimit] = hook_limit,
    [SYS_setrlimit] = hook_limit,
    [SYS_prlimit64] = hook_limit,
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
    [SYS_ptrace] = hook_ptrace,
    [SYS_execve] = hook_exec,
    [SYS_execveat] = hook_exec,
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

long syscall_perform(struct syscall *call) {
    if ((unsigned long)call->number >= SYSCALL_LIMIT) {
        return syscall_forward(call);
    }
    if (all_hooked) {
        outputs_make_way(call);
    }
    long result = (hooks[call->number] != NULL ? hooks[call->number] : syscall_forward)(call);
    if (all_hooked) {
        for (int i = 0; i < 6; i++) {
            __atomic_store_n(&call->thread->call[i], 0, __ATOMIC_RELAXED);
        }
        jit_file_written(result > 0 ? outputs_descriptor(call) : -1);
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
