/* Costs by machine instruction: the optional detail behind the line and mnemonic views and `annotate`.
 *
 * A compiler runs a million distinct instructions, so each function keeps its own packed, at about nine bytes each.
 * docs/profiles.md gives the encoding. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

enum { PROFILE_MAX_CODE_SIZE = 15 };

struct profile_instruction {
    uint64_t address;    /* in the same terms as its function's */
    const uint8_t *code; /* `size` bytes */
    uint8_t size;        /* 0 if the code is unknown */
    uint32_t file;       /* from profile_file(); means nothing if `line` is 0 */
    uint32_t line;
    const uint64_t *cost;
    uint32_t inlined; /* as in a position */
};

static inline struct profile_position instruction_position(const struct profile_instruction *instruction) {
    return (struct profile_position){instruction->line != 0 ? instruction->file : 0, instruction->line,
                                     instruction->inlined};
}

static inline void instruction_set_position(struct profile_instruction *instruction, struct profile_position position) {
    instruction->file = position.file;
    instruction->line = position.line;
    instruction->inlined = position.inlined;
}

/* Does not add to the function's own cost. Any order will do and repeats are summed, but ascending packs best. */
void profile_add_instruction(struct profile *profile, uint32_t function, const struct profile_instruction *instruction);

bool profile_has_instructions(const struct profile *profile);
void profile_packed_free(struct profile_packed *packed);

/* Room to unpack one function after another. Starts zeroed. */
struct instruction_list {
    struct profile_instruction *rows; /* stb_ds array */
    uint64_t *costs;
};

/* Replaces the list with the function's instructions by address, each once. False if the packing is damaged. */
bool profile_read_instructions(const struct profile *profile, uint32_t function, struct instruction_list *list);
/* Says so, and returns false. */
bool profile_fail_instructions(const struct profile *profile, uint32_t function, struct error *error);
/* Packs the function's instructions again, each once. `list` is only room to work in. */
void profile_compact_instructions(struct profile *profile, uint32_t function, struct instruction_list *list);
/* The line of the function itself that its first instruction with a line stems from; line 0 if none has. */
struct profile_position instruction_list_start(const struct profile *profile, const struct instruction_list *list);
void instruction_list_free(struct instruction_list *list);
