/* Tells the engine where functions begin and end. */
#pragma once

#include "contract/protocol.h"
#include "symbols/image.h"

/* Appends the image's HOOK_FUNCTION rows to the stb_ds array `hooks`. */
void calls_add_bounds(struct image *image, uint64_t bias, struct counts_hook **hooks);

/* Whether it is the dynamic linker's trampoline, which ends by jumping to the function that it has looked up. */
bool bounds_is_resolver(const struct function *function);
