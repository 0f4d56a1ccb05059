/* A diff and its gate, for people and as JSON. */
#pragma once

#include "report/diff.h"
#include "report/gate.h"

struct comparison {
    struct diff diff;
    struct gate gate;
    struct diff_listing *listings; /* stb_ds array: those of the view, or else the usual ones that have rows */
};

/* Call after diff_begin(). */
bool comparison_list(struct comparison *comparison, const struct report_options *options, struct error *error);
void comparison_free(struct comparison *comparison);

void comparison_add_to_document(const struct comparison *comparison, const struct report_options *options,
                                struct document *document);
/* Writes members into the open object. */
void comparison_write_json(const struct comparison *comparison, struct json *json);
