/* The views that work on any profile, and the parts that a collector's own summary can reuse. */
#pragma once

#include "report/figures.h"
#include "report/listing.h"
#include "report/report.h"

report_builder report_summary;
/* The rows of the view's listing, as one table. */
report_builder report_listing;
/* The calling-context tree. */
report_builder report_contexts;

/* A heading with the command, and how it ended if not well. */
void report_add_heading(const struct profile *profile, struct document *document);
/* That heading, and a line with the total of the leading event. */
void report_add_lead(const struct profile *profile, const struct figures *figures, struct document *document);
/* Notes, what varies, and warnings. */
void report_add_remarks(const struct profile *profile, struct document *document);
/* A table of at most `usual_rows`, unless the options say otherwise; nothing if the profile has no such rows. */
bool report_add_listing(const struct profile *profile, const struct listing_kind *kind,
                        const struct report_options *options, size_t usual_rows, struct document *document,
                        struct error *error);

/* Builds the listing of the options' view, which must have rows, and chooses the figures. Free the listing anyway. */
bool report_prepare_listing(const struct profile *profile, const struct report_options *options,
                            struct listing *listing, struct figures *figures, struct error *error);
/* Sorts the listing, and adds it as a table. */
void report_add_table(const struct profile *profile, struct listing *listing, const struct figures *figures,
                      const struct report_options *options, size_t usual_rows, struct document *document);
