/* For the files that add rows to a profile: finds those that are unique by a name, or by other rows. */
#pragma once

#include "base/tree.h"
#include "profile/profile.h"

struct by_name {
    char *key;
    uint32_t value;
};

struct by_pair {
    uint64_t key;
    uint32_t value;
};

struct profile_index {
    struct by_name *regions, *opcodes, *groups, *files, *inlined_symbols, *remarks[REMARK_KIND_COUNT];
    struct by_pair *opcode_pairs;
    struct by_name *inlined_names; /* of the symbols that have been demangled; it owns its keys */
    uint32_t *symbol_names;        /* stb_ds array: for each symbol one more than its row there, or 0 */
    struct {
        struct profile_call_site key;
    } * call_sites;
    struct tree inlined_calls, contexts, site_contexts;
};

/* Returns the row of that key, which is `next` if the key is new. Frees the key, so the map must copy it. */
uint32_t find_keyed_row(struct by_name **map, char *key, uint32_t next);
/* Sets `row` to the number of `name` in the map. Returns the profile's copy of the name if it is new, else NULL. */
const char *profile_enter_name(struct profile *profile, struct by_name **map, const char *name, uint32_t *row);
/* Drops the contexts and call sites, and what was worked out from them. Their costs stay readable. */
void profile_clear_calls(struct profile *profile);
