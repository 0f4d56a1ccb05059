#include "report/annotate.h"
#include "cli/suite_outputs.h"
#include "report/views.h"

enum { USUAL_FUNCTIONS = 5 };

struct annotate {
    struct outputs outputs;
    const char *benchmark;
    struct profile *profile;
    struct figures figures;
    struct annotation *annotations; /* stb_ds array */
    size_t omitted;
};

#define FIELD(name) offsetof(struct annotate, name)

static const struct option_row annotate_options[] = {
    {"source-dir", 0, "FOLDER", "look for source files here too; can be repeated", option_texts,
     FIELD(outputs.sources.folders)},
    {"only-image", 0, "GLOB", "look for the function in these images alone", option_texts,
     FIELD(outputs.selection.only_images)},
    {"inlined", 0, NULL, "treat inlined functions as functions", option_flag, FIELD(outputs.selection.inlined)},
    {"columns", 0, "EVENT,...", "the events to show, or all", option_list, FIELD(outputs.report.events)},
    {"top", 0, "N", "show the N costliest functions that match, or all", option_top, FIELD(outputs.report.top)},
    {0},
};

static bool load(struct annotate *annotate, const char *path, struct error *error) {
    sources_set_profile(&annotate->outputs.sources, path);
    annotate->profile = saved_profile_load(path, annotate->benchmark, true, error);
    return annotate->profile != NULL &&
           (profile_has_instructions(annotate->profile) ||
            fail(error, "%s, from `tally %s`, has no costs by instruction", path, annotate->profile->collector)) &&
           profile_select(annotate->profile, &annotate->outputs.selection, error) &&
           figures_choose(&annotate->figures, annotate->profile, &annotate->outputs.report, error);
}

/* With no pattern, the costliest function. Those of scripts come before those of machine code. */
static bool build(struct annotate *annotate, const char *pattern, struct error *error) {
    const struct profile *profile = annotate->profile->script;
    const char *wanted = pattern != NULL ? pattern : "*";
    uint32_t *found = profile != NULL ? annotate_find(profile, wanted, annotate->figures.lead, error) : NULL;
    if (found == NULL) {
        profile = annotate->profile;
        found = annotate_find(profile, wanted, annotate->figures.lead, error);
    }
    size_t limit = annotate->outputs.report.top != 0 ? annotate->outputs.report.top
                   : pattern != NULL                 ? USUAL_FUNCTIONS
                                                     : 1;
    bool ok = found != NULL;
    for (size_t i = 0; ok && i < arrlenu(found) && i < limit; i++) {
        ok = annotation_build(arraddnptr(annotate->annotations, 1), profile, found[i], &annotate->outputs.sources,
                              error);
    }
    for (size_t i = 0; i < arrlenu(annotate->outputs.sources.problems); i++) {
        profile_remark(annotate->profile, REMARK_NOTE, "%s", annotate->outputs.sources.problems[i]);
    }
    annotate->omitted = pattern != NULL ? arrlenu(found) - arrlenu(annotate->annotations) : 0;
    arrfree(found);
    return ok;
}

static void write_json(struct json *json, const void *subject) {
    const struct annotate *annotate = subject;
    json_begin_object(json, NULL);
    json_count(json, "format", JSON_FORMAT);
    report_json_run(json, annotate->profile);
    json_begin_array(json, "functions");
    for (size_t i = 0; i < arrlenu(annotate->annotations); i++) {
        annotation_write_json(&annotate->annotations[i], json);
    }
    json_end_array(json);
    json_end_object(json);
}

static bool write_report(const struct annotate *annotate, struct error *error) {
    struct document document = {0};
    for (size_t i = 0; i < arrlenu(annotate->annotations); i++) {
        annotation_add_to_document(&annotate->annotations[i], &annotate->figures,
                                   report_is_data(&annotate->outputs.report), &document);
    }
    if (annotate->omitted > 0) {
        document_add(&document, BLOCK_NOTE, "%zu more functions match; --top shows them.", annotate->omitted);
    }
    report_add_remarks(annotate->profile, &document);
    bool ok = outputs_write_document(&annotate->outputs, &document, error);
    document_free(&document);
    return ok;
}

static bool run_annotate(struct invocation *invocation, struct error *error) {
    struct annotate annotate = {0};
    struct outputs *outputs = &annotate.outputs;
    const struct option_group groups[] = {{annotate_options, &annotate},
                                          {benchmark_options, &annotate.benchmark},
                                          {format_options, outputs},
                                          {basic_output_options, outputs},
                                          {0}};
    bool ok = options_parse(invocation, groups, 1, error) &&
              (invocation->count <= 2 || options_fail_usage(invocation, error)) &&
              outputs_limit_formats(outputs, error) && outputs_prepare(outputs, invocation, error) &&
              load(&annotate, invocation->arguments[0], error) && build(&annotate, invocation->arguments[1], error) &&
              outputs_write_json(outputs, write_json, &annotate, error) && write_report(&annotate, error);
    for (size_t i = 0; i < arrlenu(annotate.annotations); i++) {
        annotation_free(&annotate.annotations[i]);
    }
    arrfree(annotate.annotations);
    profile_free(annotate.profile);
    outputs_free(outputs);
    return ok;
}

const struct command annotate_command = {
    .name = "annotate",
    .summary = "show a function's source and assembly with counts",
    .operands = "PROFILE [FUNCTION]",
    .help = "Examples:\n"
            "  tally annotate app.tally                  the costliest function\n"
            "  tally annotate app.tally parse_line\n"
            "  tally annotate app.tally 'Parser::*' --source-dir ~/src/app\n"
            "\n"
            "FUNCTION is a name or a glob. The profile holds the machine code, so the binaries are not needed.\n",
    .run = run_annotate,
};
