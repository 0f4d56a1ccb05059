#include "engine/arch/aarch64/cpu.h"

#include "engine/arch/emit.h"
#include "engine/arch/switch.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/sys.h"

#include <linux/audit.h>
#include <linux/membarrier.h>
#include <sys/auxv.h>

_Static_assert(SLOT_SPARE(10) < SLOT(target) && SLOT(target) == SLOT_TARGET && SLOT(exit) == SLOT_EXIT &&
                   SLOT(in_cache) == SLOT_IN_CACHE && SLOT(cpu) == SLOT_CPU && SLOT(resume) == SLOT_RESUME &&
                   SLOT(program_base) == SLOT_X18 && offsetof(struct scratch, spills) == SCRATCH_TO_SLOTS,
               "slots");
_Static_assert(offsetof(struct cpu_state, registers.flags) == STATE_FLAGS, "flags");
_Static_assert(offsetof(struct cpu_state, signal_pending) == STATE_PENDING, "pending");
_Static_assert(offsetof(struct cpu_state, scratch) == STATE_SCRATCH, "scratch");
_Static_assert(offsetof(struct cpu, lacks_membarrier) == CPU_LACKS_MEMBARRIER, "cpu");
_Static_assert(EXIT_INDIRECT == VALUE_OF_EXIT_INDIRECT && EXIT_SYSCALL == VALUE_OF_EXIT_SYSCALL, "exits");
_Static_assert(SYS_RESTART == VALUE_OF_SYS_RESTART, "restart");

/* Images lie within reach of `adrp` from the code cache. */
const struct architecture arch = {
    .name = "aarch64",
    .audit_number = AUDIT_ARCH_AARCH64,
    .stack_pointer = SP,
    .instruction_alignment = sizeof(uint32_t),
    .signal_stack = 16384,
    .least_signal_stack = 5120,
    .most_per_tick = 32,
    .cache_size = 128 << 20, /* the reach of `b` */
    .near_counters = (SLOT_REACH - SLOT(counters)) / sizeof(uint64_t),
    .arguments = {X0, X1, X2, X0 + 3},
    .result = X0,
    .go = {.goroutine = X28, .first_argument = X0, .second_argument = X1},
    .layout = {.tables = {LAYOUT_ROUTINES, LAYOUT_TABLES_END},
               .doorbell = LAYOUT_DIVERTED + SYSCALL_LIMIT,
               USUAL_LAYOUT,
               .end = UINT64_C(1) << 48},
};

struct cpu cpu;

const char *arch_refuse_elf(const Elf64_Ehdr *header) {
    if (header->e_machine != EM_ARM && header->e_machine != EM_AARCH64) {
        return "it is for another architecture than AArch64";
    }
    bool is_wide = header->e_machine == EM_AARCH64 && header->e_ident[EI_CLASS] == ELFCLASS64;
    return is_wide ? NULL : "it is a 32-bit program, and the engine runs AArch64 only";
}

/* The counter runs at anything from 1 MHz to 1 GHz, so it is scaled to nanoseconds. */
uint64_t arch_ticks(void) {
    return READ_SYSTEM_REGISTER(cntvct_el0) * (1 + 999999999 / (READ_SYSTEM_REGISTER(cntfrq_el0) | 1));
}

static uint64_t link_register(const struct registers *registers) {
    return without_tag(registers->r[LR]);
}

uint64_t arch_return_address(const struct registers *registers) {
    return link_register(registers);
}

/* A call leaves the stack pointer alone. What shows that a function has returned is that lr points here. A leap
 * lands in a function that has a frame, unless it is the tail call from a large one, which goes through x16 or x17. */
uint64_t arch_frame_level(const struct registers *registers, bool has_leapt) {
    const uint64_t *r = registers->r;
    uint64_t pc = registers->pc;
    return r[SP] + (link_register(registers) == pc || (has_leapt && r[X16] != pc && r[X17] != pc));
}

void arch_use_scratch(struct scratch *scratch) {
    scratch->cpu->scratch = scratch;
}

void cpu_recover_stolen(struct scratch *scratch, struct registers *registers) {
    registers->r[X16] = *slot_in(scratch, SLOT_X16);
    registers->r[X17] = *slot_in(scratch, SLOT_X17);
    registers->r[X18] = *slot_in(scratch, SLOT_X18);
}

void arch_init(void) {
    enum { HAS_SVE = 1 << 22, HAS_SME = 1 << 23 };
    cpu.engine_tls = READ_SYSTEM_REGISTER(tpidr_el0);
    cpu.cache_type = READ_SYSTEM_REGISTER(ctr_el0);
    cpu.capabilities = getauxval(AT_HWCAP);
    cpu.scalable =
        (cpu.capabilities & HAS_SVE ? 1 << BIT_OF_SVE : 0) | (getauxval(AT_HWCAP2) & HAS_SME ? 1 << BIT_OF_SME : 0);
    if ((uintptr_t)__builtin_frame_address(0) < arch.layout.mmaps.end) {
        engine_fail(0, "this kernel gives programs fewer than the 47 bits of address that the engine needs");
    }
    cpu.lacks_membarrier = sys(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE) != 0;
}

/* What is logged of a vector depends on its length. */
uint64_t emit_signature(void) {
    return (cpu.scalable & 1 << BIT_OF_SVE ? vector_length() : 0) | cpu.lacks_membarrier;
}

uint64_t arch_hash_vectors(void) {
    uint64_t words[2 * 32];
    store_vectors(words);
    return hash_words(0, words, COUNT_OF(words));
}

static void set_tls(uint64_t base) {
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(base) : "memory");
}

void arch_start_program(struct registers *registers, uint64_t entry, uint64_t stack) {
    *registers = (struct registers){.r[SP] = stack, .pc = entry};
    clear_vector_state();
    set_tls(0);
}

void arch_enter_library(void) {
    set_tls(cpu.engine_tls);
}

/* The manual's sequence, less the steps that CTR_EL0 says this processor does without. */
void publish_code(const void *start, const void *end) {
    enum { IDC = 1 << 28, DIC = 1 << 29 };
    uintptr_t data_line = 4U << (cpu.cache_type >> 16 & 15);
    uintptr_t code_line = 4U << (cpu.cache_type & 15);
    if (!(cpu.cache_type & IDC)) {
        for (uintptr_t line = (uintptr_t)start & -data_line; line < (uintptr_t)end; line += data_line) {
            __asm__ volatile("dc cvau, %0" : : "r"(line) : "memory");
        }
    }
    __asm__ volatile("dsb ish" : : : "memory");
    if (!(cpu.cache_type & DIC)) {
        for (uintptr_t line = (uintptr_t)start & -code_line; line < (uintptr_t)end; line += code_line) {
            __asm__ volatile("ic ivau, %0" : : "r"(line) : "memory");
        }
        __asm__ volatile("dsb ish" : : : "memory");
    }
    __asm__ volatile("isb" : : : "memory");
}
