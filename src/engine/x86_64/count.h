/* The sequences that add one to a counter, and leave the program's registers and flags as they were. */
#pragma once

#include "engine/x86_64/builder.h"

enum count_width { COUNT_WHOLE, COUNT_WORD, COUNT_BYTE };

/* Just before an instruction that kills the flags:
 *
 *     inc qword gs:[counter]
 *
 * Cold code increments the low byte alone, and has the engine do the carry and consider a trace:
 *
 *     inc byte gs:[counter]
 *     jz  engine
 *
 * The low word serves in the same way for the ticks of regime.h. All copy `killer`, the block's instruction number
 * `index`, after themselves. */
void count_before_killer(struct builder *builder, uint32_t counter, const struct instruction *killer, unsigned index,
                         enum count_width width);

/* After a comparison whose registers are unchanged, `inc` and then the comparison again. */
void count_and_compare_again(struct builder *builder, uint32_t counter, const struct instruction *comparison);

/* With a register that is spilled, or that the next instruction overwrites:
 *
 *     mov reg, gs:[counter]
 *     lea reg, [reg + 1]
 *     mov gs:[counter], reg */
void count_in_register(struct builder *builder, uint32_t counter, enum reg reg);

/* The same with a spill around it. */
void count_with_spill(struct builder *builder, uint32_t counter, enum reg reg);

/* For cold code with no killer, the same and then:
 *
 *     movzx ecx, cl
 *     jrcxz hot
 *
 * `hot` is a jump to the engine, made by count_emit_hot_exit shortly before. */
uint8_t *count_emit_hot_exit(struct builder *builder);
void count_and_test_heat(struct builder *builder, uint32_t counter, uint8_t *hot);

/* The comparison that set the flags which hold after `count` instructions, if it can be run again; or NULL. */
const struct instruction *count_find_comparison(const struct instruction *instructions, unsigned count);
