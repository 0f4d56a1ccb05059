/* The last instruction of a block. `count` is how many instructions the block has. */
#pragma once

#include "engine/x86_64/builder.h"

/* At the end of a piece. `likely_taken` picks the side of a conditional branch that needs only one jump. */
void branch_emit_final(struct builder *builder, const struct instruction *last, unsigned count, bool likely_taken);

/* Whether the branch's translation spills rcx. */
bool branch_borrows_rcx(const struct form *form, bool pairs_calls);

/* Such a branch, when rcx is spilled already. Counts a run on the way unless `counter` is NONE. With `steps_over`, it
 * is a direct call whose landing starts the next piece. */
void branch_emit_borrowing(struct builder *builder, const struct instruction *last, unsigned count, uint32_t counter,
                           bool steps_over);

/* Inside a piece that starts with `first`, and goes on with `last[1]`. Whatever would go elsewhere takes an exit. */
void branch_emit_inner(struct builder *builder, const struct instruction *first, const struct instruction *last,
                       unsigned count);

/* A conditional branch at the end of a piece that the piece for `next` follows. */
void branch_emit_fork(struct builder *builder, const struct instruction *last, unsigned count, uint64_t next);

void branch_emit_syscall(struct builder *builder, const struct instruction *last, uint32_t block);
