/* Costs by the user's own line: the innermost one among an instruction's inlined calls, or else among the calls that
 * led to it. */
#include "base/text.h"
#include "profile/division.h"
#include "profile/inlining.h"
#include "profile/instructions.h"
#include "profile/own_source.h"
#include "profile/script.h"
#include "profile/sites.h"
#include "report/document.h"
#include "report/listing.h"

/* An own line, in the code of a function. */
struct owner {
    uint32_t function; /* PROFILE_NONE if there is no own line */
    struct profile_position position;
};

/* Stands for "no own line" among the parts of a function. A file's number is one too high in the others. */
static const struct profile_position NOT_OWN = {0};

struct function_facts {
    bool knows_home, has_owner, has_several_owners;
    uint32_t home;      /* one more than its file, if that is the user's; else 0 */
    struct owner owner; /* of its first context */
};

struct line_sum {
    uint64_t key;
    size_t row;
    uint64_t *cost;
    uint64_t largest; /* piece, after whose function the row is named */
};

struct charger {
    const struct profile *profile;
    struct listing *listing;
    struct function_facts *functions;
    struct owner *site_owners;
    uint32_t *owning_sites; /* for each site context, the nearest site with an own line; or PROFILE_NONE */
    struct line_sum *sums;
    struct instruction_list instructions;
};

static bool is_own(const struct charger *charger, uint32_t function, uint32_t file) {
    return charger->listing->kind == &script_line_listing ||
           profile_is_own_source(charger->profile, charger->profile->functions[function].image, file);
}

static uint32_t home_of(struct charger *charger, uint32_t function) {
    const struct profile *profile = charger->profile;
    struct function_facts *facts = &charger->functions[function];
    if (!facts->knows_home) {
        profile_read_instructions(profile, function, &charger->instructions);
        struct profile_position start = instruction_list_start(profile, &charger->instructions);
        facts->home = start.line != 0 && is_own(charger, function, start.file) ? start.file + 1 : 0;
        facts->knows_home = true;
    }
    return facts->home;
}

/* Code with no line in a function of the user's stays with that function's file. */
static struct profile_position own_part(void *state, uint32_t function, struct profile_position position) {
    struct charger *charger = state;
    const struct profile *profile = charger->profile;
    while (position.line == 0 || !is_own(charger, function, position.file)) {
        if (position.inlined == 0) {
            return position.line == 0 ? (struct profile_position){.file = home_of(charger, function)} : NOT_OWN;
        }
        position = profile_call_around(profile, position)->site;
    }
    position.file++;
    return position;
}

static uint64_t key_of(struct owner owner) {
    return PAIR_KEY(owner.position.line, owner.position.file);
}

static struct owner owner_of(const struct charger *charger, uint32_t site_context) {
    uint32_t site = site_context != PROFILE_NONE ? charger->owning_sites[site_context] : PROFILE_NONE;
    return site != PROFILE_NONE ? charger->site_owners[site] : (struct owner){PROFILE_NONE, NOT_OWN};
}

static void find_owners(struct charger *charger) {
    const struct profile *profile = charger->profile;
    for (size_t i = 0; i < arrlenu(profile->call_sites); i++) {
        const struct profile_call_site *site = &profile->call_sites[i];
        if (site->caller != PROFILE_NONE) {
            charger->site_owners[i] = (struct owner){site->caller, own_part(charger, site->caller, site->position)};
        }
    }
    for (size_t i = 0; i < arrlenu(profile->site_contexts); i++) {
        const struct profile_site_context *node = &profile->site_contexts[i];
        charger->owning_sites[i] = charger->site_owners[node->site].position.file != 0 ? node->site
                                   : node->parent != PROFILE_NONE ? charger->owning_sites[node->parent]
                                                                  : PROFILE_NONE;
        struct function_facts *facts = &charger->functions[profile->call_sites[node->site].callee];
        facts->has_several_owners |= facts->has_owner && key_of(facts->owner) != key_of(owner_of(charger, i));
        facts->owner = facts->has_owner ? facts->owner : owner_of(charger, i);
        facts->has_owner = true;
    }
}

static struct line_sum *sum_of(struct charger *charger, struct owner owner) {
    const struct profile *profile = charger->profile;
    struct listing *listing = charger->listing;
    if (hmgeti(charger->sums, key_of(owner)) < 0) {
        struct line_sum sum = {key_of(owner), arrlenu(listing->rows),
                               .cost = arena_allocate(&listing->arena, profile->row_events * sizeof(uint64_t))};
        const char *name = owner.position.file != 0                ? profile->files[owner.position.file - 1].path
                           : listing->kind == &script_line_listing ? OUTSIDE_SCRIPTS
                                                                   : NO_OWN_LINE;
        listing_add(listing, name, sum.cost)->numbers[0] = owner.position.line;
        hmputs(charger->sums, sum);
    }
    return hmgetp(charger->sums, key_of(owner));
}

