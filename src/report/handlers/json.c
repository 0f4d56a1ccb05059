#include "report/handlers/handlers.h"

#include "base/memory.h"

static void write_counts(struct json *json, struct vm_counts counts) {
    json_count(json, "instructions", counts.instructions);
    json_count(json, "loads", counts.loads);
    json_count(json, "stores", counts.stores);
}

static void write_line(struct json *json, struct handlers_report *report, const struct vm_line_pair *row, int side) {
    const struct vm_line *line = row->lines[side];
    json_begin_object(json, NULL);
    json_count(json, "address", line->address);
    json_text(json, "label", line->label);
    json_text(json, "text", line->text);
    json_bool(json, "loads", line->loads);
    json_bool(json, "stores", line->stores);
    json_bool(json, "shortest", line->is_on_shortest_path);
    if (report->side_count > 1) {
        json_bool(json, "differs", row->differs);
    }
    if (line->source.file != NULL) {
        json_text(json, "file", line->source.file);
        json_count(json, "line", line->source.line);
        json_text(json, "source", handlers_source(&report->sides[side], &line->source));
    }
    json_end_object(json);
}

static void write_listing(struct json *json, struct handlers_report *report, const struct handlers_entry *entry,
                          int side) {
    const struct vm_listing *listing = entry->listings[side];
    listing->handler->opcode < 0 ? json_null(json, "opcode") : json_integer(json, "opcode", listing->handler->opcode);
    json_count(json, "address", listing->handler->address);
    write_counts(json, listing->all);
    json_begin_object(json, "shortest");
    write_counts(json, listing->shortest);
    json_end_object(json);
    json_count(json, "shared_instructions", listing->shared);
    json_bool(json, "dispatches", listing->dispatches);
    if (report->options.summary_only) {
        return;
    }
    json_begin_array(json, "code");
    for (size_t i = 0; i < arrlenu(entry->rows); i++) {
        if (entry->rows[i].lines[side] != NULL) {
            write_line(json, report, &entry->rows[i], side);
        }
    }
    json_end_array(json);
}

static void write_entry(struct json *json, struct handlers_report *report, const struct handlers_entry *entry) {
    json_begin_object(json, NULL);
    json_text(json, "name", entry->name);
    if (report->side_count == 1) {
        write_listing(json, report, entry, 0);
    } else {
        json_bool(json, "differs", entry->differs);
    }
    for (int side = 0; report->side_count > 1 && side < MOST_SIDES; side++) {
        const char *key = side == 0 ? "old" : "new";
        if (entry->listings[side] == NULL) {
            json_null(json, key);
            continue;
        }
        json_begin_object(json, key);
        write_listing(json, report, entry, side);
        json_end_object(json);
    }
    json_end_object(json);
}

void handlers_write_json(struct json *json, const void *subject) {
    /* Reading source lines fills a cache in it. */
    struct handlers_report *report = (struct handlers_report *)subject;
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    json_text(json, "source", "exact");
    json_begin_array(json, "binaries");
    for (int side = 0; side < report->side_count; side++) {
        const struct vm *vm = report->sides[side].vm;
        json_begin_object(json, NULL);
        json_text(json, "path", image_path(vm->binary->image));
        json_text(json, "runtime", vm->runtime.marker ? vm->runtime.name : NULL);
        json_text(json, "architecture", vm->decoder.architecture);
        json_end_object(json);
    }
    json_end_array(json);
    json_texts(json, "notes", report->notes);
    json_begin_array(json, "handlers");
    for (size_t i = 0; i < arrlenu(report->entries); i++) {
        write_entry(json, report, &report->entries[i]);
    }
    json_end_array(json);
    json_end_object(json);
}
