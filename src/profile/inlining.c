#include "profile/inlining.h"

#include "base/demangle.h"
#include "profile/corrections.h"
#include "profile/division.h"
#include "profile/index.h"
#include "profile/instructions.h"
#include "profile/sites.h"

#include <string.h>

uint32_t profile_inlined_symbol(struct profile *profile, const char *symbol) {
    uint32_t row;
    const char *copy = profile_enter_name(profile, &profile->index->inlined_symbols, symbol, &row);
    if (copy != NULL) {
        arrput(profile->inlined_symbols, copy);
    }
    return row;
}

/* A call is a child of the one around it, under a hash of the rest, or under the next number that is free. */
uint32_t profile_inlined_call(struct profile *profile, uint32_t symbol, struct profile_position site) {
    struct profile_inlined_call call = {symbol, site};
    uint32_t key = ((symbol * UINT32_C(0x9e3779b1) + site.file) * UINT32_C(0x85ebca6b) + site.line) & INT32_MAX;
    uint32_t row;
    while (!tree_enter(&profile->index->inlined_calls, site.inlined - 1, key++, &row)) {
        if (memcmp(&profile->inlined_calls[row], &call, sizeof call) == 0) {
            return row + 1;
        }
    }
    arrput(profile->inlined_calls, call);
    return row + 1;
}

uint32_t profile_inlined_callee(const struct profile *profile, const struct profile_inlined_call *call) {
    struct profile_index *index = profile->index;
    if (index->inlined_names == NULL) {
        sh_new_arena(index->inlined_names);
    }
    while (arrlenu(index->symbol_names) <= call->symbol) {
        arrput(index->symbol_names, 0);
    }
    if (index->symbol_names[call->symbol] == 0) {
        char *name = symbol_demangle(profile->inlined_symbols[call->symbol]);
        index->symbol_names[call->symbol] = shputi(index->inlined_names, name, 0) + 1;
        free(name);
    }
    return index->symbol_names[call->symbol] - 1;
}

const char *profile_inlined_name(const struct profile *profile, uint32_t callee) {
    return profile->index->inlined_names[callee].key;
}

struct profile_position profile_outermost(const struct profile *profile, struct profile_position position) {
    while (position.inlined != 0) {
        position = profile_call_around(profile, position)->site;
    }
    return position;
}

const char *profile_name_at(const struct profile *profile, uint32_t function, struct profile_position position) {
    const struct profile_inlined_call *call = profile_call_around(profile, position);
    return call != NULL ? profile_inlined_name(profile, profile_inlined_callee(profile, call))
                        : profile->functions[function].name;
}

/* ---- Expanding ---- */

struct inlined_piece {
    uint32_t site_context, inlined;
    uint64_t *cost;
};

struct expansion {
    struct profile *profile;
    struct by_pair *functions;    /* by image and inlined name */
    struct by_pair *sites;        /* by the caller and an inlined call */
    struct inlined_piece *pieces; /* stb_ds array */
    struct arena arena;
    bool has_estimates;
};

/* Of several functions with one name, none is known to be the one that was inlined. */
static void find_namesakes(struct expansion *expansion) {
    const struct profile *profile = expansion->profile;
    for (size_t i = 0; i < arrlenu(profile->inlined_calls); i++) {
        profile_inlined_callee(profile, &profile->inlined_calls[i]);
    }
    hmdefault(expansion->functions, PROFILE_NONE);
    for (uint32_t i = 0; i < arrlenu(profile->functions); i++) {
        ptrdiff_t found = shgeti(profile->index->inlined_names, profile->functions[i].name);
        if (found >= 0) {
            uint64_t key = PAIR_KEY(profile->functions[i].image, found);
            uint32_t row = hmgeti(expansion->functions, key) < 0 ? i : PROFILE_NONE;
            hmput(expansion->functions, key, row);
        }
    }
}

/* The function that was inlined into `host`, or into another function of its image. */
static uint32_t function_of(struct expansion *expansion, uint32_t host, uint32_t inlined) {
    struct profile *profile = expansion->profile;
    if (inlined == 0) {
        return host;
    }
    uint32_t image = profile->functions[host].image;
    uint32_t name = profile_inlined_callee(profile, &profile->inlined_calls[inlined - 1]);
    uint32_t row = hmget(expansion->functions, PAIR_KEY(image, name));
    if (row == PROFILE_NONE) {
        row = profile_add_function(profile, image, profile_inlined_name(profile, name), 0);
        hmput(expansion->functions, PAIR_KEY(image, name), row);
    }
    profile->functions[row].was_inlined = true;
    return row;
}

static void move_instructions(struct expansion *expansion, uint32_t host, const struct profile *before,
                              struct instruction_list *list) {
    struct profile *profile = expansion->profile;
    profile_read_instructions(before, host, list);
    for (struct profile_instruction *row = list->rows; row < arrend(list->rows); row++) {
        uint32_t function = function_of(expansion, host, row->inlined);
        for (uint32_t event = 0; event < profile->row_events; event++) {
            profile->functions[host].cost[event] -= row->cost[event];
            profile->functions[function].cost[event] += row->cost[event];
        }
        row->inlined = 0;
        profile_add_instruction(profile, function, row);
    }
}

