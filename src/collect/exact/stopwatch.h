/* The collector's side of the stopwatch; see contract/stopwatch.h. */
#pragma once

#include "contract/protocol.h"
#include "contract/stopwatch.h"
#include "symbols/image.h"

struct edge {
    const char *word; /* that the function's symbol holds even while mangled, which spares demangling the rest */
    const char *name; /* a glob, with the extensions of ksh */
    uint32_t at_entry, at_return;
};

struct stopwatch {
    struct edge edges[STOPWATCH_MOST_EDGES]; /* up to the first with no name */
    struct counts_stopwatch_plan plan;
    struct counts_stopwatch_report report; /* the run fills it in */
};

void stopwatch_share(const struct stopwatch *stopwatch, struct counts_stopwatch *shared);
/* Appends to the stb_ds array. */
void stopwatch_add_hooks(const struct stopwatch *stopwatch, struct image *image, uint64_t bias,
                         struct counts_hook **hooks);
