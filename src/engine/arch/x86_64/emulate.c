#include "engine/arch/emulate.h"

#include "engine/arch/x86_64/decode.h"
#include "engine/arch/x86_64/identity.h"
#include "engine/arch/x86_64/legacy.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"

#include <asm/prctl.h>
#include <string.h>
#include <sys/prctl.h>

enum { LEGACY_SYSCALL = 0x80, CODE_SEGMENT = 0x33, TICKS_PER_NS = 2 };

/* What comes before the `xchg rbx, rbx` of a client request: rol rdi by 3, 13, 61 and 51. */
const uint32_t request_preamble[] = {0x03c7c148, 0x0dc7c148, 0x3dc7c148, 0x33c7c148};

static bool follows_preamble(uint64_t address) {
    uint8_t before[sizeof request_preamble];
    return guest_read_code(before, address - sizeof before, sizeof before) &&
           memcmp(before, request_preamble, sizeof before) == 0;
}

bool emulate_applies(const struct instruction *instruction, const struct machine *machine) {
    switch (ENCODING(&instruction->form)->emulation) {
    case EMULATE_CPUID:
    case EMULATE_UNSUPPORTED:
    case EMULATE_FAR_RETURN:
    case EMULATE_INTERRUPT_RETURN:
        return true;
    case EMULATE_REQUEST:
        return follows_preamble(instruction->address);
    case EMULATE_INTERRUPT:
        return (uint8_t)instruction_immediate(instruction) == LEGACY_SYSCALL;
    case EMULATE_RDTSC:
    case EMULATE_RDTSCP:
        return machine != NULL && machine->nanoseconds != NULL;
    case EMULATE_RDRAND:
        return machine != NULL && machine->random != NULL;
    case EMULATE_RDPID:
        return machine != NULL;
    case EMULATE_XGETBV:
        return machine != NULL && machine->level != 0;
    case EMULATE_PAUSE:
        return machine != NULL && machine->shows_pauses;
    default:
        return false;
    }
}

static _Noreturn void refuse(const struct instruction *instruction, const char *what) {
    engine_fail(0, "the program runs %s at 0x%lx, which the engine does not support", what, instruction->address);
}

/* False if it faults. */
static bool far_return(struct registers *registers, const struct instruction *instruction) {
    struct {
        uint64_t pc, segment, flags, sp;
    } frame;
    bool whole = ENCODING(&instruction->form)->emulation == EMULATE_INTERRUPT_RETURN;
    if (!guest_read(&frame, registers->r[RSP], whole ? sizeof frame : 2 * sizeof frame.pc)) {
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

static void answer_cpuid(uint64_t *r, const struct machine *machine) {
    struct cpuid answer = identity_cpuid(machine, r[RAX], r[RCX]);
    r[RAX] = answer.a;
    r[RBX] = answer.b;
    r[RCX] = answer.c;
    r[RDX] = answer.d;
}

static bool counter_faults(void) {
    int mode = PR_TSC_ENABLE;
    return runtime.ticks_may_fault && sys(SYS_prctl, PR_GET_TSC, &mode) == 0 && mode == PR_TSC_SIGSEGV;
}

/* rdrand and rdseed, which always succeed. */
static void draw(struct registers *registers, const struct form *form, uint64_t word) {
    uint64_t *reg = &registers->r[__builtin_ctz(form->written)];
    unsigned size = ENCODING(form)->operand_size;
    *reg = size == 8 ? word : size == 4 ? (uint32_t)word : (*reg & ~UINT64_C(0xffff)) | (uint16_t)word;
    registers->flags = (registers->flags & ~(uint64_t)FLAGS_STATUS) | FLAG_CARRY;
}

struct emulated emulate(struct cpu_state *state, const struct instruction *instruction, const struct machine *machine) {
    const struct form *form = &instruction->form;
    uint64_t *r = state->registers.r;
    switch (ENCODING(form)->emulation) {
    case EMULATE_REQUEST:
        return (struct emulated){EMULATED_REQUEST, .arguments = {r[RAX]}, &r[RDX]};
    case EMULATE_INTERRUPT:
        return legacy_syscall(&state->registers, instruction);
    case EMULATE_FAR_RETURN:
    case EMULATE_INTERRUPT_RETURN:
        return (struct emulated){far_return(&state->registers, instruction) ? EMULATED_WHOLLY : EMULATED_FAULT};
    case EMULATE_PAUSE:
        return (struct emulated){EMULATED_PAUSE};
    case EMULATE_CPUID:
        if (cpu.cpuid_may_fault && sys(SYS_arch_prctl, ARCH_GET_CPUID) == 0) {
            return (struct emulated){EMULATED_FAULT};
        }
        answer_cpuid(r, machine);
        break;
    case EMULATE_XGETBV:
        if ((uint32_t)r[RCX] > 1) {
            return (struct emulated){EMULATED_FAULT};
        }
        set_edx_eax(r, identity_enabled_state(machine));
        break;
    case EMULATE_RDTSCP:
    case EMULATE_RDTSC:
        if (counter_faults()) {
            return (struct emulated){EMULATED_FAULT};
        }
        r[RCX] = ENCODING(form)->emulation == EMULATE_RDTSCP ? 0 : r[RCX];
        set_edx_eax(r, machine->nanoseconds(state) * TICKS_PER_NS);
        break;
    case EMULATE_RDPID:
        r[__builtin_ctz(form->written)] = 0;
        break;
    case EMULATE_RDRAND:
        draw(&state->registers, form, machine->random(state));
        break;
    default:
        refuse(instruction, form->traits & TRAIT_GS ? "an instruction that uses gs, on a system without FSGSBASE,"
                                                    : "a far or 16-bit branch, or sysenter,");
    }
    return (struct emulated){EMULATED_WHOLLY};
}
