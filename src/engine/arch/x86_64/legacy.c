#include "engine/arch/x86_64/legacy.h"

#include "engine/arch/switch.h"
#include "engine/arch/x86_64/cpu.h"
#include "engine/arch/x86_64/layout.h"
#include "engine/runtime/array.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"

#include <linux/audit.h>
#include <linux/sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>

/* ---- int 0x80 ----
 *
 * A call that concerns the engine or a tool is taken for its 64-bit twin. The kernel gets any other as it was made, and
 * deals with its 32-bit structs. */

/* Gives the twin its arguments. False if they cannot be read. */
typedef bool conversion(uint64_t arguments[6]);

static bool map_low(uint64_t arguments[6]) {
    arguments[3] |= MAP_32BIT;
    return true;
}

static bool map_by_pages(uint64_t arguments[6]) {
    arguments[5] *= runtime.page_size;
    return map_low(arguments);
}

static bool map_from_struct(uint64_t arguments[6]) {
    uint32_t words[6];
    if (!guest_read(words, arguments[0], sizeof words)) {
        return false;
    }
    for (int i = 0; i < 6; i++) {
        arguments[i] = words[i];
    }
    return map_low(arguments);
}

/* The kernel would choose an address that does not fit 32 bits. */
static bool remap_low(uint64_t arguments[6]) {
    if (arguments[3] == MREMAP_MAYMOVE && arguments[2] > arguments[1]) {
        arguments[3] |= MREMAP_FIXED;
        arguments[4] = sys(SYS_mmap, 0, arguments[2], PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1);
    }
    return true;
}

static bool swap_last_two(uint64_t arguments[6]) {
    if (arguments[0] & CLONE_SETTLS) {
        engine_fail(0, "the program gives a thread a 32-bit segment, which the engine does not support");
    }
    arguments[3] = arguments[4];
    return true;
}

/* The copy is not freed, since an exec seldom returns. */
static bool widen_list(uint64_t *list) {
    if (*list == 0) {
        return true;
    }
    size_t count = 0;
    for (uint32_t pointer = 1; pointer != 0; count++) {
        if (!guest_read(&pointer, *list + count * sizeof pointer, sizeof pointer)) {
            return false;
        }
    }
    uint64_t *wide = allocate_pages(count * sizeof *wide);
    for (size_t i = 0; i + 1 < count; i++) {
        guest_read(&wide[i], *list + i * sizeof(uint32_t), sizeof(uint32_t));
    }
    *list = (uintptr_t)wide;
    return true;
}

static bool widen_exec(uint64_t arguments[6]) {
    return widen_list(&arguments[1]) && widen_list(&arguments[2]);
}

static bool widen_exec_at(uint64_t arguments[6]) {
    return widen_list(&arguments[2]) && widen_list(&arguments[3]);
}

static bool widen_filter(uint64_t *address) {
    uint32_t narrow[2];
    if (!guest_read(narrow, *address, sizeof narrow)) {
        return false;
    }
    uint64_t *wide = allocate_pages(2 * sizeof *wide);
    wide[0] = narrow[0];
    wide[1] = narrow[1];
    *address = (uintptr_t)wide;
    return true;
}

static bool widen_prctl(uint64_t arguments[6]) {
    return arguments[0] != PR_SET_SECCOMP || arguments[1] != SECCOMP_MODE_FILTER || widen_filter(&arguments[2]);
}

static bool widen_seccomp(uint64_t arguments[6]) {
    return arguments[0] != SECCOMP_SET_MODE_FILTER || widen_filter(&arguments[2]);
}

