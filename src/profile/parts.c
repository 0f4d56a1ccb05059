#include "profile/parts.h"

#include <string.h>

size_t parts_count(const struct selection *selection, const struct profile *model) {
    return 1 + arrlenu(model->regions) + selection_adds_region(selection, model);
}

struct part part_of(const struct selection *selection, const struct profile *model, size_t number, uint32_t event) {
    const char *region = number == 0                         ? NULL
                         : number <= arrlenu(model->regions) ? model->regions[number - 1].name
                                                             : CHOSEN_REGION;
    return (struct part){selection, region, event};
}

uint64_t part_amount(struct part part, const struct profile *run) {
    uint64_t sum[PROFILE_MAX_ROW_EVENTS] = {0};
    if (part.region == NULL) {
        selection_sum(part.selection, run, sum);
    } else if (strcmp(part.region, CHOSEN_REGION) == 0) {
        selection_sum_within(part.selection, run, sum);
    } else if (profile_find_region(run, part.region) != PROFILE_NONE) {
        return run->regions[profile_find_region(run, part.region)].cost[part.event];
    }
    return sum[part.event];
}

uint64_t *part_amounts(struct part part, struct profile **runs) {
    uint64_t *amounts = NULL;
    for (size_t i = 0; i < arrlenu(runs); i++) {
        arrput(amounts, part_amount(part, runs[i]));
    }
    return amounts;
}
