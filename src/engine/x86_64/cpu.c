#include "engine/x86_64/cpu.h"

#include "engine/linux/sys.h"

#include <asm/hwcap2.h>
#include <asm/prctl.h>
#include <cpuid.h>
#include <sys/auxv.h>

/* x87, SSE, AVX and AVX-512. No library that the engine calls touches AMX tiles or protection keys. */
enum { LIBRARY_STATE = 0xe7 };

struct vector_state {
    _Alignas(64) uint16_t x87_control;
    uint8_t x87_rest[22];
    uint32_t mxcsr;
    uint8_t rest[4068];
};

struct cpu cpu;

static uint64_t engine_fs;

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

void cpu_set_gs(uint64_t base) {
    if (cpu.base_instructions) {
        __asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
    } else {
        sys(SYS_arch_prctl, ARCH_SET_GS, base);
    }
}

void cpu_clear_flags(void) {
    __builtin_ia32_writeeflags_u64(FLAGS_AT_START);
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

void cpu_init(void) {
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
    engine_fs = cpu_get_fs();
}

void cpu_reset(void) {
    restore_vectors(&(struct vector_state){.x87_control = 0x37f, .mxcsr = 0x1f80});
    set_fs(0);
}

void cpu_call_library(void function(void *), void *argument) {
    static struct vector_state saved;
    uint64_t program_fs = cpu_get_fs();
    save_vectors(&saved);
    set_fs(engine_fs);
    function(argument);
    set_fs(program_fs);
    restore_vectors(&saved);
}

void cpu_enter_library_for_good(void) {
    set_fs(engine_fs);
}

uint32_t cpu_swap_key_rights(uint32_t rights) {
    uint32_t old = 0;
    if (cpu.protection_keys) {
        __asm__ volatile("rdpkru" : "=a"(old) : "c"(0) : "rdx");
        __asm__ volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
    }
    return old;
}
