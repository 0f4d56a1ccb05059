/* The blocks that a process has taken from its heap and not yet freed, and the events that follow from them.
 *
 * The peak is the most that they have held together. It is charged to those that held it then, so that it adds up like
 * any event. A region gets the most that its own blocks have held. Callers hold the engine's lock. */
#pragma once

#include "engine/core/tool.h"

void heap_start(void);

/* Counts a block for that instruction, which is a call. */
void heap_add(struct thread *thread, uint32_t block, unsigned index, uint64_t address, uint64_t size);

/* Returns the block at that address, or NONE. The address is then free for another, but the block's bytes are held
 * until it is released or put back. */
uint32_t heap_take_out(uint64_t address);

/* These do nothing for NONE. */
void heap_put_back(uint32_t taken, uint64_t address);
void heap_release(uint32_t taken);

/* In a forked child, whose peak is of its own blocks. */
void heap_forget(void);
