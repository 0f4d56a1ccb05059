/* A profile or a comparison as one interactive page that needs no other file. */
#pragma once

#include "report/comparison.h"
#include "report/source.h"

/* Starts zeroed but for the first three fields. */
struct page {
    FILE *out;
    struct report_options options; /* its columns, order and number of rows apply; its view and format do not */
    struct sources *sources;
    const struct profile *profile;    /* whose events the columns are named after */
    struct document header;           /* what was said at the top, and so is not said again */
    size_t code_rows;                 /* written so far */
    bool shows_changes;               /* in the columns that are named after events */
    struct page_functions *functions; /* of the current article */
    struct packed_text *texts;
};

bool page_write_profile(struct page *page, const struct profile *profile, struct error *error);
/* `comparisons` is an stb_ds array. */
bool page_write_comparisons(struct page *page, const struct comparison *comparisons, struct error *error);
/* One that starts with its heading, for a command that has no profile. */
void page_write_document(struct page *page, const struct document *document);
