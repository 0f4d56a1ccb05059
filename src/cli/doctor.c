#include "collect/doctor.h"
#include "cli/outputs.h"

struct diagnosis {
    const struct doctor_check *check;
    bool works;
    const char *finding, *fix; /* `fix` may be NULL */
};

static struct diagnosis diagnose(const struct doctor_check *check, struct arena *arena) {
    struct error finding = {0};
    struct diagnosis diagnosis = {.check = check, .works = check->test(&finding)};
    char *text = arena_text(arena, finding.message), *fix = diagnosis.works ? NULL : strstr(text, "; ");
    diagnosis.finding = text;
    if (fix != NULL) {
        *fix = '\0';
        diagnosis.fix = fix + 2;
    }
    return diagnosis;
}

/* `subject` is an stb_ds array of diagnoses. */
static void write_diagnoses(struct json *json, const void *subject) {
    const struct diagnosis *rows = subject;
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    json_begin_array(json, "checks");
    for (const struct diagnosis *row = rows; row < arrend(rows); row++) {
        json_begin_object(json, NULL);
        json_text(json, "name", row->check->name);
        json_text(json, "needed_for", row->check->needed_for);
        json_bool(json, "works", row->works);
        json_text(json, "finding", row->finding);
        json_text(json, "fix", row->fix);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void describe(const struct diagnosis *rows, struct document *document) {
    struct table *table = document_table(document);
    table_column(table, "works", COLUMN_TEXT);
    table_column(table, "what", COLUMN_TEXT);
    table_column(table, "needed for", COLUMN_TEXT | COLUMN_DIM | COLUMN_OPTIONAL);
    table_column(table, "finding", COLUMN_NAME);
    for (const struct diagnosis *row = rows; row < arrend(rows); row++) {
        table_text(table, row->works ? "yes" : "no");
        table_text(table, row->check->name);
        table_text(table, row->check->needed_for);
        table_text(table, row->works ? row->finding : "see below");
        if (!row->works) {
            document_add(document, BLOCK_LINE, "%s: %s.", row->check->name, row->finding);
        }
        if (row->fix != NULL) {
            document_add(document, BLOCK_LINE, "  Fix: %s.", row->fix);
        }
    }
}

static bool run_doctor(struct invocation *invocation, struct error *error) {
    struct outputs outputs = {0};
    const struct option_group groups[] = {{basic_output_options, &outputs}, {0}};
    if (!options_parse(invocation, groups, 0, error) ||
        (invocation->count > 0 && !options_fail_usage(invocation, error)) ||
        !outputs_prepare(&outputs, invocation, error)) {
        return false;
    }
    struct document document = {0};
    struct diagnosis *rows = NULL;
    for (const struct doctor_check *check = doctor_checks; check->name != NULL; check++) {
        arrput(rows, diagnose(check, &document.arena));
    }
    describe(rows, &document);
    bool ok = outputs_write_json(&outputs, write_diagnoses, rows, error) &&
              outputs_write_document(&outputs, &document, error);
    arrfree(rows);
    document_free(&document);
    return ok;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "check what can be measured here, and how to unlock the rest",
    .help = "Examples:\n"
            "  tally doctor\n"
            "  tally doctor --json - | jq '.checks[] | select(.works | not)'\n"
            "\n"
            "It changes nothing, and exits with 0 whatever it finds.\n",
    .run = run_doctor,
};
