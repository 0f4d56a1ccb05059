/* The cost of each region, from the banks that were counted in while inside it. */
#include "collect/exact/fold.h"

#include <string.h>

/* What each row of REGIONS costs if it is a marked one, with those inside it. */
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

/* The row that is named as the patterns of --only-in is theirs alone: shared, it would count the same code twice. */
static const char *marked_name(const struct fold *fold, const char *name) {
    if (fold->only_in == NULL) {
        return name;
    }
    profile_remark(fold->profile, REMARK_NOTE, "marked regions are counted whole, inside those functions or not");
    return strcmp(name, fold->only_in) == 0 ? arena_format(&fold->profile->arena, "%s (marked)", name) : name;
}

void fold_regions(struct fold *fold, const struct counts_file *file, const struct events *banks) {
    struct events *costs = marked_costs(file, banks);
    const struct events in_function = flagged_cost(file, banks, BANK_IN_FUNCTION);
    for (uint32_t i = 0; i < file->header.rows[TABLE_REGIONS]; i++) {
        const struct counts_region *region = &file->REGIONS[i];
        bool is_chosen = region->kind == REGION_FUNCTIONS && fold->only_in != NULL;
        if (is_chosen) {
            costs[i] = in_function;
        } else if (region->kind == REGION_SUMMED) {
            add_events(&costs[i], region->events);
        }
        /* A forked child inherits every row, and may be inside a region that it never entered. */
        if (region->entries != 0 || costs[i].of[EVENT_INSTRUCTIONS] != 0) {
            const char *name = is_chosen ? fold->only_in : marked_name(fold, counts_string(file, region->name));
            uint32_t row = profile_region(fold->profile, name);
            fold->profile->regions[row].entries += region->entries;
            fold_charge(fold, fold->profile->regions[row].cost, &costs[i]);
        }
    }
    free(costs);
}
