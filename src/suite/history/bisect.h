/* Finds the commit at which a benchmark's cost stepped, by building and running commits between two. */
#pragma once

#include "suite/revision.h"

/* Starts zeroed but for the first five fields. */
struct bisection {
    struct revisions *revisions;
    struct run_options options;
    const char *name, *event;
    void (*tell)(const char *line); /* hears of each commit that has been tried */

    /* The last commit before the step and the first after it, each labelled with its subject. */
    struct results sides[SIDES];
    size_t untested; /* commits between those, which did not build or run */
};

/* `old` and `new` are revisions; it follows first parents from one to the other. Both are run again, so that all its
 * figures come from one compiler and one tally. Free it even if this fails. */
bool bisect(struct bisection *bisection, const char *old, const char *new, struct error *error);
void bisection_free(struct bisection *bisection);
