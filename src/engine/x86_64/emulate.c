#include "engine/x86_64/emulate.h"

#include "engine/block.h"
#include "engine/linux/guest.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/observe/log.h"
#include "engine/path.h"
#include "engine/util/lock.h"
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
