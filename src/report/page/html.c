#include "report/page/html.h"

#include "base/memory.h"
#include "base/text.h"

#include <string.h>

/* In bytes. The names of C++ templates run to many kilobytes. */
enum { LONGEST_LABEL = 600 };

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

void html_origin(FILE *out, const char *origin) {
    fprintf(out, "<small class=\"origin %s\">%s</small>", origin, origin);
}

const char *html_column_class(const struct column *column) {
    static const char *const classes[2][4] = {{"", "text", "name", "name path"},
                                              {"dim", "text dim", "name dim", "name path dim"}};
    int kind = (column->flags & COLUMN_PATH) == COLUMN_PATH   ? 3
               : (column->flags & COLUMN_NAME) == COLUMN_NAME ? 2
                                                              : (column->flags & COLUMN_TEXT) != 0;
    return classes[(column->flags & COLUMN_DIM) != 0][kind];
}

void html_cell(FILE *out, const struct column *column, const struct cell *cell) {
    int change = cell_direction(cell);
    if (change != 0) {
        fprintf(out, "<td class=\"%s\">", change > 0 ? "rise" : "fall");
    } else if (cell->kind == CELL_PERCENT && cell->real >= 0.5 && strcmp(column->title, "share") == 0) {
        fprintf(out, "<td class=\"share\" style=\"--share:%.0f%%\">", cell->real);
    } else {
        const char *class = html_column_class(column);
        fprintf(out, *class != '\0' ? "<td class=\"%s\">" : "<td>", class);
    }
    char *text = cell_text(cell);
    html_text(out, text);
    free(text);
}