static void expand_functions(struct expansion *expansion) {
    struct profile *profile = expansion->profile;
    struct profile before = *profile;
    before.functions = NULL;
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        arrput(before.functions, profile->functions[i]);
        profile->functions[i].instructions = (struct profile_packed){0};
    }
    struct instruction_list list = {0};
    for (uint32_t i = 0; i < arrlenu(before.functions); i++) {
        move_instructions(expansion, i, &before, &list);
        profile_packed_free(&before.functions[i].instructions);
    }
    instruction_list_free(&list);
    arrfree(before.functions);
}

static struct profile_position inlined_part(void *state, uint32_t function, struct profile_position position) {
    (void)state;
    (void)function;
    return (struct profile_position){.inlined = position.inlined};
}

static void keep_piece(void *state, const struct piece *piece) {
    struct expansion *expansion = state;
    size_t size = expansion->profile->row_events * sizeof *piece->cost;
    uint64_t *cost = memcpy(arena_allocate(&expansion->arena, size), piece->cost, size);
    arrput(expansion->pieces, ((struct inlined_piece){piece->site_context, piece->position.inlined, cost}));
    expansion->has_estimates |= piece->is_estimate;
}

static uint32_t callee_of(const struct profile *profile, uint32_t site_context) {
    return profile->call_sites[profile->site_contexts[site_context].site].callee;
}

static uint32_t inlined_site(struct expansion *expansion, uint32_t caller, uint32_t inlined) {
    ptrdiff_t known = hmgeti(expansion->sites, PAIR_KEY(caller, inlined));
    if (known >= 0) {
        return expansion->sites[known].value;
    }
    struct profile_position position = expansion->profile->inlined_calls[inlined - 1].site;
    struct profile_call_site site = {.caller = caller,
                                     .callee = function_of(expansion, caller, inlined),
                                     .position = {position.file, position.line},
                                     .is_inlined = true};
    uint32_t row = site.callee != caller ? profile_call_site(expansion->profile, &site) : PROFILE_NONE;
    hmput(expansion->sites, PAIR_KEY(caller, inlined), row);
    return row;
}

/* Goes down a chain of inlined calls. A function that was inlined into itself stays where it is. */
static uint32_t descend(struct expansion *expansion, uint32_t node, uint32_t inlined, uint32_t **chain) {
    struct profile *profile = expansion->profile;
    for (; inlined != 0; inlined = profile->inlined_calls[inlined - 1].site.inlined) {
        arrput(*chain, inlined);
    }
    while (arrlen(*chain) > 0) {
        uint32_t site = inlined_site(expansion, callee_of(profile, node), arrpop(*chain));
        node = site != PROFILE_NONE ? profile_site_context(profile, node, site) : node;
    }
    return node;
}

static void expand_contexts(struct expansion *expansion) {
    struct profile *profile = expansion->profile;
    struct profile_call_site *sites = profile->call_sites;
    struct profile_site_context *nodes = profile->site_contexts;
    profile->call_sites = NULL;
    profile->site_contexts = NULL;
    profile_clear_calls(profile);
    profile_drop_call_corrections(profile);
    uint32_t *rows = xcalloc(arrlenu(nodes), sizeof *rows);
    uint32_t *chain = NULL;
    for (size_t i = 0; i < arrlenu(nodes); i++) {
        struct profile_call_site site = sites[nodes[i].site];
        uint32_t parent = PROFILE_NONE;
        if (nodes[i].parent != PROFILE_NONE) {
            parent = descend(expansion, rows[nodes[i].parent], site.position.inlined, &chain);
            site.caller = callee_of(profile, parent);
        }
        site.position.inlined = 0;
        rows[i] = profile_site_context(profile, parent, profile_call_site(profile, &site));
        profile_charge_site_context(profile, rows[i], nodes[i].calls, NULL);
    }
    for (const struct inlined_piece *piece = expansion->pieces; piece < arrend(expansion->pieces); piece++) {
        uint32_t node = descend(expansion, rows[piece->site_context], piece->inlined, &chain);
        profile_charge_site_context(profile, node, 0, piece->cost);
    }
    arrfree(chain);
    arrfree(sites);
    arrfree(nodes);
    free(rows);
}

static void ignore_piece(void *state, const struct piece *piece) {
    (void)state;
    (void)piece;
}

static void explain(const struct expansion *expansion, bool had_sites) {
    struct profile *profile = expansion->profile;
    if (expansion->has_estimates) {
        profile_remark(profile, REMARK_NOTE,
                       "Where a function has several contexts, the cost of what was inlined into it is divided among "
                       "them in proportion.");
    }
    if (profile->contexts != NULL && !had_sites) {
        profile_remark(profile, REMARK_WARNING,
                       "the profile has no call sites, so inlined functions lack the cost of their calls");
    }
}

bool profile_expand_inlined(struct profile *profile, struct error *error) {
    if (profile->inlined_calls == NULL) {
        profile_remark(profile, REMARK_NOTE,
                       "The profile knows of no inlined calls; they need debug information (-g).");
        return true;
    }
    struct expansion expansion = {.profile = profile};
    bool has_calls = profile->site_contexts != NULL;
    bool had_sites = profile_has_placed_sites(profile);
    bool ok = profile_divide(
        profile, &(struct division){inlined_part, has_calls ? keep_piece : ignore_piece, &expansion}, error);
    if (ok) {
        find_namesakes(&expansion);
        expand_functions(&expansion);
        expand_contexts(&expansion);
        explain(&expansion, had_sites);
    }
    hmfree(expansion.functions);
    hmfree(expansion.sites);
    arrfree(expansion.pieces);
    arena_free(&expansion.arena);
    return ok;
}
