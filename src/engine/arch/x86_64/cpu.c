#include "engine/arch/x86_64/cpu.h"

#include "engine/arch/emit.h"
#include "engine/arch/switch.h"
#include "engine/arch/x86_64/layout.h"
#include "engine/arch/x86_64/zydis.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/sys.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <cpuid.h>
#include <linux/audit.h>
#include <sys/auxv.h>
#include <sys/mman.h>

/* x87, SSE, AVX and AVX-512. No library that the engine calls touches AMX tiles or protection keys. */
enum { LIBRARY_STATE = 0xe7 };

#define IS_AT(member, slot) \
    _Static_assert(offsetof(struct scratch, member) == offsetof(struct scratch, counters) + (slot), #member)
IS_AT(return_sites, SLOT_RETURN_SITES);
IS_AT(spills, SLOT_SPILL(0));
IS_AT(target, SLOT_TARGET);
IS_AT(exit, SLOT_EXIT);
IS_AT(in_cache, SLOT_IN_CACHE);
IS_AT(cpu, SLOT_CPU);
IS_AT(resume, SLOT_RESUME);
IS_AT(program_base, SLOT_PROGRAM_GS);
IS_AT(self, SLOT_SELF);
IS_AT(syscall_block, SLOT_SYSCALL_BLOCK);
IS_AT(log, SLOT_LOG);
IS_AT(watched_entry, SLOT_WATCHED_ENTRY);
IS_AT(watched_frame, SLOT_WATCHED_FRAME);
IS_AT(exit_in_group, SLOT_EXIT_IN_GROUP);
IS_AT(fuel, SLOT_FUEL);
IS_AT(iterations, SLOT_ITERATIONS);
_Static_assert(offsetof(struct cpu_state, registers.flags) == STATE_FLAGS, "flags");
_Static_assert(offsetof(struct cpu_state, signal_pending) == STATE_PENDING, "pending");
_Static_assert(EXIT_INDIRECT == VALUE_OF_EXIT_INDIRECT && EXIT_SYSCALL == VALUE_OF_EXIT_SYSCALL, "exits");
_Static_assert(SYS_RESTART == VALUE_OF_SYS_RESTART, "restart");

/* Below 2 GiB an address fits an immediate, and every rip-relative operand stays in reach. */
const struct architecture arch = {
    .name = "x86_64",
    .audit_number = AUDIT_ARCH_X86_64,
    .stack_pointer = RSP,
    .iteration_register = RCX,
    .arguments = {RDI, RSI, RDX, RCX},
    .result = RAX,
    .go = {.goroutine = R14, .first_argument = RAX, .second_argument = RBX},
    .call_pushes = sizeof(uint64_t),
    .low_mapping_flag = MAP_32BIT,
    .signal_stack = 11952, /* with AMX */
    .most_per_tick = 32,
    .least_signal_stack = 2048,
    .cache_size = 256 << 20,
    .instruction_alignment = 1,
    .pairs_calls = true,
    .layout = {.tables = {LAYOUT_LOOKUP, LAYOUT_TABLES_END},
               .doorbell = LAYOUT_DIVERTED + SYSCALL_LIMIT,
               USUAL_LAYOUT,
               .end = UINT64_C(1) << 47},
};

struct cpu cpu;

const char *arch_refuse_elf(const Elf64_Ehdr *header) {
    if (header->e_machine != EM_386 && header->e_machine != EM_X86_64) {
        return "it is for another architecture than x86-64";
    }
    bool is_wide = header->e_machine == EM_X86_64 && header->e_ident[EI_CLASS] == ELFCLASS64;
    return is_wide ? NULL : "it is a 32-bit program, and the engine runs x86-64 only";
}

uint64_t arch_ticks(void) {
    return runtime.ticks_may_fault ? UINT64_MAX : __builtin_ia32_rdtsc();
}

uint64_t arch_return_address(const struct registers *registers) {
    uint64_t address = 0;
    return guest_read(&address, registers->r[RSP], sizeof address) ? address : 0;
}

uint64_t arch_frame_level(const struct registers *registers, bool has_leapt) {
    (void)has_leapt;
    return registers->r[RSP];
}

uint64_t cpu_get_fs(void) {
    uint64_t base = 0;
    if (cpu.base_instructions) {
        __asm__ volatile("rdfsbase %0" : "=r"(base));
    } else {
        sys(SYS_arch_prctl, ARCH_GET_FS, &base);
    }
    return base;
}

static void set_fs(uint64_t base) {
    if (cpu.base_instructions) {
        __asm__ volatile("wrfsbase %0" : : "r"(base) : "memory");
    } else {
        sys(SYS_arch_prctl, ARCH_SET_FS, base);
    }
}

void arch_use_scratch(struct scratch *scratch) {
    const uint64_t *base = scratch->counters;
    if (cpu.base_instructions) {
        __asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
    } else {
        sys(SYS_arch_prctl, ARCH_SET_GS, base);
    }
}

static void save_vectors(struct vector_state *state) {
    if (cpu.xsave) {
        __asm__ volatile("xsave64 %0" : "+m"(*state) : "a"(LIBRARY_STATE), "d"(0));
    } else {
        __asm__ volatile("fxsave64 %0" : "=m"(*state));
    }
}

static void restore_vectors(const struct vector_state *state) {
    if (cpu.xsave) {
        __asm__ volatile("xrstor64 %0" : : "m"(*state), "a"(LIBRARY_STATE), "d"(0));
    } else {
        __asm__ volatile("fxrstor64 %0" : : "m"(*state));
    }
}

/* gVisor refuses this, and in some versions pretends that it has worked. */
static bool kernel_sets_gs(void) {
    uint64_t base = 0;
    return sys(SYS_arch_prctl, ARCH_SET_GS, &base) == 0 && sys(SYS_arch_prctl, ARCH_GET_GS, &base) == 0 &&
           base == (uintptr_t)&base;
}

/* The header says which parts are in use, and the kernel may change that. */
uint64_t arch_hash_vectors(void) {
    enum { HEADER = 512, HEADER_SIZE = 64, LIBRARY_STATE_SIZE = 2688 };
    struct vector_state state = {0};
    save_vectors(&state);
    __builtin_memset((char *)&state + HEADER, 0, HEADER_SIZE);
    return hash_words(0, (const uint64_t *)&state, LIBRARY_STATE_SIZE / sizeof(uint64_t));
}

void arch_init(void) {
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    __cpuid(0, a, b, c, d);
    bool has_leaf_7 = a >= 7;
    cpu.amd = b == signature_AMD_ebx;
    __cpuid(1, a, b, c, d);
    cpu.xsave = c & bit_OSXSAVE;
    __cpuid_count(7, 0, a, b, c, d);
    cpu.bit_fields = has_leaf_7 && (b & bit_BMI);
    cpu.protection_keys = has_leaf_7 && (c & bit_OSPKE);
    cpu.base_instructions = getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE;
    if (!cpu.base_instructions && !kernel_sets_gs()) {
        if (!has_leaf_7 || !(b & bit_FSGSBASE)) {
            engine_fail(0, "this system refuses ARCH_SET_GS and has no FSGSBASE, and the engine needs one of them");
        }
        cpu.base_instructions = true;
    }
    cpu.engine_fs = cpu_get_fs();
}

uint64_t emit_signature(void) {
    bool features[] = {cpu.amd, cpu.base_instructions, cpu.bit_fields, cpu.xsave, cpu.protection_keys};
    return hash_bytes(0, features, sizeof features);
}

void arch_start_program(struct registers *registers, uint64_t entry, uint64_t stack) {
    *registers = (struct registers){.r[RSP] = stack, .flags = FLAGS_AT_START, .pc = entry};
    restore_vectors(&(struct vector_state){.x87_control = 0x37f, .mxcsr = 0x1f80});
    set_fs(0);
}

void cpu_call_library(void function(void *), void *argument) {
    zydis_link();
    uint64_t program_fs = cpu_get_fs();
    save_vectors(&cpu.program_vectors);
    set_fs(cpu.engine_fs);
    function(argument);
    set_fs(program_fs);
    restore_vectors(&cpu.program_vectors);
}

void arch_enter_library(void) {
    set_fs(cpu.engine_fs);
}

uint32_t cpu_swap_key_rights(uint32_t rights) {
    uint32_t old = 0;
    if (cpu.protection_keys) {
        __asm__ volatile("rdpkru" : "=a"(old) : "c"(0) : "rdx");
        __asm__ volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
    }
    return old;
}
