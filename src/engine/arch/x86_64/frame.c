/* Signal frames, as the x86-64 kernel lays them out. */
#include "engine/arch/signal.h"
#include "engine/arch/switch.h"
#include "engine/arch/x86_64/cpu.h"
#include "engine/arch/x86_64/legacy.h"
#include "engine/runtime/guest.h"

#include <errno.h>
#include <string.h>
#include <sys/ucontext.h>

enum { RED_ZONE = 128, LEGACY_VECTOR_STATE = 512 };

/* The words of a struct fault_detail, and what they can hold. */
enum { DETAIL_TRAP, DETAIL_ERROR, DETAIL_ADDRESS };
enum { TRAP_PROTECTION = 13, TRAP_PAGE = 14 };
enum { FAULT_PRESENT = 1, FAULT_WRITE = 2, FAULT_USER = 4, FAULT_FETCH = 16 };

/* The kernel's struct ucontext, which is shorter than libc's. */
struct signal_context {
    uint64_t flags;
    void *link;
    stack_t stack;
    mcontext_t machine;
    uint64_t mask;
};

struct frame {
    uint64_t return_address;
    struct signal_context context;
    siginfo_t info;
};

static const uint8_t saved_as[REG_COUNT] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                            REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

struct fault_detail fault_of_fetch(uint64_t address, bool is_present) {
    return (struct fault_detail){{TRAP_PAGE, FAULT_USER | FAULT_FETCH | (is_present ? FAULT_PRESENT : 0), address}};
}

struct fault_detail fault_of_protection(void) {
    return (struct fault_detail){{TRAP_PROTECTION}};
}

bool fault_of_malformed_target(uint64_t address, siginfo_t *info, struct fault_detail *detail) {
    if ((int64_t)address >> 47 == (int64_t)address >> 63) {
        return false;
    }
    *info = (siginfo_t){.si_signo = SIGSEGV, .si_code = SI_KERNEL};
    *detail = fault_of_protection();
    return true;
}

/* An instruction that is too long raises a protection fault. */
bool fault_rejects_instruction(const siginfo_t *info, struct registers *registers) {
    registers->flags |= FLAG_RESUME;
    return info->si_signo == SIGILL || (info->si_signo == SIGSEGV && info->si_code == SI_KERNEL);
}

void fault_raise(int number) {
    if (number == SIGILL) {
        __asm__ volatile("ud2");
    } else if (number == SIGTRAP) {
        __asm__ volatile("int3");
    } else if (number == SIGFPE) {
        __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" : : : "rax", "rcx", "rdx", "cc");
    }
}

/* ---- The engine's context ---- */

/* The kernel leaves alignment checks on if the program had them. */
void context_enter_handler(void) {
    __builtin_ia32_writeeflags_u64(FLAGS_AT_START);
}

uint64_t *context_mask(struct signal_context *context) {
    return &context->mask;
}

stack_t *context_stack(struct signal_context *context) {
    return &context->stack;
}

uint64_t context_pc(const struct signal_context *context) {
    return context->machine.gregs[REG_RIP];
}

void context_set_pc(struct signal_context *context, const void *pc) {
    context->machine.gregs[REG_RIP] = (greg_t)pc;
}

void context_get_registers(const struct signal_context *context, struct registers *registers) {
    for (int i = 0; i < REG_COUNT; i++) {
        registers->r[i] = context->machine.gregs[saved_as[i]];
    }
    registers->flags = context->machine.gregs[REG_EFL];
    registers->pc = context_pc(context);
}

void context_set_registers(struct signal_context *context, const struct registers *registers) {
    for (int i = 0; i < REG_COUNT; i++) {
        context->machine.gregs[saved_as[i]] = (greg_t)registers->r[i];
    }
    context->machine.gregs[REG_EFL] = (greg_t)registers->flags;
    context->machine.gregs[REG_RIP] = (greg_t)registers->pc;
}

