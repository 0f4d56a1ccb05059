#include "report/page/table.h"

#include "base/text.h"
#include "report/page/columns.h"
#include "report/page/functions.h"
#include "report/page/html.h"

#include <inttypes.h>
#include <string.h>

/* Further rows are packed, and become elements only when they are shown. */
enum { ROWS_AS_ELEMENTS = 200 };

struct packed_text {
    char *key;
};

/* A cell as it is written. */
struct shown_cell {
    const struct page_function *function; /* the one that it names, or NULL */
    char *text;
};

static struct shown_cell show_cell(struct page *page, const struct table *table, size_t index) {
    const struct cell *cell = &table->cells[index];
    unsigned flags = table->columns[index % arrlenu(table->columns)].flags;
    struct link link = {0};
    if (cell->kind == CELL_TEXT && cell->link != 0) {
        link = table->links[cell->link - 1];
    } else if (cell->kind == CELL_TEXT && (flags & COLUMN_FUNCTION) == COLUMN_FUNCTION) {
        link.function = cell->text + strspn(cell->text, " ");
    }
    const char *name = link.function != NULL ? strstr(cell->text, link.function) : NULL;
    const struct page_function *function =
        link.function != NULL ? page_functions_find(page->functions, link.function, link.image) : NULL;
    if (function == NULL || name == NULL) {
        return (struct shown_cell){function, cell_text(cell)};
    }
    return (struct shown_cell){function, xformat("%.*s%s%s", (int)(name - cell->text), cell->text, function->shown,
                                                 name + strlen(link.function))};
}

static void write_title(struct page *page, const struct column *column, const struct column_label *label,
                        const uint64_t *wholes) {
    static const char *const roles[] = {[ROLE_COUNT] = "count", [ROLE_SHARE] = "share", [ROLE_INCLUSIVE] = "inclusive"};
    FILE *out = page->out;
    fprintf(out, "<th class=\"%s\" title=\"", html_column_class(column));
    html_text(out, label->meaning);
    if (label->role != ROLE_OTHER) {
        fprintf(out, "\" data-role=\"%s", roles[label->role]);
    }
    if (wholes != NULL && label->event < page->profile->row_events) {
        fprintf(out, "\" data-whole=\"%" PRIu64 "\" data-event=\"", wholes[label->event]);
        html_text(out, page->profile->events[label->event].name);
    }
    fputs("\">", out);
    html_text(out, label->title);
    if (label->origin != NULL) {
        html_origin(out, label->origin);
    }
}

static void write_row(struct page *page, const struct table *table, size_t row) {
    size_t columns = arrlenu(table->columns);
    fputs("<tr>", page->out);
    for (size_t i = 0; i < columns; i++) {
        struct shown_cell shown = show_cell(page, table, row * columns + i);
        if (shown.function != NULL) {
            fprintf(page->out, "<td class=\"name\" data-function=\"%u\">", shown.function->number);
            html_text(page->out, shown.text);
        } else {
            html_cell(page->out, &table->columns[i], &table->cells[row * columns + i]);
        }
        free(shown.text);
    }
}

static void pack_cell(struct page *page, const struct shown_cell *shown, bool is_text) {
    if (shown->function != NULL) {
        fprintf(page->out, "#%u", shown->function->number);
        if (strcmp(shown->text, shown->function->shown) != 0) {
            fputc(' ', page->out);
            html_text(page->out, shown->text);
        }
        return;
    }
    ptrdiff_t known = is_text ? shgeti(page->texts, shown->text) : -1;
    if (known >= 0) {
        fprintf(page->out, "%td", known);
        return;
    }
    if (is_text) {
        shputs(page->texts, (struct packed_text){shown->text});
    }
    fputs(is_text || *shown->text == '\0' ? "'" : "", page->out);
    html_text(page->out, shown->text);
}

/* A line for each row, with tabs between its cells. An empty cell repeats the one above. A text is a quote and the text
 * at its first use on the page, and afterwards its number. A blank figure is a quote alone. A function is `#` and its
 * number, then a space and the cell's text if that is more than the name. */
static void pack_rows(struct page *page, const struct table *table) {
    size_t columns = arrlenu(table->columns);
    struct shown_cell *above = xcalloc(columns, sizeof *above);
    if (page->texts == NULL) {
        sh_new_arena(page->texts);
    }
    fputs("<template>", page->out);
    for (size_t row = ROWS_AS_ELEMENTS; row < table_rows(table); row++) {
        for (size_t i = 0; i < columns; i++) {
            struct shown_cell shown = show_cell(page, table, row * columns + i);
            if (above[i].text == NULL || above[i].function != shown.function ||
                strcmp(above[i].text, shown.text) != 0) {
                pack_cell(page, &shown, (table->columns[i].flags & COLUMN_TEXT) != 0);
            }
            fputc(i + 1 < columns ? '\t' : '\n', page->out);
            free(above[i].text);
            above[i] = shown;
        }
    }
    fputs("</template>", page->out);
    for (size_t i = 0; i < columns; i++) {
        free(above[i].text);
    }
    free(above);
}

static void write_table(struct page *page, const struct table *table, struct table_style style) {
    FILE *out = page->out;
    size_t elements = style.packs && table_rows(table) > ROWS_AS_ELEMENTS ? ROWS_AS_ELEMENTS : table_rows(table);
    const struct column_label *labels = columns_label(page, table);
    fprintf(out, "<div class=\"scroll\"><table class=\"figures%s\"><thead><tr>", table->omitted > 0 ? " partial" : "");
    for (size_t i = 0; i < arrlenu(table->columns); i++) {
        write_title(page, &table->columns[i], &labels[i], table->omitted == 0 ? style.wholes : NULL);
    }
    fputs("<tbody>", out);
    for (size_t row = 0; row < elements; row++) {
        write_row(page, table, row);
    }
    fputs("</table>", out);
    if (elements < table_rows(table)) {
        pack_rows(page, table);
    }
    fputs("</div>", out);
    if (table->omitted > 0) {
        char buffer[COUNT_TEXT_SIZE];
        fprintf(out, "<p class=\"note\">Rows left out: %s. A part of a table cannot be sorted or filtered.</p>",
                text_count(table->omitted, buffer));
    }
}

void page_write_block(struct page *page, const struct block *block, struct table_style style) {
    static const char *const classes[BLOCK_TABLE] = {[BLOCK_NOTE] = "note", [BLOCK_WARNING] = "warning"};
    if (block->kind == BLOCK_TABLE) {
        write_table(page, block->table, style);
    } else {
        html_element(page->out, block->kind == BLOCK_HEADING ? "h2" : "p", classes[block->kind], block->text);
    }
    fputc('\n', page->out);
}

void page_free_texts(struct page *page) {
    shfree(page->texts);
}
