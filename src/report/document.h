/* What a view produces: headings, remarks and tables, not yet in any format.
 *
 * All strings are copied, and are plain text whatever they hold: each format escapes them. */
#pragma once

#include "base/arena.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum cell_kind { CELL_BLANK, CELL_TEXT, CELL_COUNT, CELL_CHANGE, CELL_REAL, CELL_PERCENT, CELL_PERCENT_CHANGE };

struct cell {
    enum cell_kind kind;
    union {
        int decimals;
        uint32_t link; /* of a text: one more than its row of the table's `links`; or 0 */
    };
    union {
        const char *text;
        uint64_t count;
        int64_t change;
        double real;
    };
};

/* How a column behaves on a terminal that is too narrow, and how it looks. */
enum column_flags {
    COLUMN_NUMBER = 0,
    COLUMN_TEXT = 1,         /* aligned left */
    COLUMN_NAME = 1 | 2,     /* text that may be cut short; code in Markdown */
    COLUMN_PATH = 1 | 2 | 4, /* the same, cut at its start */
    COLUMN_OPTIONAL = 8,     /* dropped, last first, before names get too short to read */
    COLUMN_DIM = 16,
    COLUMN_APPROXIMATE = 32,      /* although its event is exact */
    COLUMN_FUNCTION = 1 | 2 | 64, /* a name that is shortened for people, as report/short_names.h describes */
    COLUMN_AVERAGE = 128,         /* of the event that it is named after */
};

struct column {
    const char *title;
    unsigned flags;
};

/* The function that a cell names, for a page to link to. Without one, a cell of a COLUMN_FUNCTION is just the name. */
struct link {
    const char *function, *image;
};

struct table {
    struct column *columns; /* stb_ds arrays */
    struct cell *cells;     /* row after row */
    struct link *links;
    size_t omitted; /* rows that a limit left out */
    struct arena *arena;
};

enum block_kind { BLOCK_HEADING, BLOCK_LINE, BLOCK_NOTE, BLOCK_WARNING, BLOCK_TABLE };

struct block {
    enum block_kind kind;
    const char *text;
    struct table *table;
};

/* Starts zeroed. */
struct document {
    struct block *blocks; /* stb_ds array */
    struct arena arena;
};

void document_free(struct document *document);
/* Adds a block of any kind but BLOCK_TABLE. */
void document_add(struct document *document, enum block_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Give the table all its columns, then its cells from left to right. Titles are left out if all are empty. */
struct table *document_table(struct document *document) __attribute__((returns_nonnull));
void table_column(struct table *table, const char *title, unsigned flags);
size_t table_rows(const struct table *table);

/* Its text must live as long as the table. */
void table_cell(struct table *table, struct cell cell);
void table_blank(struct table *table);
/* NULL is a blank. */
void table_text(struct table *table, const char *text);
void table_format(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Says that the last cell's text holds the name of this function. Both strings must live as long as the table. */
void table_link(struct table *table, const char *function, const char *image);
void table_count(struct table *table, uint64_t count);
/* With its sign; a rise is red and a fall green. */
void table_change(struct table *table, int64_t change);
/* In these three, what is not a finite number (say, for a `whole` of 0) is a blank. */
void table_real(struct table *table, double value, int decimals);
void table_percent(struct table *table, double part, double whole);
void table_percent_change(struct table *table, double change, double whole);

/* Positive for a rise, negative for a fall, and 0 for any other cell. */
int cell_direction(const struct cell *cell);
/* As a person reads it, printable. Free it. */
char *cell_text(const struct cell *cell) __attribute__((returns_nonnull));

/* The text of every cell, with the names of functions shortened towards `width`. Free each, and the array. */
char **table_texts(const struct table *table, size_t width) __attribute__((returns_nonnull));

/* Fitted and coloured if `out` is a terminal. */
void document_write_text(const struct document *document, FILE *out);
void document_write_markdown(const struct document *document, FILE *out);
/* The tables alone. */
void document_write_csv(const struct document *document, FILE *out);
