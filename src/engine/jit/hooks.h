/* Hooks: addresses where a tool must act. The engine reads no symbols, so the collector names them, image by image. */
#pragma once

#include "engine/core/tool.h"

/* Asks for these kinds of hook, a set of 1 << HOOK_*, in all images from now on and in those that have run. Each goes
 * to the tool's `take_hook`. */
void hooks_want(struct tool *tool, uint32_t kinds);

/* Comes before a block is read from a mapping, or a saved one from it runs. */
void hooks_prepare(uint32_t mapping);

/* Whether a block must start there. */
bool hooks_are_at(uint32_t mapping, uint64_t address);

/* The hook of that kind at the start of a block, or NULL. */
const struct counts_hook *hooks_find(uint32_t block, enum counts_hook_kind kind);
