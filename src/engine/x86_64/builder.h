/* Writes one piece of the code cache, together with its marks.
 *
 * `state` says how to recover the program at the point being written. Change it just after the host instruction that
 * makes the change true, and call mark(). */
#pragma once

#include "engine/cache.h"
#include "engine/x86_64/decode.h"
#include "engine/x86_64/emit.h"

/* More than any entry to a block and a jump take. */
enum { ENTRY_ROOM = 96 };

struct builder {
    struct code code;
    struct mark state;
    struct lane *lane;
    uint8_t *start;
    uint8_t *copy_end; /* where the latest IN_COPY mark still holds, if that is the point being written */
    uint32_t whole_path;
    uint32_t path; /* up to the block being written */
    bool pairs_calls;
    uint16_t pen; /* 1 << the register that is lent to the log, or 0. Whoever spills it next takes it over */
};

struct builder builder_begin(struct lane *lane, uint32_t path, unsigned alignment);
void builder_end(struct builder *builder);

/* Around a piece that is only a way in to a block's code. The second returns where the piece starts. */
struct builder builder_begin_entry(uint32_t block);
uint8_t *builder_end_entry(struct builder *builder, uint32_t block);

void mark(struct builder *builder);
void mark_place(struct builder *builder, enum place place, unsigned instruction);
void mark_flags(struct builder *builder, unsigned set, unsigned clear);

/* For an instruction of the program that keeps its length, or for the jump that ends a run of those. */
void mark_copy(struct builder *builder, unsigned instruction);

/* Lend a register to a sequence, and give it back. */
void spill(struct builder *builder, enum reg reg);
void restore(struct builder *builder, enum reg reg);

/* A register outside `taken`. */
enum reg free_register(unsigned taken);

/* Makes the jump that ends at `site` an exit of the block being written, and returns its stub. */
uint8_t *builder_exit(struct builder *builder, uint8_t *site, enum exit_kind kind, bool taken);
uint8_t *builder_jump_to_exit(struct builder *builder, enum condition condition, enum exit_kind kind, bool taken);

/* Between these the flags may be changed: they wait in ax. */
void builder_save_flags(struct builder *builder);
void builder_restore_flags(struct builder *builder);
