/* The ways from one fragment of translated code to another: making them, and breaking them when code is dropped. */
#pragma once

#include "engine/jit/code_cache.h"

/* The best code for a block, or NULL. */
const uint8_t *link_entry(uint32_t block);

void link_exit(uint32_t exit, uint32_t block);

/* Links the exits from number `first` on to where the same branches have led before, to spare each a trip here. */
void link_known_exits(uint32_t first);

/* Lets indirect branches find the block without the engine. */
void link_publish(uint32_t block);

/* The ways in to a fragment of a trace. */
struct trace_entries {
    const uint8_t *plain;
    uint8_t *lookup;       /* for indirect branches, or NULL */
    const uint8_t *called; /* for paired calls, or NULL */
    bool continues;        /* the fragment before it runs into it */
};

/* Sends all that goes to `head` to a trace instead. */
void link_install_trace(uint32_t head, struct trace_entries entries);
void link_note_user(uint32_t block, uint32_t head);
void link_note_side_user(uint32_t block, uint32_t fragment);

/* Makes the traces that contain a block unreachable; or those and the block's own code. */
void link_drop_traces(uint32_t block);
void link_drop_block(uint32_t block);

/* The same for all code, before a flush. */
void link_drop_all(void);

void link_archive(struct archive *archive);
