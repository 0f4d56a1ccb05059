/* The processor: its registers, what it can do, and the state that the engine must borrow from the program. */
#pragma once

#include "engine/arch/aarch64/layout.h"
#include "engine/arch/arch.h"
#include "engine/runtime/primitives.h"

/* Numbered as in machine code, where 31 is the stack pointer or zero, depending on the instruction. */
enum reg { X0, X1, X2, X3, X4, X8 = 8, X16 = 16, X17, X18, X28 = 28, FP, LR, SP, ZR = SP };

/* The numbers of logged vectors: z0 to z31, and then the predicates. */
enum { FIRST_PREDICATE = 32 };

#define REGISTER(reg) ((register_set)1 << (reg))

/* Translated code keeps these three for itself: x18 points at the thread's scratch, and the others are temporaries. */
#define STOLEN (REGISTER(X16) | REGISTER(X17) | REGISTER(X18))

/* The offset of a member of struct scratch from x18. */
#define SLOT(member) ((int)(offsetof(struct scratch, member) - offsetof(struct scratch, spills)))

enum { SLOT_REACH = 32 << 10 }; /* of one load or store */

static inline uint64_t *slot_in(struct scratch *scratch, int slot) {
    return (uint64_t *)((char *)scratch->spills + slot);
}

#define READ_SYSTEM_REGISTER(name)                         \
    ({                                                     \
        uint64_t value_ = 0;                               \
        __asm__ volatile("mrs %0, " #name : "=r"(value_)); \
        value_;                                            \
    })

/* What this folder keeps for the process. */
struct cpu {
    uint8_t scalable;                  /* a set of 1 << BIT_OF_SVE and 1 << BIT_OF_SME; first, for switch.S */
    bool lacks_membarrier;             /* a sandbox refuses it; see lookup_insert */
    uint64_t capabilities, cache_type; /* AT_HWCAP and CTR_EL0 */
    uint64_t engine_tls;
    uint64_t signal_return; /* the code in the vDSO that a handler returns to */
};

extern struct cpu cpu;

/* Gives `registers` the program's values of the stolen ones, from where translated code keeps them. */
void cpu_recover_stolen(struct scratch *scratch, struct registers *registers);

/* ---- Places in switch.S ---- */

/* Translated code jumps to these. From switch_syscall up to switch_lookup_end is the "system call routine". */
extern const char switch_enter[], switch_syscall[], switch_lookup[];
extern const char switch_syscall_returned[], switch_lookup_end[];

extern const char switch_resume_trap[], switch_resume_end[];

/* Does what switch_restart does, given only the struct cpu_state, in sp. */
extern const char switch_restart_here[];

extern const char sys_call_returned[], sys_call_scalable_returned[];

/* A handler that finds the thread from `check` up to `returned` sends it to `restart`. */
extern const char sys_interruptible_check[], sys_interruptible_returned[], sys_interruptible_restart[];

/* A handler that finds a fault before `bytes` moves on to there, and from there to `done`. */
extern const char copy_until_fault_bytes[], copy_until_fault_done[];

void clear_vector_state(void);

/* Stores the 16 bytes of each of v0 to v31. */
void store_vectors(uint64_t *words);

/* The bytes in an SVE vector, on a processor that has them. */
unsigned vector_length(void);

/* The processor ignores the top byte of an address, and pointer authentication the byte below. */
static inline uint64_t without_tag(uint64_t address) {
    return address & ((UINT64_C(1) << 48) - 1);
}
