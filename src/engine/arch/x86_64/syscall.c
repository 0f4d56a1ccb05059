/* The program's system calls. */
#include "engine/arch/switch.h"
#include "engine/arch/x86_64/cpu.h"
#include "engine/arch/x86_64/layout.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"

#include <asm/prctl.h>
#include <linux/sched.h>
#include <signal.h>
#include <string.h>

enum { HERE = AT_FDCWD };

const struct old_syscall old_syscalls[] = {
    {SYS_open, SYS_openat, {2, 3, 4}, {HERE}},
    {SYS_creat, SYS_openat, {2, 4}, {HERE, 0, O_CREAT | O_WRONLY | O_TRUNC}},
    {SYS_stat, SYS_newfstatat, {2, 3}, {HERE}},
    {SYS_lstat, SYS_newfstatat, {2, 3}, {HERE, 0, 0, AT_SYMLINK_NOFOLLOW}},
    {SYS_access, SYS_faccessat, {2, 3}, {HERE}},
    {SYS_readlink, SYS_readlinkat, {2, 3, 4}, {HERE}},
    {SYS_mkdir, SYS_mkdirat, {2, 3}, {HERE}},
    {SYS_mknod, SYS_mknodat, {2, 3, 4}, {HERE}},
    {SYS_rmdir, SYS_unlinkat, {2}, {HERE, 0, AT_REMOVEDIR}},
    {SYS_unlink, SYS_unlinkat, {2}, {HERE}},
    {SYS_rename, SYS_renameat, {2, 4}, {HERE, 0, HERE}},
    {SYS_link, SYS_linkat, {2, 4}, {HERE, 0, HERE}},
    {SYS_symlink, SYS_symlinkat, {1, 3}, {0, HERE}},
    {SYS_chmod, SYS_fchmodat, {2, 3}, {HERE}},
    {SYS_chown, SYS_fchownat, {2, 3, 4}, {HERE}},
    {SYS_lchown, SYS_fchownat, {2, 3, 4}, {HERE, 0, 0, 0, AT_SYMLINK_NOFOLLOW}},
    {SYS_getpgrp, SYS_getpgid},
    {SYS_fork, SYS_clone, {0}, {SIGCHLD}},
    {SYS_vfork, SYS_clone, {0}, {SIGCHLD | CLONE_VM | CLONE_VFORK}},
    {SYS_dup2, OLD_DUP2, {1, 2}},
    {SYS_signalfd, SYS_signalfd4, {1, 2, 3}},
    {SYS_pause, SYS_ppoll},
    {SYS_alarm, OLD_ALARM, {1}},
    {SYS_epoll_wait, OLD_EPOLL_WAIT, {1, 2, 3, 4}},
    {SYS_futimesat, OLD_FUTIMESAT, {1, 2, 3}},
    {SYS_utime, OLD_FUTIMESAT, {2, 3}, {HERE}},
    {SYS_utimes, OLD_FUTIMESAT, {2, 3}, {HERE}},
    {SYS_getdents, OLD_GETDENTS, {1, 2, 3}},
    {SYS_poll, OLD_POLL, {1, 2, 3}},
    {SYS_select, OLD_SELECT, {1, 2, 3, 4, 5}},
    {SYS_time, OLD_TIME, {1}},
    {SYS_arch_prctl, SYSCALL_OF_PROCESSOR, {1, 2}},
    {0},
};

void syscall_divert(unsigned number) {
    ((volatile uint8_t *)LAYOUT_DIVERTED)[number] = true;
}

void syscall_divert_unknown(void) {
    memset((uint8_t *)LAYOUT_DIVERTED + SYSCALL_LIMIT, true, LAYOUT_TABLES_END - LAYOUT_DIVERTED - SYSCALL_LIMIT);
}

long syscall_read(const struct registers *registers, uint64_t arguments[6]) {
    static const uint8_t holders[] = {RDI, RSI, RDX, R10, R8, R9};
    for (size_t i = 0; i < sizeof holders; i++) {
        arguments[i] = registers->r[holders[i]];
    }
    return (int32_t)registers->r[RAX];
}

void syscall_return(struct registers *registers, long result) {
    registers->r[RAX] = result;
    registers->r[RCX] = registers->pc;
    registers->r[R11] = registers->flags;
}

bool syscall_of_processor(struct scratch *scratch, const uint64_t arguments[6], long *result) {
    enum { ENABLE_SHADOW_STACK = 0x5001 };
    switch (arguments[0]) {
    case ARCH_SET_GS:
        *result = -EPERM;
        if (arguments[1] < arch.layout.end - runtime.page_size) {
            scratch->program_base = arguments[1];
            sys(SYS_arch_prctl, ARCH_SET_GS, scratch->counters); /* only to clear the selector */
            *result = 0;
        }
        return true;
    case ARCH_GET_GS:
        *result = guest_write(arguments[1], &scratch->program_base, sizeof scratch->program_base) ? 0 : -EFAULT;
        return true;
    case ARCH_SET_CPUID:
        cpu.cpuid_may_fault = true;
        return false;
    case ENABLE_SHADOW_STACK: /* translated code changes return addresses */
        *result = -EOPNOTSUPP;
        return true;
    default:
        return false;
    }
}

bool syscall_routine_holds(uint64_t pc) {
    return pc >= (uintptr_t)switch_syscall && pc < (uintptr_t)switch_syscall_end;
}

/* To restart a call, the kernel goes back to its instruction, and leaves rcx as the first try did. */
bool syscall_routine_recover(struct scratch *scratch, uint64_t pc) {
    struct registers *registers = &scratch->cpu->registers;
    uint64_t *rcx = &registers->r[RCX];
    bool made = pc >= (uintptr_t)switch_syscall_returned;
    if (made || (pc == (uintptr_t)switch_syscall_instruction && *rcx == (uintptr_t)switch_syscall_returned)) {
        *rcx = registers->pc = scratch->target;
    } else if (pc >= (uintptr_t)switch_syscall_spilled) {
        *rcx = scratch->spills[RCX];
    }
    return made;
}
