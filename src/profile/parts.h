/* The parts of a run that a gate tests: the total of what is selected, each region, and the region that the selection
 * may add. They are numbered in that order, by the regions of one run that serves as the model. */
#pragma once

#include "profile/select.h"

struct part {
    const struct selection *selection;
    const char *region; /* NULL for the total */
    uint32_t event;
};

size_t parts_count(const struct selection *selection, const struct profile *model);
struct part part_of(const struct selection *selection, const struct profile *model, size_t number, uint32_t event);

/* 0 if the run lacks that region. */
uint64_t part_amount(struct part part, const struct profile *run);

/* One for each of the runs. Both are stb_ds arrays. */
uint64_t *part_amounts(struct part part, struct profile **runs);
