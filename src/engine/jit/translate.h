/* From blocks to code in the cache. Callers have seen that the cache needs no flush. */
#pragma once

#include "engine/jit/trace.h"

/* How often a block runs as cold code before it is hot. */
unsigned translate_hot_runs(void);

/* Cold code: the block alone, with a counter that also tells when it is hot. */
void translate_block(uint32_t block);

/* A step: the block alone, with no test of fuel, and with every way out leading to the engine. See core/fuel.h. */
void translate_step(uint32_t block);

/* Hot code: a path through several blocks with one counter for each segment. Each way out is counted where it leaves.
 */
void translate_trace(const struct trace *trace);

/* Makes the counting code of an EXIT_SIDE or EXIT_MISS, sends the exit there, and returns it. */
const uint8_t *translate_side_exit(uint32_t exit);

/* These two replace that code once it is hot: by the same with no test of its heat, or by a side trace. The exit's own
 * path is the blocks before `first`. */
void translate_last_side_exit(uint32_t exit);
void translate_side_trace(const struct trace *trace, unsigned first, uint32_t exit);

/* Entries by themselves, which jump on to the block's code. */
const uint8_t *translate_call_entry(uint32_t block);
uint8_t *translate_lookup_entry(uint32_t block);

/* Bytes that the decoder rejects, copied so that the processor can have its say. */
const uint8_t *translate_unknown(uint64_t address);
