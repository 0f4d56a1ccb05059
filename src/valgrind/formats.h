/* Callgrind's and Cachegrind's files, and the summaries that end their logs. */
#pragma once

#include "valgrind/table.h"

#include <stdio.h>

/* What a file says besides its table. */
struct heading {
    const struct valgrind_options *options;
    const char *command;
    uint32_t pid, part, thread;
    uint64_t first_block;
    bool goes_on;                 /* the file has earlier parts */
    struct numbered_name **names; /* of the process, so that a number means one name in all parts; starts as NULL */
};

void format_callgrind(FILE *out, const struct heading *heading, const struct table *table);
void format_cachegrind(FILE *out, const struct heading *heading, const struct table *table);
void format_free_names(struct numbered_name **names);

/* Whole lines. */
void format_summary(FILE *out, const struct valgrind_options *options, const uint64_t totals[CG_EVENT_COUNT]);

/* ---- Between these files ---- */

/* The events that are counted, in the order of the tool's columns. */
struct columns {
    uint8_t events[CG_EVENT_COUNT];
    unsigned count;
};

struct columns columns_of(const struct valgrind_options *options);
void put_column_names(FILE *out, const struct columns *columns);
/* Each number follows a space. Callgrind leaves out the zeros at the end. */
void put_columns(FILE *out, const struct columns *columns, const uint64_t *events, bool drops_zeros);
void put_number(FILE *out, uint64_t number);
/* Writes `before`, the text with no line breaks, and the end of the line. */
void put_line(FILE *out, const char *before, const char *text);
/* The "desc:" lines of the three caches. */
void put_caches(FILE *out, const struct valgrind_options *options, const char *gap);
