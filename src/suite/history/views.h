/* A history for people, and for other programs. */
#pragma once

#include "suite/history/trend.h"

enum { SHORT_COMMIT = 10, DATE_SIZE = 32 };

/* A row for each benchmark; or if there is only one, a row for each commit. */
void trends_add_to_document(const struct trends *trends, const struct report_options *options,
                            struct document *document);
/* The subject is a `struct trends`. */
void trends_write_json(struct json *json, const void *subject);
void trends_write_page(const struct trends *trends, FILE *out);

/* What is worth saying of a trend, as a list; or "". */
const char *trend_remarks(const struct trend *trend, struct arena *arena);
const char *record_date(const struct record *record, char buffer[DATE_SIZE]);

/* Writes the records, which are those of one commit, in the JSON of another tool. */
struct exporter {
    const char *name;
    void (*write)(const struct recorded *const *benchmarks, const char *event, struct json *json);
};

const struct exporter *exporter_find(const char *name, struct error *error);
bool exporter_write(const struct exporter *exporter, const struct record *records, size_t count, const char *event,
                    FILE *out, struct error *error);
