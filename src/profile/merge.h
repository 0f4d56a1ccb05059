/* One profile from several. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"
#include "profile/select.h"

/* Starts zeroed. */
struct merger {
    struct profile *sum; /* the caller's to free */
    struct by_name *rows, *script_rows, *mixed_rows;
};

/* Fails, and adds nothing, if `part` measured other things than the parts before it. */
bool merger_add(struct merger *merger, const struct profile *part, struct error *error);
void merger_free(struct merger *merger);

/* Of runs of one command, returns the one whose first event is the median in what `selection` keeps. It is not yet
 * filtered, and has the totals of all the runs and any failure among them. Frees the others. */
struct profile *profile_from_runs(struct profile **runs, size_t count, const struct selection *selection);

/* Words for a fact on which profiles must agree to be comparable, such as "CPU identities"; NULL for other facts. */
const char *fact_plural(const char *key);
