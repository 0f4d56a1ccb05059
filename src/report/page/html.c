#include "report/page/html.h"

#include "base/text.h"
#include "report/figures.h"

#include <string.h>

/* In bytes. The names of C++ templates run to many kilobytes. */
enum { LONGEST_LABEL = 600 };

/* Further rows are packed, and become elements only when they are shown. */
enum { ROWS_AS_ELEMENTS = 200 };

#define PAGE_START                                                               \
    "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"              \
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n" \
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'"

const struct output_kind html_output = {"a page", 0, PAGE_START};

void html_begin(FILE *out, const char *title, const char *style, bool has_scripts) {
    fprintf(out, PAGE_START "%s\">\n<style>\n%s%s</style>\n", has_scripts ? "; script-src 'unsafe-inline'" : "",
            asset_base_css, style);
    html_element(out, "title", NULL, title);
    fputs("\n<body>\n", out);
}

char *html_label(const char *text) {
    char *label = text_printable(text);
    if (strlen(label) > LONGEST_LABEL + sizeof "…") {
        const char *end = label;
        while (end - label < LONGEST_LABEL - 3) {
            text_next(&end);
        }
        memcpy(label + (end - label), "…", sizeof "…");
    }
    return label;
}

static void write_escaped(FILE *out, char *owned) {
    for (const char *next = owned; *next != '\0'; next++) {
        size_t plain = strcspn(next, "<>&\"");
        fwrite(next, 1, plain, out);
        if (*(next += plain) == '\0') {
            break;
        }
        fprintf(out, "&#%d;", *next);
    }
    free(owned);
}

void html_text(FILE *out, const char *text) {
    write_escaped(out, html_label(text));
}

void html_element(FILE *out, const char *tag, const char *class, const char *text) {
    fprintf(out, class != NULL ? "<%s class=\"%s\">" : "<%s>", tag, class);
    write_escaped(out, text_printable(text));
    fprintf(out, "</%s>", tag);
}

static void write_origin(FILE *out, const char *origin) {
    fprintf(out, "<small class=\"origin %s\">%s</small>", origin, origin);
}

void html_source(FILE *out, enum profile_source source) {
    write_origin(out, profile_source_names[source]);
}

static void begin_cell(FILE *out, const char *tag, const struct column *column) {
    static const char *const classes[2][3] = {{NULL, "text", "name"}, {"dim", "text dim", "name dim"}};
    int kind = (column->flags & COLUMN_NAME) == COLUMN_NAME ? 2 : (column->flags & COLUMN_TEXT) != 0;
    const char *class = classes[(column->flags & COLUMN_DIM) != 0][kind];
    fprintf(out, class != NULL ? "<%s class=\"%s\">" : "<%s>", tag, class);
}

void html_cell(FILE *out, const struct column *column, const struct cell *cell) {
    int change = cell_direction(cell);
    if (change != 0) {
        fprintf(out, "<td class=\"%s\">", change > 0 ? "rise" : "fall");
    } else if (cell->kind == CELL_PERCENT && cell->real >= 0.5 && strcmp(column->title, "share") == 0) {
        fprintf(out, "<td class=\"share\" style=\"--share:%.0f%%\">", cell->real);
    } else {
        begin_cell(out, "td", column);
    }
    char *text = cell_text(cell);
    html_text(out, text);
    free(text);
}

static void write_title(FILE *out, const struct column *column, const struct profile *profile) {
    begin_cell(out, "th", column);
    html_text(out, column->title);
    if (profile == NULL || (column->flags & COLUMN_TEXT) != 0) {
        return;
    }
    if (column->flags & COLUMN_APPROXIMATE) {
        write_origin(out, HTML_APPROXIMATE);
        return;
    }
    uint32_t event = profile_find_event(profile, column->title);
    if (event != PROFILE_NONE) {
        html_source(out, profile->events[event].source);
    }
    for (const struct hit_rate *rate = hit_rates; rate->name != NULL; rate++) {
        if (strcmp(rate->name, column->title) == 0) {
            html_source(out, SOURCE_SIMULATED);
        }
    }
}

struct packed_text {
    char *key;
};

static void pack_cell(FILE *out, char *text, bool is_text, struct packed_text **texts) {
    ptrdiff_t known = is_text ? shgeti(*texts, text) : -1;
    if (known >= 0) {
        fprintf(out, "%td", known);
        return;
    }
    if (is_text) {
        shputs(*texts, (struct packed_text){text});
    }
    fputs(is_text || *text == '\0' ? "'" : "", out);
    html_text(out, text);
}

/* For assets/tables.js: a line for each row, with tabs between its cells. An empty cell repeats the one above. A text
 * is a quote and the text at its first use on the page, and afterwards its number. A blank figure is a quote alone. */
static void pack_rows(FILE *out, const struct table *table, struct packed_text **texts) {
    size_t columns = arrlenu(table->columns);
    char **above = xcalloc(columns, sizeof *above);
    if (*texts == NULL) {
        sh_new_arena(*texts);
    }
    fputs("<template>", out);
    for (size_t row = ROWS_AS_ELEMENTS; row < table_rows(table); row++) {
        for (size_t i = 0; i < columns; i++) {
            char *text = cell_text(&table->cells[row * columns + i]);
            if (above[i] == NULL || strcmp(above[i], text) != 0) {
                pack_cell(out, text, (table->columns[i].flags & COLUMN_TEXT) != 0, texts);
            }
            fputc(i + 1 < columns ? '\t' : '\n', out);
            free(above[i]);
            above[i] = text;
        }
    }
    fputs("</template>", out);
    for (size_t i = 0; i < columns; i++) {
        free(above[i]);
    }
    free(above);
}

void html_free_texts(struct packed_text *texts) {
    shfree(texts);
}

void html_table(FILE *out, const struct table *table, const struct profile *profile, struct packed_text **texts) {
    size_t columns = arrlenu(table->columns);
    size_t elements = texts != NULL && table_rows(table) > ROWS_AS_ELEMENTS ? ROWS_AS_ELEMENTS : table_rows(table);
    fprintf(out, "<div class=\"scroll\"><table class=\"figures%s\"><thead><tr>", table->omitted > 0 ? " partial" : "");
    for (size_t i = 0; i < columns; i++) {
        write_title(out, &table->columns[i], profile);
    }
    fputs("<tbody>", out);
    for (size_t row = 0; row < elements; row++) {
        fputs("<tr>", out);
        for (size_t i = 0; i < columns; i++) {
            html_cell(out, &table->columns[i], &table->cells[row * columns + i]);
        }
    }
    fputs("</table>", out);
    if (texts != NULL && elements < table_rows(table)) {
        pack_rows(out, table, texts);
    }
    fputs("</div>", out);
    if (table->omitted > 0) {
        char buffer[COUNT_TEXT_SIZE];
        fprintf(out, "<p class=\"note\">Rows left out: %s. A part of a table cannot be sorted or filtered.</p>",
                text_count(table->omitted, buffer));
    }
}

void html_block(FILE *out, const struct block *block, const struct profile *profile) {
    static const char *const classes[BLOCK_TABLE] = {[BLOCK_NOTE] = "note", [BLOCK_WARNING] = "warning"};
    if (block->kind == BLOCK_TABLE) {
        html_table(out, block->table, profile, NULL);
    } else {
        html_element(out, block->kind == BLOCK_HEADING ? "h2" : "p", classes[block->kind], block->text);
    }
    fputc('\n', out);
}
