/* Why the cycles of the cost model were spent. Each cause is an event, and together they are the model's cycles. */
#pragma once

#include "profile/profile.h"
#include "report/document.h"

#define CYCLES_EVENT "estimated_cycles"

struct cause {
    const char *event;
    const char *words; /* as in "92% from mispredictions" */
};

/* Ends in {0}. */
extern const struct cause causes[];

/* Whether the profile's rows have them all. */
bool causes_apply(const struct profile *profile);
/* Or NULL. */
const struct cause *cause_of_event(const char *event);

/* "92% mispredictions": the cause with most of the way from one cost to the other. Either may be NULL, for nothing.
 * Returns NULL if they have the same cycles. */
const char *causes_main(const struct profile *old, const uint64_t *old_cost, const struct profile *new,
                        const uint64_t *new_cost, struct arena *arena);

/* A table of the causes, if they apply, with the function that has most of each. */
void causes_add_to_document(const struct profile *profile, struct document *document);
