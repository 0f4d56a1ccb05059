/* The cost of each region, from the banks that were counted in while inside it. */
#include "profile/regions.h"
#include "collect/exact/chosen.h"
#include "collect/exact/fold.h"

#include <string.h>

/* What each row of REGIONS costs if it is a marked or chosen one, with those inside it. */
static struct events *marked_costs(const struct counts_file *file, const struct events *banks) {
    struct events *costs = xcalloc(file->header.rows[TABLE_REGIONS], sizeof *costs);
    for (uint32_t bank = 0; bank < file->header.rows[TABLE_BANKS]; bank++) {
        uint32_t marker = counts_bank_marker(file->BANKS[bank].region);
        if (marker != COUNTS_NONE) {
            add_events(&costs[marker], banks[bank].of);
        }
    }
    for (uint32_t row = file->header.rows[TABLE_REGIONS]; row-- > 0;) {
        if (file->REGIONS[row].parent != COUNTS_NONE) {
            add_events(&costs[file->REGIONS[row].parent], costs[row].of);
        }
    }
    return costs;
}

static struct events flagged_cost(const struct counts_file *file, const struct events *banks, unsigned flag) {
    struct events cost = {0};
    for (uint32_t bank = 0; bank < file->header.rows[TABLE_BANKS]; bank++) {
        if (counts_bank_flags(file->BANKS[bank].region) & flag) {
            add_events(&cost, banks[bank].of);
        }
    }
    return cost;
}

/* The rows of --only-in are its alone: shared with a marker, one would count the same code twice. */
static const char *marked_name(const struct fold *fold, const char *name) {
    if (fold->only_in == NULL) {
        return name;
    }
    profile_remark(fold->profile, REMARK_NOTE, "marked regions are counted whole, inside what --only-in chose or not");
    bool is_taken = strcmp(name, fold->only_in) == 0 || (fold->chosen != NULL && chosen_has_row(fold->chosen, name));
    return is_taken ? arena_format(&fold->profile->arena, "%s (marked)", name) : name;
}

/* NULL if it has no row in the profile. */
static const char *name_of(const struct fold *fold, const struct counts_file *file,
                           const struct counts_region *region) {
    const char *name = counts_string(file, region->name);
    if (region->kind == REGION_CHOSEN) {
        return fold->chosen != NULL ? chosen_row_name(fold->chosen, strtoul(name, NULL, 10)) : NULL;
    }
    if (region->kind == REGION_FUNCTIONS) {
        bool all_have_rows =
            fold->chosen != NULL && chosen_region_patterns(fold->chosen) == arrlenu(fold->chosen->patterns);
        return all_have_rows ? NULL : fold->only_in;
    }
    return marked_name(fold, name);
}

static void charge(struct fold *fold, const char *name, uint64_t entries, const struct events *cost) {
    uint32_t row = profile_region(fold->profile, name);
    fold->profile->regions[row].entries += entries;
    fold_charge(fold, fold->profile->regions[row].cost, cost);
}

/* They were read as they ran, and so may seem to have gone back a little. */
static void charge_other_threads(struct fold *fold, const char *name, const struct counts_region *region) {
    struct events cost = {0};
    for (int event = 0; event < EVENT_LIMIT; event++) {
        cost.of[event] = (int64_t)region->events[event] > 0 ? region->events[event] : 0;
    }
    if (cost.of[EVENT_INSTRUCTIONS] != 0) {
        charge(fold, arena_format(&fold->profile->arena, "%s" OTHER_THREADS, name), region->entries, &cost);
    }
}

void fold_regions(struct fold *fold, const struct counts_file *file, const struct events *banks) {
    struct events *costs = marked_costs(file, banks);
    const struct events in_function = flagged_cost(file, banks, BANK_IN_FUNCTION);
    for (uint32_t i = 0; i < file->header.rows[TABLE_REGIONS]; i++) {
        const struct counts_region *region = &file->REGIONS[i];
        if (region->kind == REGION_FUNCTIONS) {
            costs[i] = in_function;
        } else if (region->kind == REGION_SUMMED) {
            add_events(&costs[i], region->events);
        }
        costs[i].of[fold->peak_heap] += fold->peak_heap != 0 ? region->peak_heap : 0;
        /* A forked child inherits every row, and may be inside a region that it never entered. */
        bool ran = region->entries != 0 || region->peak_heap != 0 || costs[i].of[EVENT_INSTRUCTIONS] != 0 ||
                   region->events[EVENT_INSTRUCTIONS] != 0;
        const char *name = ran ? name_of(fold, file, region) : NULL;
        /* Where the one pattern spells a function, the row of all is the row of that. */
        if (name != NULL && (region->kind != REGION_CHOSEN || strcmp(name, fold->only_in) != 0)) {
            charge(fold, name, region->entries, &costs[i]);
        }
        if (name != NULL && region->kind <= REGION_CHOSEN) {
            charge_other_threads(fold, name, region);
        }
    }
    free(costs);
}
