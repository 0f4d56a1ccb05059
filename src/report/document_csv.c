/* The tables of a document as CSV. */
#include "base/memory.h"
#include "base/text.h"
#include "report/document.h"

#include <inttypes.h>
#include <string.h>

static void write_text(const char *raw, FILE *out) {
    char *text = text_printable(raw);
    const char *quote = strpbrk(text, ",\"") != NULL ? "\"" : "";
    fputs(quote, out);
    if (*text != '\0' && strchr("=+-@", *text) != NULL) {
        fputc('\'', out); /* or a spreadsheet would run it as a formula */
    }
    for (const char *next = text; *next != '\0'; next++) {
        *next == '"' ? fputs("\"\"", out) : fputc(*next, out);
    }
    fputs(quote, out);
    free(text);
}

static void write_cell(const struct cell *cell, FILE *out) {
    switch (cell->kind) {
    case CELL_BLANK:
        break;
    case CELL_TEXT:
        write_text(cell->text, out);
        break;
    case CELL_COUNT:
        fprintf(out, "%" PRIu64, cell->count);
        break;
    case CELL_CHANGE:
        fprintf(out, "%" PRId64, cell->change);
        break;
    case CELL_REAL:
    case CELL_PERCENT:
    case CELL_PERCENT_CHANGE:
        fprintf(out, "%.9g", cell->real);
        break;
    }
}

static void write_table(const struct table *table, FILE *out) {
    size_t columns = arrlenu(table->columns);
    for (size_t i = 0; i < columns; i++) {
        write_text(table->columns[i].title, out);
        fputc(i + 1 < columns ? ',' : '\n', out);
    }
    for (size_t i = 0; i < table_rows(table) * columns; i++) {
        write_cell(&table->cells[i], out);
        fputc((i + 1) % columns != 0 ? ',' : '\n', out);
    }
}

void document_write_csv(const struct document *document, FILE *out) {
    const char *separator = "";
    for (size_t i = 0; i < arrlenu(document->blocks); i++) {
        if (document->blocks[i].kind == BLOCK_TABLE) {
            fputs(separator, out);
            write_table(document->blocks[i].table, out);
            separator = "\n";
        }
    }
}
