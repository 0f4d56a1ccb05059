/* Instructions that are no branches: copied as they are, unless an operand depends on rip or gs, or they repeat. */
#pragma once

#include "engine/x86_64/builder.h"

/* `index` is the instruction's number in `block`. */
void operand_emit_instruction(struct builder *builder, const struct instruction *instruction, uint32_t block,
                              unsigned index);

/* Loads the target of an indirect jump or call into rcx, which is spilled. */
void operand_emit_target(struct builder *builder, const struct instruction *branch);
