/* What a run did to the file system, in as much detail as it takes to tell whether it can affect another run. */
#pragma once

#include "contract/repeat.h"

#include <stdbool.h>

/* Starts zeroed, as that of a run that touched nothing. */
struct footprint {
    struct footprint_name *names; /* stb_ds hash map */
    bool overflowed;              /* some names are missing */
};

void footprint_read(struct footprint *footprint, const struct counts_repeat_log *log);
void footprint_free(struct footprint *footprint);

/* Whether `reader` looked for a file, or listed a folder, that `writer` left changed. */
bool footprint_affects(const struct footprint *writer, const struct footprint *reader);
/* Whether the run looked for a file and then wrote it, as one does that fills a cache. */
bool footprint_fills_cache(const struct footprint *footprint);
