#include "cli/event_list.h"

#include "collect/event_names.h"

#include <string.h>

struct known_event {
    const char *name;
    const char *source, *unmeasured; /* one is NULL */
};

struct native_event {
    const char *name, *meaning;
};

struct event_list {
    struct known_event *known; /* stb_ds arrays */
    struct native_event *native;
    const char *note; /* why there are no native events, or NULL */
    struct arena arena;
};

static void add_known(struct event_list *list, const char *name) {
    tally_counters *counters = tally_counters_open(name, NULL);
    if (counters != NULL) {
        static const tally_reading zero;
        tally_count count = tally_counters_subtract(counters, 0, &zero, &zero);
        const char *source = count.why == NULL ? tally_source_name(count.source) : NULL;
        arrput(list->known, ((struct known_event){name, source, arena_text(&list->arena, count.why)}));
    }
    tally_counters_close(counters);
}

static void add_native(void *context, const char *name, const char *meaning) {
    struct event_list *list = context;
    arrput(list->native, ((struct native_event){arena_text(&list->arena, name), arena_text(&list->arena, meaning)}));
}

static void describe(const struct event_list *list, struct document *document) {
    struct table *table = document_table(document);
    table_column(table, "event", COLUMN_TEXT);
    table_column(table, "counted here", COLUMN_NAME);
    for (size_t i = 0; i < arrlenu(list->known); i++) {
        const char *why = list->known[i].unmeasured;
        table_text(table, list->known[i].name);
        why == NULL ? table_text(table, list->known[i].source)
                    : table_format(table, "no: %.*s", (int)strcspn(why, ";"), why);
    }
    if (list->note != NULL) {
        document_add(document, BLOCK_NOTE, "%s", list->note);
        return;
    }
    table = document_table(document);
    table_column(table, "this processor's own event", COLUMN_TEXT);
    table_column(table, "meaning", COLUMN_NAME);
    for (size_t i = 0; i < arrlenu(list->native); i++) {
        table_text(table, list->native[i].name);
        table_text(table, list->native[i].meaning);
    }
}

static void write_json(struct json *json, const void *subject) {
    const struct event_list *list = subject;
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    json_begin_array(json, "events");
    for (size_t i = 0; i < arrlenu(list->known); i++) {
        json_begin_object(json, NULL);
        json_text(json, "name", list->known[i].name);
        json_text(json, "source", list->known[i].source);
        json_text(json, "unmeasured", list->known[i].unmeasured);
        json_end_object(json);
    }
    json_end_array(json);
    json_begin_array(json, "native_events");
    for (size_t i = 0; i < arrlenu(list->native); i++) {
        json_begin_object(json, NULL);
        json_text(json, "name", list->native[i].name);
        json_text(json, "meaning", list->native[i].meaning);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

bool event_list_write(struct outputs *outputs, const struct invocation *invocation, struct error *error) {
    if (outputs->profile_path != NULL || outputs->html_path != NULL) {
        return fail(error, "--list measures nothing, so it has no profile or page to write");
    }
    struct invocation without_program = {.command = invocation->command, .arguments = (char *[]){NULL}};
    if (!outputs_limit_formats(outputs, error) || !outputs_prepare(outputs, &without_program, error)) {
        return false;
    }
    struct event_list list = {0};
    for (size_t i = 0; tally_event_name(i) != NULL; i++) {
        add_known(&list, tally_event_name(i));
    }
    struct error absence;
    if (!native_events_visit(add_native, &list, &absence)) {
        list.note = absence.message;
    }
    struct document document = {0};
    describe(&list, &document);
    bool ok =
        outputs_write_json(outputs, write_json, &list, error) && outputs_write_document(outputs, &document, error);
    document_free(&document);
    arrfree(list.known);
    arrfree(list.native);
    arena_free(&list.arena);
    return ok;
}
