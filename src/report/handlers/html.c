/* Handlers as one page that needs no script and no other file. */
#include "report/handlers/handlers.h"

#include "base/memory.h"
#include "report/page/html.h"

#include <inttypes.h>

static void write_summary(const struct handlers_report *report, FILE *out) {
    struct document document = {0};
    handlers_add_summary(report, &document);
    const struct table *table = document.blocks[0].table;
    size_t columns = arrlenu(table->columns);
    fputs("<table class=\"figures\"><tr><th class=\"text\">opcode", out);
    for (size_t column = 0; column + 1 < columns; column++) {
        html_element(out, "th", NULL, table->columns[column].title);
    }
    for (size_t row = 0; row < table_rows(table); row++) {
        fprintf(out, "\n<tr id=\"row%zu\"><td class=\"text\"><a href=\"#handler%zu\">", row, row);
        html_text(out, report->entries[row].name);
        fputs("</a>", out);
        for (size_t column = 0; column + 1 < columns; column++) {
            html_cell(out, &table->columns[column], &table->cells[row * columns + column]);
        }
    }
    fputs("</table>\n", out);
    document_free(&document);
}

static void write_cell(FILE *out, struct handlers_cell cell) {
    fputs("<td>", out);
    if (cell.line == NULL) {
        return;
    }
    if (cell.line->label != NULL) {
        html_element(out, "div", "label", cell.line->label);
    }
    if (cell.place != NULL) {
        fputs("<div class=\"source\">", out);
        html_element(out, "span", "place", cell.place);
        fputc(' ', out);
        html_text(out, cell.source ? cell.source : "");
        fputs("</div>", out);
    }
    fprintf(out, "<div class=\"instruction%s\" title=\"0x%" PRIx64 "\">", cell.line->is_on_shortest_path ? "" : " slow",
            cell.line->address);
    html_text(out, cell.line->text);
    if (cell.line->loads || cell.line->stores) {
        html_element(out, "span", "access", handlers_access(cell.line));
    }
    fputs("</div>", out);
}

static void write_entry(struct handlers_report *report, size_t index, FILE *out) {
    const struct handlers_entry *entry = &report->entries[index];
    fprintf(out, "<section id=\"handler%zu\"><h2>", index);
    html_text(out, entry->name);
    fprintf(out, "<a href=\"#row%zu\">summary</a></h2><table class=\"code\"><tr>", index);
    for (int side = 0; side < report->side_count; side++) {
        html_element(out, "th", NULL, handlers_describe_listing(report, entry->listings[side]));
    }
    for (size_t row = 0; row < arrlenu(entry->rows); row++) {
        fputs(entry->differs && entry->rows[row].differs ? "\n<tr class=\"differs\">" : "\n<tr>", out);
        for (int side = 0; side < report->side_count; side++) {
            write_cell(out, handlers_cell(report, entry, row, side));
        }
    }
    fputs("</table></section>\n", out);
}

void handlers_write_html(struct handlers_report *report, FILE *out) {
    const char *title = arena_format(&report->arena, "Handlers of %s", image_name(report->sides[0].vm->binary->image));
    html_begin(out, title, asset_handlers_css, false);
    html_element(out, "h1", NULL, title);
    for (int side = 0; side < report->side_count; side++) {
        const char *position = report->side_count == 1 ? "" : side == 0 ? "Left: " : "Right: ";
        html_element(out, "p", NULL,
                     arena_format(&report->arena, "%s%s", position, handlers_describe_side(report, side)));
    }
    if (report->side_count > 1) {
        fprintf(out, "<p>Handlers that differ: %zu. Figures are those of the second binary.</p>", report->changed);
    }
    for (size_t i = 0; i < arrlenu(report->notes); i++) {
        html_element(out, "p", "note", report->notes[i]);
    }
    html_element(out, "p", "note", "Instructions that are off the shortest path to the next dispatch are grey.");
    write_summary(report, out);
    for (size_t i = 0; !report->options.summary_only && i < arrlenu(report->entries); i++) {
        write_entry(report, i, out);
    }
    fputs("</html>\n", out);
}
