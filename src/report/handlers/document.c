/* Handlers as tables, for text and Markdown. */
#include "report/handlers/handlers.h"

#include "base/memory.h"

enum { FIGURES = 4, WIDEST_SOURCE_BESIDE = 64 };

static const char *const figure_names[FIGURES] = {"instructions", "loads", "stores", "shortest"};

static unsigned figure_of(const struct vm_listing *listing, int figure) {
    const unsigned figures[FIGURES] = {listing->all.instructions, listing->all.loads, listing->all.stores,
                                       listing->shortest.instructions};
    return figures[figure];
}

static void add_summary_row(const struct handlers_report *report, const struct handlers_entry *entry,
                            struct table *table) {
    const struct vm_listing *old = entry->listings[0], *new = entry->listings[1];
    for (int figure = 0; figure < FIGURES; figure++) {
        table_count(table, figure_of(new ? new : old, figure));
        if (report->side_count > 1 && old != NULL && new != NULL && figure_of(old, figure) != figure_of(new, figure)) {
            table_change(table, (int64_t)figure_of(new, figure) - figure_of(old, figure));
        } else if (report->side_count > 1) {
            table_blank(table);
        }
    }
    if (report->side_count > 1) {
        table_text(table, old == NULL ? "added" : new == NULL ? "removed" : entry->differs ? "changed" : NULL);
    }
    table_text(table, entry->name);
}

void handlers_add_summary(const struct handlers_report *report, struct document *document) {
    struct table *table = document_table(document);
    for (int figure = 0; figure < FIGURES; figure++) {
        table_column(table, figure_names[figure], COLUMN_NUMBER);
        if (report->side_count > 1) {
            table_column(table, "change", COLUMN_NUMBER);
        }
    }
    if (report->side_count > 1) {
        table_column(table, "code", COLUMN_TEXT);
    }
    table_column(table, "opcode", COLUMN_NAME);
    for (size_t i = 0; i < arrlenu(report->entries); i++) {
        add_summary_row(report, &report->entries[i], table);
    }
}

/* An instruction takes up to three rows. */
enum part { PART_LABEL, PART_SOURCE, PART_INSTRUCTION, PART_COUNT };

static bool has_part(const struct handlers_cell *cell, enum part part) {
    return cell->line != NULL && (part == PART_LABEL ? cell->line->label != NULL : part != PART_SOURCE || cell->place);
}

static void add_part(struct table *table, const struct handlers_cell *cell, enum part part, int widest_source) {
    const struct vm_line *line = cell->line;
    if (!has_part(cell, part)) {
        table_blank(table);
        table_blank(table);
    } else if (part == PART_LABEL) {
        table_blank(table);
        table_format(table, "%s:", line->label);
    } else if (part == PART_SOURCE) {
        table_blank(table);
        table_format(table, "// %s  %.*s", cell->place, widest_source, cell->source ? cell->source : "");
    } else {
        table_format(table, "%c%c%c", line->is_on_shortest_path ? '*' : ' ', line->loads ? 'L' : ' ',
                     line->stores ? 'S' : ' ');
        table_format(table, "    %s", line->text);
    }
}

static void add_rows(struct handlers_report *report, const struct handlers_entry *entry, size_t row,
                     struct table *table) {
    const struct handlers_cell left = handlers_cell(report, entry, row, 0),
                               right = handlers_cell(report, entry, row, 1);
    const char *mark = !entry->rows[row].differs ? NULL : left.line == NULL ? ">" : right.line == NULL ? "<" : "|";
    for (enum part part = 0; part < PART_COUNT; part++) {
        if (!has_part(&left, part) && !has_part(&right, part)) {
            continue;
        }
        add_part(table, &left, part, report->side_count > 1 ? WIDEST_SOURCE_BESIDE : -1);
        if (report->side_count > 1) {
            table_text(table, part == PART_INSTRUCTION ? mark : NULL);
            add_part(table, &right, part, WIDEST_SOURCE_BESIDE);
        }
    }
}

static void add_entry(struct handlers_report *report, const struct handlers_entry *entry, struct document *document) {
    static const char *const side_names[MOST_SIDES] = {"left:  ", "right: "};
    document_add(document, BLOCK_HEADING, "%s", entry->name);
    for (int side = 0; side < report->side_count && side < MOST_SIDES; side++) {
        document_add(document, BLOCK_LINE, "%s%s", report->side_count > 1 ? side_names[side] : "",
                     handlers_describe_listing(report, entry->listings[side]));
    }
    struct table *table = document_table(document);
    for (int side = 0; side < report->side_count; side++) {
        if (side > 0) {
            table_column(table, "", COLUMN_TEXT);
        }
        table_column(table, "", COLUMN_TEXT | COLUMN_DIM);
        table_column(table, "", COLUMN_NAME);
    }
    for (size_t row = 0; row < arrlenu(entry->rows); row++) {
        add_rows(report, entry, row, table);
    }
}

void handlers_build_document(struct handlers_report *report, struct document *document) {
    for (int side = 0; side < report->side_count; side++) {
        document_add(document, side == 0 ? BLOCK_HEADING : BLOCK_LINE, "%s %s",
                     side == 0 ? "tally handlers:" : "compared with", handlers_describe_side(report, side));
    }
    if (report->side_count > 1) {
        document_add(document, BLOCK_LINE, "Handlers that differ: %zu. Figures are those of the second binary.",
                     report->changed);
    }
    for (size_t i = 0; i < arrlenu(report->notes); i++) {
        document_add(document, BLOCK_NOTE, "%s", report->notes[i]);
    }
    handlers_add_summary(report, document);
    if (!report->options.summary_only && arrlenu(report->entries) > 0) {
        document_add(document, BLOCK_NOTE, "* on the shortest path to the next dispatch; L loads; S stores%s",
                     report->side_count > 1 ? "; | differs; < only on the left; > only on the right" : "");
        for (size_t i = 0; i < arrlenu(report->entries); i++) {
            add_entry(report, &report->entries[i], document);
        }
    }
}
