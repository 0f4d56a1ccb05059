/* The processor: its registers, what it can do, and the state that the engine must borrow from the program. */
#pragma once

#include "engine/arch/arch.h"
#include "engine/runtime/map.h"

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

/* As xsave writes it. */
struct vector_state {
    _Alignas(64) uint16_t x87_control;
    uint8_t x87_rest[22];
    uint32_t mxcsr;
    uint8_t rest[4068];
};

/* What this folder keeps for the process. */
struct cpu {
    bool amd;
    bool base_instructions; /* rdfsbase and its kin work */
    bool bit_fields;        /* BMI1 */
    bool xsave;
    bool protection_keys;
    bool cpuid_may_fault; /* some thread has asked for that */
    uint64_t engine_fs;
    /* The engine's lock guards the rest. */
    struct array trie, forms; /* decode.c */
    struct array accesses;    /* access.c */
    struct map accesses_by_bytes;
    struct array operations; /* operation.c */
    struct map operations_by_bytes;
    struct vector_state program_vectors; /* during cpu_call_library */
};

extern struct cpu cpu;

uint64_t cpu_get_fs(void);

/* Runs code from a shared library, which may use fs and vector registers. The caller holds the engine's lock. */
void cpu_call_library(void function(void *), void *argument);

/* Sets the protection-key rights, and returns the old ones. */
uint32_t cpu_swap_key_rights(uint32_t rights);

/* ---- Places in switch.S ---- */

/* Translated code jumps to these. */
extern const char switch_enter[], switch_miss[], switch_syscall[];

/* switch_syscall has spilled rcx from `spilled` on, makes the call at `instruction`, and is over at `end`. */
extern const char switch_syscall_spilled[], switch_syscall_instruction[], switch_syscall_returned[],
    switch_syscall_end[];

extern const char switch_resume_trapped[], switch_resume_end[];

/* Does what switch_restart does, given only the struct cpu_state, in rsp. */
extern const char switch_restart_here[];

extern const char sys_call_returned[];

/* A handler that finds the thread from `check` up to `returned` sends it to the latter, with SYS_RESTART. */
extern const char sys_interruptible_check[], sys_interruptible_returned[], sys_legacy_check[], sys_legacy_returned[];

/* Calls the vsyscall page. A handler that finds that faulting moves on to `refused`. */
bool vsyscall_works(void);
extern const char vsyscall_refused[];

/* A handler that finds `instruction` faulting moves on to `done`. */
extern const char copy_until_fault_instruction[], copy_until_fault_done[];
