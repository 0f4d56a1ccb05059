/* What the files that implement arch/emit.h share. Each shows its sequences as assembly. None changes the flags. */
#pragma once

#include "engine/arch/aarch64/encode.h"
#include "engine/arch/emit.h"

/* ---- stolen.c. These change the mark, so the caller has marked its place first. ---- */

/* What a temporary can hold, besides the program's value of a stolen register. */
enum { HOLDS_NOTHING, HOLDS_LOG };

/* Stores the program's values that only the temporaries have. Every exit needs this first. */
void write_back(struct builder *builder);

/* Frees x16 or x17 for a sequence, and returns it. */
enum reg claim(struct builder *builder, enum reg temporary);

/* Makes x17 point at the log's next record. */
void claim_log_cursor(struct builder *builder);

/* At the end of a fragment, and where the engine may come back into one. */
void forget_temporaries(void);

/* Returns the register that has the program's value of `reg`. If it has to choose, it leaves `taken` alone. */
enum reg fetch(struct builder *builder, enum reg reg, register_set taken);

/* A register outside `*taken`, which it joins: a temporary, or else one that is spilled until end_instruction. */
enum reg borrow(struct builder *builder, register_set *taken);

/* An instruction of the program, ready to run. */
struct prepared {
    uint32_t word;
    enum reg slots;   /* points at the scratch meanwhile */
    uint16_t results; /* what to add to the mark's `spilled` once it has run */
};

/* Brings the stolen registers that it uses into place. Whatever else the sequence needs is borrowed first, in `taken`.
 */
struct prepared prepare_instruction(struct builder *builder, const struct instruction *instruction, register_set taken);

/* Directly after the host instruction that completes it. */
void mark_completed(struct builder *builder, const struct prepared *prepared, unsigned index);

/* Gives back all that has been borrowed. */
void end_instruction(struct builder *builder, const struct prepared *prepared);

/* ---- fragment.c: the detours and literals that follow a fragment's last branch ---- */

/* In one instruction, so that no signal finds it half done. */
void emit_constant(struct builder *builder, enum reg reg, uint64_t value);

/* Puts `address` into `reg`, less an offset that suits an access of `size` bytes, and returns that. */
unsigned emit_address(struct builder *builder, enum reg reg, uint64_t address, unsigned size);

/* A conditional branch, to code that `write` emits later. It finds the mark and the path as they are now. */
struct detour {
    void (*write)(struct builder *builder, const struct detour *detour);
    const struct instruction *branch;
    uint8_t count; /* of the branch's block */
    uint8_t kind;  /* of exit */
    bool taken;
    uint8_t target; /* the register that has it */
    /* emit_detour fills these. */
    uint32_t *from;
    uint32_t path;
    struct mark state;
};

void emit_detour(struct builder *builder, uint32_t conditional_branch, struct detour detour);

/* ---- stub.c ---- */

void emit_exit(struct builder *builder, enum exit_kind kind, bool taken);

/* An exit at whose site the engine may recover the thread as it is now. */
void emit_stop(struct builder *builder, uint32_t conditional_branch, enum exit_kind kind);

/* Sends the conditional branch that leads to an exit straight to `code`, for good, if it reaches that far. No other
 * thread may be running it. */
void bypass_detour(uint8_t *site, const uint8_t *code);

enum routine { ROUTINE_SYSCALL, ROUTINE_LOOKUP };

/* Leaves the code cache for a routine of switch.S. */
void emit_goto_routine(struct builder *builder, enum routine routine);

/* ---- count.c ---- */

/* Adds one to the fragment's counter, and leaves the sum in x16. */
void emit_count(struct builder *builder);

/* Just after that: takes `exit` once in `hot_runs`, by the branch at `hot`. */
void count_test_heat(struct builder *builder, uint32_t *hot, unsigned hot_runs, struct exit exit);

/* ---- exclusive.c ---- */

void emit_exclusive(struct builder *builder, const struct instruction *instruction, unsigned index);

/* ---- lookup.c ---- */

/* An indirect branch to the address in `target`, which is not x16. */
void lookup_emit_branch(struct builder *builder, const struct instruction *branch, unsigned count, enum reg target);

/* ---- log.c ---- */

void log_emit_header(struct builder *builder, uint32_t words);