static const struct twin {
    uint16_t legacy, number;
    conversion *convert;
} twins[] = {
    {1, SYS_exit},
    {2, SYS_fork},
    {3, SYS_read},
    {4, SYS_write},
    {5, SYS_open},
    {6, SYS_close},
    {11, SYS_execve, widen_exec},
    {20, SYS_getpid},
    {37, SYS_kill},
    {45, SYS_brk},
    {61, SYS_chroot},
    {63, SYS_dup2},
    {64, SYS_getppid},
    {85, SYS_readlink},
    {90, SYS_mmap, map_from_struct},
    {91, SYS_munmap},
    {120, SYS_clone, swap_last_two},
    {125, SYS_mprotect},
    {152, SYS_mlockall},
    {153, SYS_munlockall},
    {163, SYS_mremap, remap_low},
    {172, SYS_prctl, widen_prctl},
    {175, SYS_rt_sigprocmask},
    {179, SYS_rt_sigsuspend},
    {190, SYS_vfork},
    {192, SYS_mmap, map_by_pages},
    {219, SYS_madvise},
    {224, SYS_gettid},
    {238, SYS_tkill},
    {252, SYS_exit_group},
    {257, SYS_remap_file_pages},
    {270, SYS_tgkill},
    {295, SYS_openat},
    {305, SYS_readlinkat},
    {310, SYS_unshare},
    {330, SYS_dup3},
    {346, SYS_setns},
    {354, SYS_seccomp, widen_seccomp},
    {355, SYS_getrandom},
    {358, SYS_execveat, widen_exec_at},
    {380, SYS_pkey_mprotect},
    {386, SYS_rseq},
    {435, SYS_clone3},
    {436, SYS_close_range},
    {462, SYSCALL_MSEAL},
};

/* A handler that is installed this way runs as 32-bit code. */
static bool needs_32_bit_code(uint32_t number, const uint64_t arguments[6]) {
    enum { SIGNAL = 48, SIGACTION = 67, SIGRETURN = 119, RT_SIGRETURN = 173, RT_SIGACTION = 174, IGNORE = 1 };
    uint32_t handler = number == SIGNAL ? arguments[1] : 0;
    if (number == SIGACTION || number == RT_SIGACTION) {
        guest_read(&handler, arguments[1], sizeof handler);
    }
    return handler > IGNORE || number == SIGRETURN || number == RT_SIGRETURN;
}

struct emulated legacy_syscall(struct registers *registers, const struct instruction *instruction) {
    static const uint8_t holders[] = {RBX, RCX, RDX, RSI, RDI, RBP};
    uint32_t number = registers->r[RAX];
    struct emulated call = {EMULATED_SYSCALL, LEGACY_CALL | number, .result = &registers->r[RAX],
                            .made = {(int32_t)number, AUDIT_ARCH_I386, registers->pc}, LEGACY_CALL | number};
    for (size_t i = 0; i < sizeof holders; i++) {
        call.made.args[i] = registers->r[holders[i]];
        call.arguments[i] = (uint32_t)registers->r[holders[i]];
    }
    if (needs_32_bit_code(number, call.arguments)) {
        engine_fail(0, "the program asks for a 32-bit signal handler at 0x%lx, which the engine does not support",
                    instruction->address);
    }
    for (const struct twin *twin = twins; twin < twins + COUNT_OF(twins); twin++) {
        if (twin->legacy == number && (twin->convert == NULL || twin->convert(call.arguments))) {
            call.number = twin->number;
        }
    }
    return call;
}

/* ---- The vsyscall page ---- */

struct emulated emulate_entry(struct cpu_state *state) {
    static const uint16_t numbers[] = {SYS_gettimeofday, SYS_time, SYS_getcpu};
    enum { SPACING = 1024 };
    uint64_t *r = state->registers.r;
    uint64_t entry = state->registers.pc, offset = entry - VSYSCALL_PAGE;
    if (offset % SPACING != 0 || offset / SPACING >= COUNT_OF(numbers) || !vsyscall_works()) {
        return (struct emulated){EMULATED_FAULT};
    }
    uint64_t next = 0;
    if (!guest_read(&next, r[RSP], sizeof next)) {
        return (struct emulated){EMULATED_FAULT};
    }
    state->registers.pc = next;
    r[RSP] += sizeof next;
    int number = numbers[offset / SPACING];
    return (struct emulated){EMULATED_SYSCALL,
                             number,
                             {r[RDI], r[RSI]},
                             &r[RAX],
                             {number, AUDIT_ARCH_X86_64, entry, {r[RDI], r[RSI], r[RDX], r[R10], r[R8], r[R9]}},
                             number};
}