void context_resume(struct signal_context *context, const struct cpu_state *state) {
    context_set_registers(context, &state->registers);
}

struct fault_detail context_fault(const struct signal_context *context) {
    const greg_t *saved = context->machine.gregs;
    return (struct fault_detail){{saved[REG_TRAPNO], saved[REG_ERR], saved[REG_CR2]}};
}

/* gVisor does not say, and so it may be. */
bool context_fault_is_write(const struct signal_context *context) {
    struct fault_detail detail = context_fault(context);
    return (detail.words[DETAIL_ERROR] & FAULT_WRITE) || detail.words[DETAIL_TRAP] != TRAP_PAGE;
}

void context_set_stepping(struct signal_context *context, bool on) {
    greg_t *flags = &context->machine.gregs[REG_EFL];
    *flags = on ? *flags | FLAG_TRAP : *flags & ~FLAG_TRAP;
}

void context_aim_at_engine(struct signal_context *context, struct cpu_state *state) {
    context_set_pc(context, switch_restart_here);
    context->machine.gregs[REG_RSP] = (greg_t)state;
    context->machine.gregs[REG_EFL] = FLAGS_AT_START;
}

enum engine_place context_place(const struct signal_context *context) {
    const char *pc = (const char *)context_pc(context);
    if (pc >= (const char *)switch_resume && pc < switch_resume_end) {
        return pc == switch_resume_trapped ? PLACE_RESUME_TRAP : PLACE_RESUMING;
    }
    if (pc == sys_interruptible_returned || pc == sys_legacy_returned) {
        return context->machine.gregs[REG_RAX] == -EINTR ? PLACE_AFTER_INTERRUPTED : PLACE_AFTER_SYSCALL;
    }
    bool after_syscall = pc == switch_syscall_returned || pc == sys_call_returned || pc == switch_restart_here;
    return after_syscall ? PLACE_AFTER_SYSCALL : PLACE_ELSEWHERE;
}

static void skip_syscall(struct signal_context *context, const char *returned, long result) {
    context_set_pc(context, returned);
    context->machine.gregs[REG_RAX] = result;
}

/* The same goes for the two ways into the kernel that it may have been built without. */
bool context_end_copy(struct signal_context *context) {
    uint64_t pc = context_pc(context);
    if (pc == (uintptr_t)copy_until_fault_instruction) {
        context_set_pc(context, copy_until_fault_done);
    } else if (pc == VSYSCALL_PAGE) {
        context_set_pc(context, vsyscall_refused);
    } else if (pc >= (uintptr_t)sys_legacy_check && pc < (uintptr_t)sys_legacy_returned) {
        skip_syscall(context, sys_legacy_returned, -ENOSYS);
    }
    return context_pc(context) != pc;
}

void context_cancel_syscall(struct signal_context *context) {
    const char *pc = (const char *)context_pc(context);
    if (pc >= sys_interruptible_check && pc < sys_interruptible_returned) {
        skip_syscall(context, sys_interruptible_returned, SYS_RESTART);
    } else if (pc >= sys_legacy_check && pc < sys_legacy_returned) {
        skip_syscall(context, sys_legacy_returned, SYS_RESTART);
    }
}

/* ---- The program's frames ---- */

bool frame_use_vdso(struct range vdso) {
    (void)vdso;
    return false;
}

/* The kernel describes the extended state in bytes that the legacy area leaves to software. */
static const struct _fpx_sw_bytes *description_of(const void *state) {
    const struct _fpx_sw_bytes *software = (const void *)((const char *)state + LEGACY_VECTOR_STATE - sizeof *software);
    return software->magic1 == FP_XSTATE_MAGIC1 ? software : NULL;
}

static size_t vector_state_size(const void *state) {
    return description_of(state) != NULL ? description_of(state)->extended_size : LEGACY_VECTOR_STATE;
}

struct kept_context {
    struct signal_context context;
    uint32_t key_rights; /* that the kernel gives a handler */
    _Alignas(64) char vectors[];
};

