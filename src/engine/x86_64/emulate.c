#include "engine/x86_64/emulate.h"

#include "engine/block.h"
#include "engine/linux/guest.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/observe/log.h"
#include "engine/path.h"
#include "engine/util/lock.h"
#include "engine/x86_64/identity.h"
#include "engine/x86_64/switch.h"

#include <string.h>

enum { LEGACY_SYSCALL = 0x80, CODE_SEGMENT = 0x33 };

/* What comes before the `xchg rbx, rbx` of a client request: rol rdi by 3, 13, 61 and 51. */
static bool follows_preamble(uint64_t address) {
    static const uint8_t preamble[] = {0x48, 0xc1, 0xc7, 3,  0x48, 0xc1, 0xc7, 13,
                                       0x48, 0xc1, 0xc7, 61, 0x48, 0xc1, 0xc7, 51};
    uint8_t before[sizeof preamble];
    return guest_read_code(before, address - sizeof before, sizeof before) &&
           memcmp(before, preamble, sizeof before) == 0;
}

bool emulate_applies(const struct instruction *instruction) {
    switch (instruction->form.emulation) {
    case EMULATE_UNSUPPORTED:
    case EMULATE_FAR_RETURN:
    case EMULATE_INTERRUPT_RETURN:
        return true;
    case EMULATE_REQUEST:
        return follows_preamble(instruction->address);
    case EMULATE_INTERRUPT:
        return (uint8_t)instruction_immediate(instruction) == LEGACY_SYSCALL;
    case EMULATE_CPUID:
    case EMULATE_RDTSC:
    case EMULATE_RDTSCP:
    case EMULATE_RDPID:
    case EMULATE_RDRAND:
        return repeatable();
    case EMULATE_XGETBV:
        return repeatable() && identity_is_fixed();
    default:
        return false;
    }
}

static _Noreturn void refuse(const struct instruction *instruction, const char *what) {
    ledger_fail(125, 0, "the program runs %s at 0x%lx, which the engine does not support", what, instruction->address);
}

/* Hand-written programs still use `int 0x80` for a few calls that mean the same in both conventions. */
static bool legacy_syscall(struct thread *thread, const struct instruction *instruction) {
    static const struct {
        uint32_t legacy, number;
    } calls[] = {{1, SYS_exit}, {3, SYS_read}, {4, SYS_write}, {6, SYS_close}, {20, SYS_getpid}, {252, SYS_exit_group}};
    uint64_t *r = thread->registers.r;
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        if (calls[i].legacy == (uint32_t)r[RAX]) {
            struct syscall call = {thread, calls[i].number, {(uint32_t)r[RBX], (uint32_t)r[RCX], (uint32_t)r[RDX]}};
            engine_unlock();
            long result = syscall_perform(&call);
            engine_lock();
            r[RAX] = result != SYS_RESTART ? (uint64_t)result : r[RAX];
            return result != SYS_RESTART;
        }
    }
    refuse(instruction, "a 32-bit system call");
}

static bool far_return(struct thread *thread, const struct instruction *instruction) {
    struct {
        uint64_t pc, segment, flags, sp;
    } frame;
    struct registers *registers = &thread->registers;
    bool whole = instruction->form.emulation == EMULATE_INTERRUPT_RETURN;
    if (!guest_read(&frame, registers->r[RSP], whole ? sizeof frame : 2 * sizeof frame.pc)) {
        signals_raise_protection_fault(thread);
        return false;
    }
    if ((uint16_t)frame.segment != CODE_SEGMENT) {
        refuse(instruction, "a far return to another code segment");
    }
    registers->pc = frame.pc;
    registers->r[RSP] =
        whole ? frame.sp : registers->r[RSP] + 2 * sizeof frame.pc + (uint16_t)instruction_immediate(instruction);
    if (whole) {
        registers->flags = (registers->flags & ~(uint64_t)FLAGS_USER) | (frame.flags & (FLAGS_USER | FLAG_TRAP));
    }
    return true;
}

static void set_edx_eax(uint64_t *r, uint64_t value) {
    r[RAX] = (uint32_t)value;
    r[RDX] = value >> 32;
}

static void answer_cpuid(uint64_t *r) {
    struct cpuid answer = identity_cpuid(r[RAX], r[RCX]);
    r[RAX] = answer.a;
    r[RBX] = answer.b;
    r[RCX] = answer.c;
    r[RDX] = answer.d;
}

static bool answer_xgetbv(struct thread *thread) {
    if ((uint32_t)thread->registers.r[RCX] > 1) {
        signals_raise_protection_fault(thread);
        return false;
    }
    set_edx_eax(thread->registers.r, identity_enabled_state());
    return true;
}

static uint64_t *destination(struct thread *thread, const struct instruction *instruction) {
    return &thread->registers.r[__builtin_ctz(instruction->form.written)];
}

/* rdrand and rdseed, which always succeed. */
static void draw(struct thread *thread, const struct instruction *instruction) {
    uint64_t *reg = destination(thread, instruction);
    uint64_t word = repeat_random(thread);
    unsigned size = instruction->form.operand_size;
    *reg = size == 8 ? word : size == 4 ? (uint32_t)word : (*reg & ~UINT64_C(0xffff)) | (uint16_t)word;
    thread->registers.flags = (thread->registers.flags & ~(uint64_t)FLAGS_STATUS) | FLAG_CARRY;
}

/* False if the instruction did not complete. */
static bool carry_out(struct thread *thread, const struct instruction *instruction) {
    switch (instruction->form.emulation) {
    case EMULATE_REQUEST:
        regions_request(thread, instruction->address);
        return true;
    case EMULATE_INTERRUPT:
        return legacy_syscall(thread, instruction);
    case EMULATE_FAR_RETURN:
    case EMULATE_INTERRUPT_RETURN:
        return far_return(thread, instruction);
    case EMULATE_CPUID:
        answer_cpuid(thread->registers.r);
        return true;
    case EMULATE_XGETBV:
        return answer_xgetbv(thread);
    case EMULATE_RDTSCP:
        thread->registers.r[RCX] = 0;
        /* fall through */
    case EMULATE_RDTSC:
        set_edx_eax(thread->registers.r, repeat_time_stamp(thread));
        return true;
    case EMULATE_RDPID:
        *destination(thread, instruction) = 0;
        return true;
    case EMULATE_RDRAND:
        draw(thread, instruction);
        return true;
    default:
        refuse(instruction, instruction->form.traits & TRAIT_GS
                                ? "an instruction that uses gs, on a system without FSGSBASE,"
                                : "a far or 16-bit branch, or sysenter,");
    }
}

void emulate(struct thread *thread, uint32_t block) {
    struct instruction instruction = block_last_instruction(block);
    uint64_t *runs = &thread->bank->counters[path_counter(path_extend(NONE, block))];
    ++*runs;
    log_add_emulated(thread, block_get(block)->path);
    thread->registers.pc = instruction_end(&instruction);
    if (!carry_out(thread, &instruction)) {
        --*runs;
        log_take_back(thread, block_get(block)->path);
        thread->registers.pc = instruction.address;
    }
}
