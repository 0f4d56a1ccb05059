/* The seam to a processor. The headers in this folder say what the engine needs of one, in words that fit any; a folder
 * beside them, named after it, supplies it, and the build links the right one. Nothing includes such a folder's headers
 * from outside.
 *
 *     arch.h         facts about the processor, and its state
 *     instruction.h  decoding
 *     emit.h         translated code, written with a builder.h
 *     switch.h       the ways between translated code, the engine and the kernel
 *     signal.h       the kernel's signal frames
 *     emulate.h      instructions that the engine carries out itself
 *     access.h       the memory that an instruction touches
 *     operation.h    the kind of work that it does, for the cost model
 *     valgrind.h     the same, as Valgrind counts it
 *     hit_tests.h    fast code for the simulated caches */
#pragma once

#include "engine/runtime/state.h"

#include <elf.h>
#include <stddef.h>

enum { DOORBELL_RUNG = 2 };

/* Where things go. Images and the code cache lie close together, which shortens the translated code. */
struct address_layout {
    struct range tables;    /* that translated code reads; see emit.h */
    uint64_t doorbell;      /* a byte of those, after the ones for diverted system calls; see linux/tracers.h */
    uint64_t images_bottom; /* images go downward from the code cache, and stop here */
    uint64_t cache_top;
    uint64_t heap;      /* of a position-independent program; others have it after their data */
    uint64_t arrays;    /* the engine's own */
    struct range pages; /* the engine's other memory, away from holes that the program means to refill */
    struct range mmaps; /* where the engine chooses all addresses; otherwise the kernel does */
    uint64_t stack_top; /* likewise */
    uint64_t end;       /* of the addresses that a program can map */
};

/* The members that need not differ between processors. They fit 47 bits of address, in ranges that the sanitizers leave
 * to the application. */
#define USUAL_LAYOUT                                                                                        \
    .images_bottom = 0x20000000, .cache_top = 0x7fe00000, .heap = 0x550000000000, .arrays = 0x551000000000, \
    .pages = {0x566000000000, 0x568000000000}, .mmaps = {0x680000000000, 0x7ef000000000}, .stack_top = 0x7ef800000000

struct architecture {
    const char *name;             /* as AT_PLATFORM has it */
    uint32_t audit_number;        /* as seccomp filters see it */
    uint8_t stack_pointer;        /* the number of that register */
    uint8_t iteration_register;   /* that holds how many iterations a FORM_ITERATED has left */
    uint8_t arguments[4], result; /* the registers of the first few, and of an address that is returned, in C */
    struct {
        uint8_t goroutine, first_argument, second_argument;
    } go;                          /* registers of Go's calling convention */
    uint8_t call_pushes;           /* the bytes that a call puts on the stack */
    int low_mapping_flag;          /* of mmap, that asks for an address below 2 GiB; or 0 */
    uint32_t signal_stack;         /* the most that a signal frame takes on any such processor */
    uint32_t most_per_tick;        /* of instructions, on any such processor; see arch_ticks */
    uint32_t least_signal_stack;   /* that sigaltstack accepts */
    uint32_t cache_size;           /* the most that translated code can span */
    uint8_t instruction_alignment; /* a power of two */
    bool pairs_calls;              /* see emit_call_entry */
    uint32_t near_counters;        /* so many of the first take less code to count, and are kept for traces */
    struct address_layout layout;
};

extern const struct architecture arch;

/* Comes before all else, while the processor's state is still the engine's. */
void arch_init(void);

/* Makes libc usable for the rest of the thread's life, at the cost of the program's state. */
void arch_enter_library(void);

/* A counter that the processor advances at a fixed rate, without a system call. UINT64_MAX if it may fault. */
uint64_t arch_ticks(void);

/* Why an ELF file is for another processor, or NULL. */
const char *arch_refuse_elf(const Elf64_Ehdr *header);

/* ---- A thread's state ---- */

enum { MAX_REGISTERS = 32 };

/* A set of 1 << the number of a general register. */
typedef uint32_t register_set;

/* The general registers, numbered as in machine code. The engine never touches the others. */
struct registers {
    uint64_t r[MAX_REGISTERS];
    uint64_t flags;
    uint64_t pc;
};

/* What the assembly knows of a thread. The thread's engine stack ends where this begins. */
struct cpu_state {
    struct registers registers; /* the program's, while the engine runs */
    volatile uint32_t signal_pending;
    struct scratch *scratch; /* the processor's own: what arch_use_scratch was given */
};

enum { RETURN_SITES = 256, SPILLS = 16 };

/* Why translated code entered the engine, besides the number of an exit. */
enum { EXIT_INDIRECT = -1, EXIT_SYSCALL = -2 };

/* What another thread may put in a scratch's `in_cache` in place of 0, to learn whether its owner runs again. */
enum { SEEN_ASLEEP = 2 };

/* The words that translated code keeps for its thread. They lie just below the counters of the thread's present bank,
 * so that one base register reaches both. */
struct scratch {
    const uint8_t *return_sites[RETURN_SITES]; /* of paired calls */
    uint64_t spills[SPILLS];                   /* the program's registers, while a sequence borrows them */
    uint64_t target;                           /* where an indirect branch leads, or what follows a system call */
    int32_t exit;                              /* with `exit_in_group` added, why the engine was entered */
    uint32_t in_cache;                         /* 1 while the thread may hold an address in the code cache */
    struct cpu_state *cpu;
    const uint8_t *resume;
    uint64_t program_base; /* what the program thinks is in the base register */
    uint64_t *self;        /* `counters` */
    uint32_t syscall_block;
    uint32_t watched_entry; /* see emit_watch */
    uint64_t *log;          /* where the next record goes */
    uint64_t watched_frame; /* see emit_watch */
    uint8_t exit_in_group;
    int64_t fuel;        /* see emit_fuel_test */
    uint64_t iterations; /* while fuel is on: those of all the thread's FORM_ITERATED instructions */
    _Alignas(64) uint64_t counters[];
};

/* Points the calling thread's base register at that scratch. */
void arch_use_scratch(struct scratch *scratch);

/* Gives the calling thread the state of a new process. From then on libc must not be called. */
void arch_start_program(struct registers *registers, uint64_t entry, uint64_t stack);

static inline uint64_t stack_pointer(const struct registers *registers) {
    return registers->r[arch.stack_pointer];
}

/* A hash of the calling thread's vector and floating-point registers, which are the program's. */
uint64_t arch_hash_vectors(void);

/* At the first instruction of a function: where it is to return to, or 0 if that cannot be read. */
uint64_t arch_return_address(const struct registers *registers);

/* The stack pointer, or just above it: more than it was at the start of any function that the thread has left by now.
 * With `has_leapt`, the thread has just come from a block that loads the stack pointer. */
uint64_t arch_frame_level(const struct registers *registers, bool has_leapt);
