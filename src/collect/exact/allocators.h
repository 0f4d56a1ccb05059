/* Finds the functions of memory allocators, by their names. */
#pragma once

#include "contract/protocol.h"
#include "symbols/image.h"

/* Appends the image's HOOK_ALLOCATOR rows to the stb_ds array `hooks`. */
void allocators_add_hooks(struct image *image, uint64_t bias, struct counts_hook **hooks);