static void charge(void *state, const struct piece *piece) {
    struct charger *charger = state;
    const struct profile *profile = charger->profile;
    if (profile_cost_is_zero(profile, profile->functions[piece->function].cost)) {
        return; /* filtered out */
    }
    bool is_placed = piece->position.file != 0;
    struct owner owner =
        is_placed ? (struct owner){piece->function, piece->position} : owner_of(charger, piece->site_context);
    struct line_sum *sum = sum_of(charger, owner);
    struct listing_row *row = &charger->listing->rows[sum->row];
    profile_add_cost(profile, sum->cost, piece->cost);
    if (!is_placed && piece->is_estimate && charger->functions[piece->function].has_several_owners) {
        row->numbers[OWN_LINE_APPORTIONED] += piece->cost[0];
    }
    if (owner.function != PROFILE_NONE && piece->cost[0] >= sum->largest) {
        sum->largest = piece->cost[0];
        row->function = owner.function;
        row->image = profile->functions[owner.function].image;
        row->labels[LINE_IMAGE_LABEL] = profile->images[row->image].name;
        row->labels[LINE_FUNCTION_LABEL] = profile_name_at(profile, owner.function, owner.position);
    }
}

static const char *explain(const struct profile *profile, struct listing *listing) {
    uint64_t apportioned = 0;
    bool has_own = false;
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        apportioned += listing->rows[i].numbers[OWN_LINE_APPORTIONED];
        has_own |= listing->rows[i].image != PROFILE_NONE;
    }
    char buffer[COUNT_TEXT_SIZE];
    if (profile_is_of_scripts(profile)) {
        return NULL;
    }
    if (!has_own) {
        return "No line of your own ran. Build with -g, or name your source with --own.";
    }
    if (profile->contexts == NULL) {
        return "Run with --calls to charge library code to the lines that call it.";
    }
    if (!profile_has_placed_sites(profile)) {
        return "The profile has no call sites, so calls are charged to their file and to no line.";
    }
    return apportioned == 0 ? NULL
                            : arena_format(&listing->arena,
                                           "%s %s of library functions that your code was inlined into are divided "
                                           "among their callers in proportion.",
                                           text_count(apportioned, buffer), profile->events[0].name);
}

static bool fill_own_lines(const struct profile *profile, struct listing *listing, struct error *error) {
    if (!profile_has_instructions(profile)) {
        return true;
    }
    struct charger charger = {.profile = profile,
                              .listing = listing,
                              .functions = xcalloc(arrlenu(profile->functions), sizeof *charger.functions),
                              .site_owners = xcalloc(arrlenu(profile->call_sites), sizeof *charger.site_owners),
                              .owning_sites = xcalloc(arrlenu(profile->site_contexts), sizeof *charger.owning_sites)};
    find_owners(&charger);
    bool ok = profile_divide(profile, &(struct division){own_part, charge, &charger}, error);
    listing->note = explain(profile, listing);
    instruction_list_free(&charger.instructions);
    hmfree(charger.sums);
    free(charger.functions);
    free(charger.site_owners);
    free(charger.owning_sites);
    return ok;
}

const struct listing_kind own_line_listing = {
    .singular = "file",
    .plural = "own_lines",
    .name_is_path = true,
    .labels = {{"image", COLUMN_NAME, .is_data = true}, {"function", COLUMN_FUNCTION | COLUMN_DIM}},
    .numbers = {{"line", .is_data = true}, [OWN_LINE_APPORTIONED] = {"apportioned", .is_data = true}},
    .when_empty = "`tally count` and `tally sample` record them",
    .fill_from_instructions = fill_own_lines,
};

/* Every line of a script counts as the user's here. */
const struct listing_kind script_line_listing = {
    .singular = "file",
    .plural = "script_lines",
    .name_is_path = true,
    .is_of_scripts = true,
    .labels = {{"script", COLUMN_NAME, .is_data = true}, {"function", COLUMN_FUNCTION | COLUMN_DIM}},
    .numbers = {{"line", .is_data = true}},
    .when_empty = "run the program with --script; filters drop them",
    .fill_from_instructions = fill_own_lines,
};
