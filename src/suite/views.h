/* A suite's results and verdicts, for people and as JSON. Every figure is per iteration. */
#pragma once

#include "suite/verdict.h"

/* The options' columns and format apply. Each fails on a column that no benchmark has. */
bool results_add_to_document(const struct results *results, const struct report_options *options,
                             struct document *document, struct error *error);
bool verdicts_add_to_document(const struct verdicts *verdicts, const struct report_options *options,
                              struct document *document, struct error *error);

/* Without a word of the gate: the table for one event, and the lines behind each rise. */
void verdicts_add_changes(const struct verdicts *verdicts, const char *event, struct document *document);

/* The subject is a `struct results` or a `struct verdicts`. */
void results_write_json(struct json *json, const void *subject);
void verdicts_write_json(struct json *json, const void *subject);

/* A cost per iteration: whole if it is large, and with a decimal or two if those matter. A blank for NaN. */
void table_per_iteration(struct table *table, double amount);
