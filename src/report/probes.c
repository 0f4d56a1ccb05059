#include "report/probes.h"

#include "base/memory.h"
#include "base/text.h"
#include "lib/probe_print.h"
#include "report/report.h"

#include <inttypes.h>

static const struct {
    const char *title, *key;
    size_t offset;
    unsigned flags;
} times[] = {
    {"total", "total_ns", offsetof(tally_probe_stats, total_ns), COLUMN_NUMBER},
    {"min", "minimum_ns", offsetof(tally_probe_stats, minimum_ns), COLUMN_OPTIONAL},
    {"mean", "mean_ns", offsetof(tally_probe_stats, mean_ns), COLUMN_NUMBER},
    {"p50", "p50_ns", offsetof(tally_probe_stats, p50_ns), COLUMN_NUMBER},
    {"p90", "p90_ns", offsetof(tally_probe_stats, p90_ns), COLUMN_OPTIONAL},
    {"p99", "p99_ns", offsetof(tally_probe_stats, p99_ns), COLUMN_NUMBER},
    {"p99.9", "p999_ns", offsetof(tally_probe_stats, p999_ns), COLUMN_OPTIONAL},
    {"max", "maximum_ns", offsetof(tally_probe_stats, maximum_ns), COLUMN_NUMBER},
};

static double time_of(const tally_probe_stats *row, size_t column) {
    return *(const double *)((const char *)row + times[column].offset);
}

/* An stb_ds array of lines that live as long as `arena`. */
static const char **find_warnings(const struct probes_report *report, struct arena *arena) {
    const char **warnings = NULL;
    if (report->has_unlisted) {
        arrput(warnings, "the program has more than 1,023 probes, and the later ones record nothing");
    }
    for (const tally_probe_stats *row = report->rows; row < arrend(report->rows); row++) {
        if (row->dropped != 0) {
            arrput(warnings, arena_format(arena, "%" PRIu64 " spans of %s found no memory; raise TALLY_PROBE_MIB",
                                          row->dropped, row->name));
        }
    }
    return warnings;
}

static void add_row(struct table *table, const tally_probe_stats *row) {
    char text[TALLY_FIGURE_SIZE];
    table_count(table, row->count);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        table_text(table, tally_format_ns(text, time_of(row, i)));
    }
    table_text(table, tally_format_rate(text, row->bytes_per_second));
    table_count(table, row->migrated);
    table_text(table, row->name);
}

static void add_children(const struct probes_report *report, struct document *document) {
    char *children = NULL;
    for (size_t i = 0; i < arrlenu(report->children); i++) {
        text_append_item(&children, arena_format(&document->arena, "%d", report->children[i]));
    }
    if (children != NULL) {
        document_add(document, BLOCK_NOTE, "These children have probes of their own, not counted here: %s.", children);
    }
    free(children);
}

void probes_build(const struct probes_report *report, struct document *document) {
    document_add(document, BLOCK_HEADING, "tally probes: process %d", report->pid);
    document_add(document, BLOCK_LINE, "Times are by the %s.",
                 report->uses_counter ? "processor's counter (hardware)" : "kernel's clock (kernel)");
    struct table *table = document_table(document);
    table_column(table, "count", COLUMN_NUMBER);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        table_column(table, times[i].title, times[i].flags);
    }
    table_column(table, "throughput", COLUMN_OPTIONAL);
    table_column(table, "migrated", COLUMN_NUMBER);
    table_column(table, "probe", COLUMN_NAME);
    for (size_t i = 0; i < arrlenu(report->rows); i++) {
        add_row(table, &report->rows[i]);
    }
    add_children(report, document);
    const char **warnings = find_warnings(report, &document->arena);
    for (size_t i = 0; i < arrlenu(warnings); i++) {
        document_add(document, BLOCK_WARNING, "%s", warnings[i]);
    }
    arrfree(warnings);
}

void probes_build_data(const struct probes_report *report, struct document *document) {
    static const char *const last_keys[] = {"bytes_per_second", "migrated", "dropped", "probe"};
    struct table *table = document_table(document);
    table_column(table, "count", COLUMN_NUMBER);
    for (size_t i = 0; i < COUNT_OF(times) + COUNT_OF(last_keys); i++) {
        table_column(table, i < COUNT_OF(times) ? times[i].key : last_keys[i - COUNT_OF(times)], COLUMN_NUMBER);
    }
    for (const tally_probe_stats *row = report->rows; row < arrend(report->rows); row++) {
        table_count(table, row->count);
        for (size_t i = 0; i < COUNT_OF(times); i++) {
            table_real(table, time_of(row, i), 1);
        }
        table_real(table, row->bytes_per_second, 0);
        table_count(table, row->migrated);
        table_count(table, row->dropped);
        table_text(table, row->name);
    }
}

static void write_row(struct json *json, const tally_probe_stats *row) {
    json_begin_object(json, NULL);
    json_text(json, "name", row->name);
    json_count(json, "count", row->count);
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        json_real(json, times[i].key, time_of(row, i));
    }
    json_count(json, "bytes", row->bytes);
    json_real(json, "bytes_per_second", row->bytes_per_second);
    json_count(json, "migrated", row->migrated);
    json_real(json, "migrated_ns", row->migrated_ns);
    json_count(json, "dropped", row->dropped);
    json_end_object(json);
}

void probes_write_json(struct json *json, const void *subject) {
    const struct probes_report *report = subject;
    struct arena arena = {0};
    const char **warnings = find_warnings(report, &arena);
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    json_text(json, "source", report->uses_counter ? "hardware" : "kernel");
    json_integer(json, "pid", report->pid);
    json_begin_array(json, "children");
    for (size_t i = 0; i < arrlenu(report->children); i++) {
        json_integer(json, NULL, report->children[i]);
    }
    json_end_array(json);
    json_bool(json, "complete", warnings == NULL);
    json_texts(json, "warnings", warnings);
    json_begin_array(json, "probes");
    for (size_t i = 0; i < arrlenu(report->rows); i++) {
        write_row(json, &report->rows[i]);
    }
    json_end_array(json);
    json_end_object(json);
    arrfree(warnings);
    arena_free(&arena);
}
