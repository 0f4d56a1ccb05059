/* Tests that some blocks make before they go on, and that enter the engine when they fail. */
#pragma once

#include "engine/x86_64/builder.h"

/* Compares the program's bytes from instruction `index` up to the next store, which may change those after it:
 *
 *     (save the flags)
 *     mov rcx, address
 *     cmp dword [rcx + n], bytes      for every four bytes
 *     jne stale
 *     (restore the flags) */
void check_emit_bytes(struct builder *builder, const struct instruction *instructions, unsigned index, unsigned count);

/* Has the engine look if a chosen function may begin or end here:
 *
 *     (save the flags)
 *     cmp rsp, gs:[REGION_FRAME]
 *     ja  engine
 *     cmp dword gs:[REGION_FRAME + 4], -1      at the start of such a function
 *     je  engine
 *     (restore the flags) */
void check_emit_region(struct builder *builder, bool chosen);
