/* From blocks to host code. Callers hold the engine's lock, and have seen that the cache needs no flush. */
#pragma once

#include "engine/cache.h"
#include "engine/trace.h"

/* Cold code: the block alone, with a counter that also tells when it is hot. */
void translate_block(uint32_t block);

/* Hot code: a path through several blocks with one counter for each segment. Each way out is counted where it leaves.
 */
void translate_trace(const struct trace *trace);

/* Makes the counting code of an EXIT_SIDE or EXIT_MISS, sends the exit there, and returns it. */
const uint8_t *translate_side_exit(uint32_t exit);

/* Bytes that Zydis rejects, copied so that the processor can have its say. */
const uint8_t *translate_probe(uint64_t address);
