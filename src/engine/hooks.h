/* Addresses where the engine must act. It reads no symbols: the collector names them, image by image.
 * Callers hold the engine's lock. */
#pragma once

#include "engine/thread.h"

struct hook {
    struct counts_hook what;
    uint32_t mapping;
    uint32_t next; /* at the same address */
};

/* Asks for these kinds of hook, a set of 1 << HOOK_*, in all images from now on and in those that have run. */
void hooks_want(uint32_t kinds);

/* Comes before a block is read from a mapping. */
void hooks_prepare(uint32_t mapping);

const struct hook *hooks_first(uint32_t mapping, uint64_t address);
const struct hook *hooks_next(const struct hook *hook);

unsigned hooks_block_flags(const struct counts_block *row);

/* Acts on the hooks of a BLOCK_HOOKED block that the thread is about to run. */
void hooks_run(struct thread *thread, uint32_t block);
