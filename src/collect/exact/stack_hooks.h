/* The functions at which the engine learns of fibers, pools and goroutines. */
#pragma once

#include "contract/protocol.h"
#include "symbols/image.h"

/* Appends a HOOK_STACK for each that the image has, to the stb_ds array. */
void stack_hooks_add(struct image *image, uint64_t bias, struct counts_hook **hooks);
