/* What the files that implement arch/emit.h share. Each shows its sequences as assembly. */
#pragma once

#include "engine/arch/emit.h"
#include "engine/arch/x86_64/decode.h"
#include "engine/arch/x86_64/encode.h"

/* ---- spill.c ---- */

/* Lend a register to a sequence, and give it back. */
void spill(struct builder *builder, enum reg reg);
void restore(struct builder *builder, enum reg reg);

/* A register outside `taken`, if there is one. */
enum reg free_register(register_set taken);

/* Between these the flags may be changed: they wait in ax. */
void save_flags(struct builder *builder);
void restore_flags(struct builder *builder);

/* ---- stub.c ---- */

/* Makes the jump that ends at `site` an exit of the block being written, and returns its stub. */
uint8_t *exit_at(struct builder *builder, uint8_t *site, enum exit_kind kind, bool taken);
uint8_t *emit_exit(struct builder *builder, enum condition condition, enum exit_kind kind, bool taken);

/* ---- count.c ---- */

/* Whether the plan leaves the count to a branch that borrows rcx. */
bool count_is_in_branch(const struct builder *builder);

/* Counts with a register that is spilled, or that the next instruction overwrites. */
void count_in_register(struct builder *builder, enum reg reg);

/* Counts in the cheapest way that is right after these instructions. */
void count_after(struct builder *builder, const struct instruction *instructions, unsigned count);

/* Counts, and takes `exit` once in `hot_runs`, by the jump that ends at `hot`, or by one of its own for NULL. */
void count_and_test_heat(struct builder *builder, uint8_t *hot, unsigned hot_runs, struct exit exit);

/* Counts before the instruction that the plan names. True if that has been written too. */
bool count_before(struct builder *builder, unsigned index);

/* ---- operand.c ---- */

/* Loads the target of an indirect jump or call into rcx, which is spilled. */
void emit_branch_target(struct builder *builder, const struct instruction *branch);

/* ---- branch.c ---- */

bool branch_borrows_rcx(const struct form *form, bool pairs_calls);

/* ---- call.c ---- */

/* More than a paired call and its return site take. */
enum { CALL_ROOM = 160 };

/* With rcx spilled, and an indirect call's target in it. What is written next must be the return site. Returns what
 * call_emit_indirect_callee needs. */
uint8_t *call_emit(struct builder *builder, const struct instruction *call, unsigned count);

/* The rest of an indirect call, where nothing runs into it. */
void call_emit_indirect_callee(struct builder *builder, uint8_t *site);

/* With rcx spilled, and the address popped into it. */
void call_emit_return(struct builder *builder);

/* ---- lookup.c ---- */

/* An indirect branch, with rcx spilled and the target in it. */
void lookup_emit_branch(struct builder *builder);

/* The same once the target is in its slot as well. */
void lookup_emit_jump(struct builder *builder);

/* An entry's check, from after its first load. `miss` is within reach of a short jump. */
void lookup_emit_check(struct builder *builder, uint64_t address, const uint8_t *miss);

/* ---- log.c ---- */

/* Gives the log's cursor back to the program if it is one of `registers`. */
void log_release(struct builder *builder, register_set registers);

/* Completes the record, with whatever cursor the builder has. */
void log_emit_header(struct builder *builder, const struct instruction *next, uint32_t words);