void context_keep(const struct signal_context *context, void *kept) {
    struct kept_context *copy = kept;
    size_t size = vector_state_size(context->machine.fpregs);
    bool fits = description_of(context->machine.fpregs) != NULL && size <= KEPT_CONTEXT_SIZE - sizeof *copy;
    copy->context = *context;
    copy->context.machine.fpregs = fits ? memcpy(copy->vectors, context->machine.fpregs, size) : NULL;
    copy->key_rights = cpu_swap_key_rights(0);
    cpu_swap_key_rights(copy->key_rights);
}

struct signal_context *context_renew(void *kept) {
    static const struct vector_state initial = {.mxcsr = 0x1f80};
    struct kept_context *copy = kept;
    if (copy->context.machine.fpregs == NULL) {
        return NULL;
    }
    uint32_t parts = description_of(copy->vectors)->xstate_bv;
    __asm__ volatile("xsave64 (%0)" : : "r"(copy->vectors), "a"(parts), "d"(0) : "memory");
    /* The processor may want all of the area to be there, even for parts that it only resets. */
    _Alignas(64) char area[KEPT_CONTEXT_SIZE];
    __asm__ volatile("xrstor64 (%0)" : : "r"(memcpy(area, &initial, sizeof initial)), "a"(parts), "d"(0) : "memory");
    cpu_swap_key_rights(copy->key_rights);
    return &copy->context;
}

bool frame_push(struct registers *registers, const struct signal_context *context,
                const struct frame_request *request) {
    uint64_t top = request->top != 0 ? request->top : registers->r[RSP] - RED_ZONE;
    size_t vector_size = vector_state_size(context->machine.fpregs);
    uint64_t vectors = (top - vector_size) & -UINT64_C(64);
    uint64_t address = ((vectors - sizeof(struct frame)) & -UINT64_C(16)) - 8;
    if (!(request->action->flags & ACTION_HAS_RESTORER) || address <= request->bottom) {
        return false;
    }
    struct frame frame = {request->action->restorer, *context, request->info};
    greg_t *saved = frame.context.machine.gregs;
    context_set_registers(&frame.context, registers);
    frame.context.stack = request->stack;
    frame.context.mask = request->mask;
    frame.context.machine.fpregs = (fpregset_t)vectors;
    saved[REG_OLDMASK] = (greg_t)request->mask;
    saved[REG_TRAPNO] = (greg_t)request->fault.words[DETAIL_TRAP];
    saved[REG_ERR] = (greg_t)request->fault.words[DETAIL_ERROR];
    saved[REG_CR2] = (greg_t)request->fault.words[DETAIL_ADDRESS];
    if (!guest_write_locked(vectors, context->machine.fpregs, vector_size) ||
        !guest_write_locked(address, &frame, sizeof frame)) {
        return false;
    }
    registers->r[RDI] = request->info.si_signo;
    registers->r[RSI] = address + offsetof(struct frame, info);
    registers->r[RDX] = address + offsetof(struct frame, context);
    registers->r[RAX] = 0;
    registers->r[RSP] = address;
    registers->flags &= ~(uint64_t)(FLAG_DIRECTION | FLAG_RESUME | FLAG_TRAP);
    registers->pc = request->action->handler;
    return true;
}

struct signal_context *frame_pop(struct registers *registers, struct context_copy *copy) {
    struct signal_context *context = (struct signal_context *)copy->bytes;
    if (!guest_read(context, registers->r[RSP], sizeof *context) ||
        (context->machine.fpregs != NULL && !guest_read(&(char){0}, (uintptr_t)context->machine.fpregs, 1))) {
        return NULL;
    }
    uint64_t fixed_flags = registers->flags & ~(uint64_t)(FLAGS_USER | FLAG_TRAP);
    context_get_registers(context, registers);
    registers->flags = fixed_flags | (registers->flags & (FLAGS_USER | FLAG_TRAP));
    return context;
}
