/* The few instructions that the engine carries out itself. Callers hold the engine's lock. */
#pragma once

#include "engine/arch/instruction.h"
#include "engine/runtime/text.h"

#include <linux/seccomp.h>

/* A processor to show the program in place of the real one. Instructions that it does not advertise still run if the
 * real one has them. */
struct machine {
    unsigned level; /* of the processor's psABI, whose features it has; 0 for the real features */
    unsigned cores;
    uint64_t (*nanoseconds)(struct cpu_state *cpu); /* reads the clock */
    uint64_t (*random)(struct cpu_state *cpu);      /* this and the clock are the real ones if NULL */
    bool is_whole_core; /* it also has what the first core of its level had besides, as Valgrind's has */
    bool shows_pauses;  /* an instruction that is meant for spin loops gives EMULATED_PAUSE */
};

/* Its lines for one core in /proc/cpuinfo. This and the next need no lock. */
void machine_describe(const struct machine *machine, struct text *text);

/* Its AT_HWCAP or AT_HWCAP2. */
uint64_t machine_capabilities(const struct machine *machine, uint64_t type, uint64_t real);

/* The instructions that come before a client request's own, and do nothing. */
extern const uint32_t request_preamble[4];

/* For an instruction with TRAIT_MAY_BE_EMULATED. `machine` is NULL for the real one. */
bool emulate_applies(const struct instruction *instruction, const struct machine *machine);

/* What is left for the engine to do about an instruction. */
struct emulated {
    enum {
        EMULATED_WHOLLY,
        EMULATED_PAUSE,   /* nothing, but the program seems to be waiting for another thread */
        EMULATED_FAULT,   /* it raises a protection fault */
        EMULATED_SYSCALL, /* the call `number` */
        EMULATED_REQUEST, /* a client request, whose words are at arguments[0] */
    } outcome;
    long number;
    uint64_t arguments[6];
    uint64_t *result;         /* the register for the answer to either */
    struct seccomp_data made; /* the call as the program made it */
    long made_number;         /* what sys_interruptible needs to make it in that way */
};

/* `pc` is past the instruction already. One that the engine does not support ends the run. */
struct emulated emulate(struct cpu_state *state, const struct instruction *instruction, const struct machine *machine);

/* There is no code at `pc`. If going there enters the kernel, returns the call, with the registers as it leaves them
 * but for its result. Otherwise the outcome is EMULATED_FAULT. */
struct emulated emulate_entry(struct cpu_state *state);
