/* The processor: its registers, what it can do, and the state that the engine must borrow from the program. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Numbered as in machine code. */
enum reg { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R8, R9, R10, R11, R12, R13, R14, R15, REG_COUNT };

enum {
    FLAG_CARRY = 1 << 0,
    FLAG_TRAP = 1 << 8,
    FLAG_DIRECTION = 1 << 10,
    FLAG_OVERFLOW = 1 << 11,
    FLAG_RESUME = 1 << 16,
    FLAGS_LOW_STATUS = 0xd5, /* what lahf and sahf move */
    FLAGS_STATUS = FLAGS_LOW_STATUS | FLAG_OVERFLOW,
    FLAGS_AT_START = 0x202,
    FLAGS_USER = 0x40cd5, /* what a program may set through a signal frame, but for the trap and resume flags */
};

struct registers {
    uint64_t r[REG_COUNT];
    uint64_t flags;
    uint64_t pc;
};

struct cpu {
    bool amd;
    bool base_instructions; /* rdfsbase and its kin work */
    bool bit_fields;        /* BMI1 */
    bool xsave;
    bool protection_keys;
};

extern struct cpu cpu;

/* Call first, while fs is still the engine's. */
void cpu_init(void);

/* Gives the program the fs and vector registers of a new process. */
void cpu_reset(void);

void cpu_clear_flags(void);
uint64_t cpu_get_fs(void);
void cpu_set_gs(uint64_t base);

/* Runs code from a shared library, which may use fs and vector registers. The caller holds the engine's lock. */
void cpu_call_library(void function(void *), void *argument);
void cpu_enter_library_for_good(void);

/* Sets the protection-key rights, and returns the old ones. */
uint32_t cpu_swap_key_rights(uint32_t rights);
