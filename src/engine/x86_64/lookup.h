/* How indirect branches find their targets without leaving the cache.
 *
 * The branch, with rcx spilled and the target in it:
 *
 *         mov   gs:[TARGET], rcx
 *         movzx ecx, cx
 *         jmp   [LOOKUP + rcx * 8]
 *
 * Each branch has its own jump, so the processor predicts them apart. It lands on the first of a chain of entries for
 * the addresses that share those 16 bits, the hottest first:
 *
 *   miss: jmp   next entry           or, at the end of the chain, the engine
 *  entry: mov   rcx, gs:[TARGET]
 *         lea   rcx, [rcx - address]
 *         jrcxz hit                  on AMD, where it is as fast, `loop miss` spares the taken jump
 *         jmp   miss
 *    hit: mov   rcx, gs:[SPILL]
 *
 * Callers hold the engine's lock. */
#pragma once

#include "engine/x86_64/builder.h"

void lookup_emit_branch(struct builder *builder);

/* The same once the target is in its slot as well. */
void lookup_emit_jump(struct builder *builder);

/* An entry's check, from after its first load. `miss` is within reach of a short jump. */
void lookup_emit_check(struct builder *builder, uint64_t address, const uint8_t *miss);

/* Returns the entry. Execution falls out of its end when the address is right. */
uint8_t *lookup_emit_entry(struct builder *builder, uint64_t address);

/* An entry by itself, which jumps on to the block's code. */
uint8_t *lookup_translate(uint32_t block);

void lookup_insert(uint64_t address, uint8_t *entry);
void lookup_remove(uint64_t address, uint8_t *entry);
void lookup_clear(void);
