#include "report/document.h"

#include "base/memory.h"
#include "base/text.h"
#include "report/short_names.h"

#include <math.h>

void document_free(struct document *document) {
    for (size_t i = 0; i < arrlenu(document->blocks); i++) {
        if (document->blocks[i].kind == BLOCK_TABLE) {
            arrfree(document->blocks[i].table->columns);
            arrfree(document->blocks[i].table->cells);
            arrfree(document->blocks[i].table->links);
        }
    }
    arrfree(document->blocks);
    arena_free(&document->arena);
}

void document_add(struct document *document, enum block_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    struct block block = {.kind = kind, .text = arena_vformat(&document->arena, format, arguments)};
    va_end(arguments);
    arrput(document->blocks, block);
}

struct table *document_table(struct document *document) {
    struct table *table = arena_allocate(&document->arena, sizeof *table);
    table->arena = &document->arena;
    arrput(document->blocks, ((struct block){.kind = BLOCK_TABLE, .table = table}));
    return table;
}

void table_column(struct table *table, const char *title, unsigned flags) {
    arrput(table->columns, ((struct column){arena_text(table->arena, title), flags}));
}

size_t table_rows(const struct table *table) {
    return table->columns != NULL ? arrlenu(table->cells) / arrlenu(table->columns) : 0;
}

void table_cell(struct table *table, struct cell cell) {
    arrput(table->cells, cell);
}

void table_blank(struct table *table) {
    table_cell(table, (struct cell){.kind = CELL_BLANK});
}

void table_text(struct table *table, const char *text) {
    table_cell(table,
               (struct cell){.kind = text != NULL ? CELL_TEXT : CELL_BLANK, .text = arena_text(table->arena, text)});
}

void table_format(struct table *table, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    table_cell(table, (struct cell){.kind = CELL_TEXT, .text = arena_vformat(table->arena, format, arguments)});
    va_end(arguments);
}

void table_link(struct table *table, const char *function, const char *image) {
    arrput(table->links, ((struct link){function, image}));
    arrlast(table->cells).link = arrlenu(table->links);
}

void table_count(struct table *table, uint64_t count) {
    table_cell(table, (struct cell){.kind = CELL_COUNT, .count = count});
}

void table_change(struct table *table, int64_t change) {
    table_cell(table, (struct cell){.kind = CELL_CHANGE, .change = change});
}

static void add_real(struct table *table, enum cell_kind kind, double value, int decimals) {
    table_cell(table, (struct cell){.kind = isfinite(value) ? kind : CELL_BLANK, .decimals = decimals, .real = value});
}

void table_real(struct table *table, double value, int decimals) {
    add_real(table, CELL_REAL, value, decimals);
}

void table_percent(struct table *table, double part, double whole) {
    add_real(table, CELL_PERCENT, 100 * part / whole, 2);
}

void table_percent_change(struct table *table, double change, double whole) {
    add_real(table, CELL_PERCENT_CHANGE, change != 0 ? 100 * change / whole : 0, 2);
}

/* A change too small for two decimals must not read as none. */
static char *percent_change_text(double percent) {
    int decimals = 2;
    while (percent != 0 && fabs(percent) * pow(10, decimals) < 0.5) {
        decimals++;
    }
    return percent != 0 ? xformat("%+.*f%%", decimals, percent) : xstrdup("0%");
}

int cell_direction(const struct cell *cell) {
    return cell->kind == CELL_CHANGE           ? ORDER(cell->change, 0)
           : cell->kind == CELL_PERCENT_CHANGE ? ORDER(cell->real, 0)
                                               : 0;
}

char *cell_text(const struct cell *cell) {
    char buffer[COUNT_TEXT_SIZE];
    switch (cell->kind) {
    case CELL_BLANK:
        break;
    case CELL_TEXT:
        return text_printable(cell->text);
    case CELL_COUNT:
        return xstrdup(text_count(cell->count, buffer));
    case CELL_CHANGE:
        return cell->change < 0 ? xformat("-%s", text_count(-(uint64_t)cell->change, buffer))
                                : xformat("%s%s", cell->change > 0 ? "+" : "", text_count(cell->change, buffer));
    case CELL_REAL:
        return xformat("%.*f", cell->decimals, cell->real);
    case CELL_PERCENT:
        return xformat("%.*f%%", cell->decimals, cell->real);
    case CELL_PERCENT_CHANGE:
        return percent_change_text(cell->real);
    }
    return xstrdup("");
}

static bool names_function(const struct table *table, size_t cell) {
    return (table->columns[cell % arrlenu(table->columns)].flags & COLUMN_FUNCTION) == COLUMN_FUNCTION;
}

/* The columns are shortened together, so that a caller and a callee look alike only if they are the same. */
char **table_texts(const struct table *table, size_t width) {
    size_t count = table->columns != NULL ? arrlenu(table->cells) : 0;
    char **texts = xcalloc(count, sizeof *texts);
    char **names = xcalloc(count, sizeof *names);
    size_t named = 0;
    for (size_t i = 0; i < count; i++) {
        *(names_function(table, i) ? &names[named++] : &texts[i]) = cell_text(&table->cells[i]);
    }
    names_shorten(names, named, width);
    for (size_t i = count; i-- > 0;) {
        texts[i] = names_function(table, i) ? names[--named] : texts[i];
    }
    free(names);
    return texts;
}
