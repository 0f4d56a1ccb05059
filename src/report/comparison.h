/* A diff and its gate, for people and as JSON. */
#pragma once

#include "report/blame.h"
#include "report/diff.h"
#include "report/diff_causes.h"
#include "report/gate.h"

struct comparison {
    struct diff diff;
    struct gate gate;
    struct diff_listing *listings; /* stb_ds array: those of the view, or else the usual ones that have rows */
    struct diff_listing contexts;  /* beside the usual ones, for people */
    struct blame blame;
    struct diff_causes causes;
};

/* Call after diff_begin(). */
bool comparison_list(struct comparison *comparison, const struct report_options *options, struct error *error);
void comparison_free(struct comparison *comparison);

void comparison_add_to_document(const struct comparison *comparison, const struct report_options *options,
                                struct document *document);
/* Its parts. */
void comparison_add_headline(const struct diff *diff, struct document *document);
void comparison_add_totals(const struct diff *diff, struct document *document);
void comparison_add_listing(const struct diff *diff, const struct diff_listing *listing,
                            const struct report_options *options, size_t usual_rows, struct document *document);
void comparison_add_remarks(const struct diff *diff, struct document *document);
void comparison_add_verdict(const struct comparison *comparison, struct document *document);
/* One verdict for an stb_ds array of several. */
void comparisons_add_verdict(const struct comparison *comparisons, struct document *document);

/* Writes members into the open object. */
void comparison_write_json(const struct comparison *comparison, struct json *json);
