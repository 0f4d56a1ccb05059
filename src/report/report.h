/* Reports on one profile. Views and formats are rows of the tables in report.c. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"
#include "report/document.h"
#include "report/json.h"

#include <stdio.h>

/* Zero is the default for each. */
struct report_options {
    const struct report_view *view; /* NULL for the summary that suits the profile's collector */
    const struct report_format *format;
    const char *sort;                    /* an event, "name", "inclusive" or "call_count" */
    const char **events;                 /* stb_ds array: the columns */
    uint64_t top;                        /* rows in a table; see report_limit() */
    const char *callers_of, *callees_of; /* patterns of functions, for the view by call */
    bool every_inclusive;                /* a column for each event's inclusive cost, not just the leading one's */
};

typedef bool report_builder(const struct profile *profile, const struct report_options *options,
                            struct document *document, struct error *error);

struct report_view {
    const char *name; /* for --by */
    report_builder *build;
    const struct listing_kind *listing; /* the rows that it shows, for diffs and JSON too; or NULL */
};

/* Has one of the two functions. */
struct report_format {
    const char *name;
    void (*write_document)(const struct document *document, FILE *out);
    bool (*write_profile)(const struct profile *profile, const struct report_options *options, FILE *out,
                          struct error *error);
    bool is_data; /* for programs: every row and every event, and one table */
    bool needs_instructions;
    bool leads_with_verdict; /* a summary is read from its top, but a terminal or a log from its end */
};

/* Their errors list the choices. */
const struct report_view *report_find_view(const char *name, struct error *error);
const struct report_format *report_find_format(const char *name, struct error *error);

bool report_is_data(const struct report_options *options);
bool report_leads_with_verdict(const struct report_options *options);
bool report_needs_instructions(const struct report_options *options);
/* How many rows a table may have, if a reader usually wants `usual`. */
size_t report_limit(const struct report_options *options, size_t usual);

bool report_build(const struct profile *profile, const struct report_options *options, struct document *document,
                  struct error *error);
bool report_write(const struct profile *profile, const struct report_options *options, FILE *out, struct error *error);
/* The profile as the JSON that docs/profiles.md describes. */
bool report_write_json(const struct profile *profile, const struct report_options *options, FILE *out,
                       struct error *error);
/* The members of that object that say what ran and how, and the totals. */
void report_json_run(struct json *json, const struct profile *profile);
/* One member for each event, and for each hit rate that applies. */
void report_json_cost(struct json *json, const struct profile *profile, const uint64_t *cost);
