/* Handlers as one page that needs no script and no other file. */
#include "report/handlers/handlers.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root { color-scheme: light dark; --dim: #6a7280; --rule: #8884; --source: #1a5fb4; --old: #e01b2426; --new: "
    "#2ec27e30 }\n"
    "@media (prefers-color-scheme: dark) { :root { --dim: #9aa3b2; --source: #8ab8f5 } }\n"
    "body { font: 15px/1.45 system-ui, sans-serif; max-width: 90rem; margin: 2rem auto; padding: 0 1rem }\n"
    "h1 { font-size: 1.4rem } h2 { font: bold 1.1rem ui-monospace, monospace; margin: 2.5rem 0 .4rem }\n"
    "h2 a { font: .8rem system-ui, sans-serif; margin-left: .6rem } p { margin: .3rem 0; overflow-wrap: anywhere }\n"
    "table { border-collapse: collapse } .note, .access, .place, .slow { color: var(--dim) }\n"
    ".summary { margin-top: 1rem; font-variant-numeric: tabular-nums }\n"
    ".summary td, .summary th { padding: .1rem .7rem; text-align: right; border-bottom: 1px solid var(--rule) }\n"
    ".summary th { position: sticky; top: 0; background: Canvas } .summary .text { text-align: left }\n"
    ".rise { color: #d6303a } .fall { color: #1f9a61 } section { content-visibility: auto; contain-intrinsic-size: "
    "auto 30rem }\n"
    ".code { width: 100%; table-layout: fixed; font: 13px/1.4 ui-monospace, monospace }\n"
    ".code th { font: 13px system-ui, sans-serif; text-align: left; padding: .2rem .6rem; border-bottom: 1px solid "
    "var(--rule) }\n"
    ".code td { padding: 0 .6rem; vertical-align: bottom; overflow-wrap: anywhere }\n"
    ".code td + td { border-left: 1px solid var(--rule) } .source { color: var(--source) } .label { font-weight: bold "
    "}\n"
    ".instruction { padding-left: 2rem } .access { float: right; font-size: 11px }\n"
    ".differs td:first-child .instruction { background: var(--old) } .differs td + td .instruction { background: "
    "var(--new) }\n"
    "</style>\n";

static void write_text(FILE *out, const char *text) {
    char *printable = text_printable(text);
    for (const char *next = printable; *next != '\0'; next++) {
        if (*next == '<' || *next == '>' || *next == '&' || *next == '"') {
            fprintf(out, "&#%d;", *next);
        } else {
            fputc(*next, out);
        }
    }
    free(printable);
}

static void write_element(FILE *out, const char *tag, const char *class, const char *text) {
    fprintf(out, class ? "<%s class=\"%s\">" : "<%s>", tag, class);
    write_text(out, text);
    fprintf(out, "</%s>", tag);
}

static void write_summary_cell(FILE *out, const struct cell *cell) {
    if (cell->kind == CELL_COUNT) {
        fprintf(out, "<td>%" PRIu64, cell->count);
    } else if (cell->kind == CELL_CHANGE) {
        fprintf(out, "<td class=\"%s\">%+" PRId64, cell->change > 0 ? "rise" : "fall", cell->change);
    } else {
        write_element(out, "td", "text", cell->kind == CELL_TEXT ? cell->text : "");
    }
}

static void write_summary(const struct handlers_report *report, FILE *out) {
    struct document document = {0};
    handlers_add_summary(report, &document);
    const struct table *table = document.blocks[0].table;
    size_t columns = arrlenu(table->columns);
    fputs("<table class=\"summary\"><tr><th class=\"text\">opcode", out);
    for (size_t column = 0; column + 1 < columns; column++) {
        write_element(out, "th", NULL, table->columns[column].title);
    }
    for (size_t row = 0; row < table_rows(table); row++) {
        fprintf(out, "\n<tr id=\"row%zu\"><td class=\"text\"><a href=\"#handler%zu\">", row, row);
        write_text(out, report->entries[row].name);
        fputs("</a>", out);
        for (size_t column = 0; column + 1 < columns; column++) {
            write_summary_cell(out, &table->cells[row * columns + column]);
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
        write_element(out, "div", "label", cell.line->label);
    }
    if (cell.place != NULL) {
        fputs("<div class=\"source\">", out);
        write_element(out, "span", "place", cell.place);
        fputc(' ', out);
        write_text(out, cell.source ? cell.source : "");
        fputs("</div>", out);
    }
    fprintf(out, "<div class=\"instruction%s\" title=\"0x%" PRIx64 "\">", cell.line->is_on_shortest_path ? "" : " slow",
            cell.line->address);
    write_text(out, cell.line->text);
    if (cell.line->loads || cell.line->stores) {
        write_element(out, "span", "access", handlers_access(cell.line));
    }
    fputs("</div>", out);
}

static void write_entry(struct handlers_report *report, size_t index, FILE *out) {
    const struct handlers_entry *entry = &report->entries[index];
    fprintf(out, "<section id=\"handler%zu\"><h2>", index);
    write_text(out, entry->name);
    fprintf(out, "<a href=\"#row%zu\">summary</a></h2><table class=\"code\"><tr>", index);
    for (int side = 0; side < report->side_count; side++) {
        write_element(out, "th", NULL, handlers_describe_listing(report, entry->listings[side]));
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
    fputs(head, out);
    write_element(out, "title", NULL, title);
    write_element(out, "h1", NULL, title);
    for (int side = 0; side < report->side_count; side++) {
        const char *position = report->side_count == 1 ? "" : side == 0 ? "Left: " : "Right: ";
        write_element(out, "p", NULL,
                      arena_format(&report->arena, "%s%s", position, handlers_describe_side(report, side)));
    }
    if (report->side_count > 1) {
        fprintf(out, "<p>Handlers that differ: %zu. Figures are those of the second binary.</p>", report->changed);
    }
    for (size_t i = 0; i < arrlenu(report->notes); i++) {
        write_element(out, "p", "note", report->notes[i]);
    }
    write_element(out, "p", "note", "Instructions that are off the shortest path to the next dispatch are grey.");
    write_summary(report, out);
    for (size_t i = 0; !report->options.summary_only && i < arrlenu(report->entries); i++) {
        write_entry(report, i, out);
    }
    fputs("</html>\n", out);
}
