/* The user's own lines behind a failed gate. */
#pragma once

#include "report/diff.h"

/* Starts zeroed. */
struct blame {
    struct diff diff; /* led by the event that failed */
    struct diff_listing lines;
    bool is_from_reruns; /* of the same commands, with --calls */
};

/* Replaces what it holds. It has no lines if the profiles have none of the user's, or the event is not in rows. The
 * profiles and labels must outlive it. */
bool blame_find(struct blame *blame, const struct profile *const profiles[SIDES], const char *const labels[SIDES],
                const char *event, struct error *error);
/* Whether much of the rise is in library code that only a call graph can charge to a line. */
bool blame_lacks_calls(const struct blame *blame);
void blame_add_to_document(const struct blame *blame, struct document *document);
void blame_free(struct blame *blame);
