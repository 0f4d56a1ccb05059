#include "cli/outputs.h"

#include "base/interrupt.h"
#include "cli/page_output.h"
#include "collect/launch.h"
#include "profile/store.h"
#include "report/page/html.h"

#include <string.h>
#include <unistd.h>

#define FIELD(name) offsetof(struct outputs, name)
#define TABLE_FORMATS "text, markdown, csv or json"

static bool parse_view(void *field, const char *text, struct error *error) {
    return (*(const struct report_view **)field = report_find_view(text, error)) != NULL;
}

static bool parse_format(void *field, const char *text, struct error *error) {
    return (*(const struct report_format **)field = report_find_format(text, error)) != NULL;
}

static bool is_export(const struct report_format *format) {
    return format->write_document == NULL && format->write_profile != report_write_json;
}

bool option_table_format(void *field, const char *text, struct error *error) {
    return (parse_format(field, text, error) && !is_export(*(const struct report_format **)field)) ||
           fail(error, "'%s' is not one of " TABLE_FORMATS, text);
}

bool option_top(void *field, const char *text, struct error *error) {
    *(uint64_t *)field = UINT64_MAX;
    return strcmp(text, "all") == 0 || option_positive(field, text, error);
}

static bool parse_group(void *field, const char *text, struct error *error) {
    return selection_check_group(text, error) && option_texts(field, text, error);
}

const struct option_row basic_output_options[] = {
    {"json", 0, "FILE", "also write JSON; - is standard output", option_text, FIELD(json_path)},
    {"quiet", 'q', NULL, "leave out the text report", option_flag, FIELD(quiet)},
    {0},
};

const struct option_row save_options[] = {
    {"output", 'o', "FILE", "save the profile", option_text, FIELD(profile_path)},
    {0},
};

const struct option_row format_options[] = {
    {"format", 0, "FORMAT", TABLE_FORMATS, option_table_format, FIELD(report.format)},
    {0},
};

#define HTML_OPTION \
    { "html", 0, "FILE", "also write a self-contained, interactive page", option_text, FIELD(html_path) }

const struct option_row page_options[] = {HTML_OPTION, {0}};

const struct option_row view_options[] = {
    {"by", 0, "VIEW",
     "function, image, line, own-line, thread, process, region,\nmnemonic, group, opcode, call, "
     "context,\nscript-function or script-line",
     parse_view, FIELD(report.view)},
    {"inlined", 0, NULL, "treat inlined functions as functions", option_flag, FIELD(selection.inlined)},
    {"own", 0, "GLOB", "this folder or file is your own source; can be repeated", option_texts,
     FIELD(selection.own_source.own)},
    {"not-own", 0, "GLOB", "this one is not", option_texts, FIELD(selection.own_source.not_own)},
    {"format", 0, "FORMAT", TABLE_FORMATS "; for one profile also\ncallgrind, pprof or folded", parse_format,
     FIELD(report.format)},
    {"top", 0, "N", "show N rows of each table, or all", option_top, FIELD(report.top)},
    {"sort", 0, "KEY", "an event or inclusive; for one profile also name or call_count", option_text,
     FIELD(report.sort)},
    {"columns", 0, "EVENT,...", "the events to show, or all", option_list, FIELD(report.events)},
    {"only-image", 0, "GLOB", "keep only these images; each filter can be repeated", option_texts,
     FIELD(selection.only_images)},
    {"exclude-image", 0, "GLOB", "leave out these images", option_texts, FIELD(selection.exclude_images)},
    {"only-function", 0, "GLOB", "keep only these functions' own cost", option_texts, FIELD(selection.only_functions)},
    {"exclude-function", 0, "GLOB", "leave out these functions' own cost", option_texts,
     FIELD(selection.exclude_functions)},
    {"group", 0, "NAME=GLOB,...", "sum functions or images into a named group", parse_group, FIELD(selection.groups)},
    HTML_OPTION,
    {"source-dir", 0, "FOLDER", "look for that page's source files here too; can be repeated", option_texts,
     FIELD(sources.folders)},
    {0},
};

static bool is_stdout(const char *path) {
    return path != NULL && strcmp(path, "-") == 0;
}

struct destination {
    const char *path;
    const struct output_kind *kind;
};

/* Returns an stb_ds array. */
static struct destination *list_destinations(const struct outputs *outputs) {
    const struct output_kind *saved = outputs->profile_kind != NULL ? outputs->profile_kind : &profile_output;
    const struct destination singles[] = {
        {outputs->profile_path, saved}, {outputs->json_path, &json_output}, {outputs->html_path, &html_output}};
    struct destination *list = NULL;
    for (size_t i = 0; i < COUNT_OF(singles); i++) {
        if (singles[i].path != NULL) {
            arrput(list, singles[i]);
        }
    }
    for (size_t i = 0; i < arrlenu(outputs->profile_paths); i++) {
        arrput(list, ((struct destination){outputs->profile_paths[i], &profile_output}));
    }
    return list;
}

static bool check_destination(const struct destination *list, size_t index, struct error *error) {
    const char *path = list[index].path;
    for (size_t earlier = 0; earlier < index; earlier++) {
        if (output_collides(list[earlier].path, path)) {
            return fail(error, "two outputs would both be written to %s", is_stdout(path) ? "standard output" : path);
        }
    }
    return output_check(path, list[index].kind, error);
}

bool outputs_spare(const struct outputs *outputs, const char *input, struct error *error) {
    struct destination *list = list_destinations(outputs);
    const char *found = NULL;
    for (size_t i = 0; i < arrlenu(list); i++) {
        found = output_collides(list[i].path, input) && access(input, F_OK) == 0 ? list[i].path : found;
    }
    arrfree(list);
    return found == NULL || fail(error, "%s is both an input and an output; give the output another name", found);
}

/* An earlier output can be an input too. The operand may be a file, an option with a file, or a line for a shell. */
static bool spare_operand(const struct outputs *outputs, const char *operand, struct error *error) {
    char *words = xstrdup(operand), *rest = words;
    bool ok = true;
    for (const char *word = operand; ok && word != NULL; word = strsep(&rest, " \t\n'\"=<>|;&(),@")) {
        ok = outputs_spare(outputs, word, error);
    }
    free(words);
    return ok;
}

bool outputs_prepare(struct outputs *outputs, const struct invocation *invocation, struct error *error) {
    bool has_program = invocation->command->runs_program && invocation->arguments[0] != NULL;
    struct destination *list = list_destinations(outputs);
    bool ok = !has_program || outputs_spare(outputs, "/dev/stdin", error);
    for (int i = 0; ok && list != NULL && i < invocation->count; i++) {
        ok = spare_operand(outputs, invocation->arguments[i], error);
    }
    outputs->stream = has_program ? stderr : stdout;
    for (size_t i = 0; ok && i < arrlenu(list); i++) {
        outputs->quiet |= is_stdout(list[i].path) && outputs->stream == stdout;
        ok = check_destination(list, i, error);
    }
    arrfree(list);
    return ok;
}

bool outputs_open(const struct outputs *outputs, struct output *output, const char *path,
                  const struct output_kind *kind, struct error *error) {
    bool opened = output_open(output, path, kind, error);
    output->keep_earlier = outputs->keep_earlier;
    return opened;
}

bool outputs_need_instructions(const struct outputs *outputs) {
    return outputs->profile_path != NULL || outputs->profile_paths != NULL || outputs->html_path != NULL ||
           outputs->selection.inlined || report_needs_instructions(&outputs->report);
}

void outputs_free(struct outputs *outputs) {
    selection_free(&outputs->selection);
    arrfree(outputs->profile_paths);
    arrfree(outputs->report.events);
    sources_free(&outputs->sources);
}

/* stderr has no buffer, so a report for it goes through a second stream that has. */
static FILE *begin_report(const struct outputs *outputs) {
    FILE *buffered = outputs->stream == stderr ? fdopen(dup(STDERR_FILENO), "w") : NULL;
    return buffered != NULL ? buffered : outputs->stream;
}

/* If stderr cannot be written, there is nowhere to say so. */
static bool end_report(const struct outputs *outputs, FILE *out, struct error *error) {
    bool written = fflush(out) == 0 && !ferror(out);
    if (out != outputs->stream) {
        fclose(out);
    }
    return written || outputs->stream == stderr || fail(error, "cannot write the report: %m");
}

static bool write_report(const struct outputs *outputs, const struct profile *profile,
                         const struct report_options *options, struct error *error) {
    FILE *out = begin_report(outputs);
    bool built = report_write(profile, options, out, error);
    return end_report(outputs, out, error) && built;
}

static bool write_profile_file(struct outputs *outputs, const struct profile *profile, struct error *error) {
    struct output output;
    return outputs->profile_path == NULL ||
           (outputs_open(outputs, &output, outputs->profile_path, &profile_output, error) &&
            output_finish(&output, profile_write(profile, output.stream, error), error));
}

/* --top shortens the report, but this file holds every row. */
static bool write_json_file(struct outputs *outputs, const struct profile *profile, struct error *error) {
    struct report_options options = outputs->report;
    struct output output;
    options.top = 0;
    return outputs_open(outputs, &output, outputs->json_path, &json_output, error) &&
           output_finish(&output, report_write_json(profile, &options, output.stream, error), error);
}

/* Tables for programs and exports have no place for warnings. */
static void print_warnings(const struct outputs *outputs, const struct profile *profile) {
    if (outputs->quiet || outputs->stream == stderr || !report_is_data(&outputs->report) ||
        outputs->report.format->write_profile == report_write_json) {
        return;
    }
    for (size_t i = 0; i < arrlenu(profile->remarks[REMARK_WARNING]); i++) {
        print_message(profile->remarks[REMARK_WARNING][i]);
    }
    if (!profile->complete) {
        print_message("the profile is incomplete");
    }
}

/* Gathers several failures into one message. */
static void attempt(bool ok, const struct error *cause, bool *all_ok, struct error *error) {
    if (ok) {
        return;
    }
    struct error earlier = *error;
    if (*all_ok) {
        *error = *cause;
    } else if (strstr(earlier.message, cause->message) == NULL) {
        fail(error, "%s; %s", earlier.message, cause->message);
    }
    *all_ok = false;
}

/* Files come before streams, whose reader may stall or go away. Signals need not wait for those, unless there is a
 * failure still to be told. */
static void write_views(struct outputs *outputs, const struct profile *profile, bool *ok, struct error *error) {
    const struct {
        const char *path;
        bool (*write)(struct outputs *outputs, const struct profile *profile, struct error *error);
    } views[] = {{outputs->json_path, write_json_file}, {outputs->html_path, page_output_profile}};
    for (int is_direct = 0; is_direct <= 1; is_direct++) {
        for (size_t i = 0; i < COUNT_OF(views); i++) {
            struct error cause;
            if (views[i].path != NULL && output_is_direct(views[i].path) == is_direct) {
                attempt(views[i].write(outputs, profile, &cause), &cause, ok, error);
            }
        }
        if (*ok) {
            interrupt_allow();
        }
    }
}

/* These are the statuses of a loader that lacks a library, and of a shell or `env` that lacks the program. */
static bool failed_to_start(const struct profile *profile) {
    return profile->exit_code == STATUS_CANNOT_RUN || profile->exit_code == STATUS_NOT_FOUND;
}

bool outputs_finish(struct outputs *outputs, struct invocation *invocation, struct profile *profile,
                    struct error *error) {
    if (profile == NULL) {
        return false;
    }
    if (invocation->command->runs_program && failed_to_start(profile)) {
        outputs->keep_earlier = "the status says that a program could not be started";
    }
    /* The run may have been long, so one output that fails does not cost the others. */
    bool ok = write_profile_file(outputs, profile, error);
    struct error cause;
    bool selected = profile_select(profile, &outputs->selection, &cause);
    attempt(selected, &cause, &ok, error);
    if (selected) {
        write_views(outputs, profile, &ok, error);
    }
    bool reported = outputs->quiet || (selected && write_report(outputs, profile, &outputs->report, &cause));
    attempt(reported, &cause, &ok, error);
    if (reported) {
        print_warnings(outputs, profile);
    }
    if (invocation->command->runs_program) {
        if (!reported) { /* nor does a mistyped event or filter cost the plain report */
            write_report(outputs, profile, &(struct report_options){0}, &cause);
        }
        invocation->status = profile_exit_status(profile);
        error->status = outputs->keep_earlier != NULL ? invocation->status : error->status;
    }
    profile_free(profile);
    return ok;
}

bool outputs_write_json(const struct outputs *outputs, void (*write)(struct json *json, const void *subject),
                        const void *subject, struct error *error) {
    struct output output;
    if (outputs->json_path == NULL) {
        return true;
    }
    if (!outputs_open(outputs, &output, outputs->json_path, &json_output, error)) {
        return false;
    }
    write(&(struct json){.out = output.stream}, subject);
    return output_commit(&output, error);
}

bool outputs_limit_formats(struct outputs *outputs, struct error *error) {
    const struct report_format *format = outputs->report.format;
    if (format == NULL || format->write_document != NULL) {
        return true;
    }
    if (is_export(format)) {
        return fail(error, "--format %s is for one whole profile; use " TABLE_FORMATS, format->name);
    }
    if (outputs->json_path != NULL && !is_stdout(outputs->json_path)) {
        return fail(error, "give either --format json or --json FILE, not both");
    }
    outputs->report.format = NULL;
    outputs->json_path = "-";
    outputs->quiet = true;
    return true;
}

bool outputs_write_document(const struct outputs *outputs, const struct document *document, struct error *error) {
    const struct report_format *format = outputs->report.format;
    interrupt_allow();
    if (outputs->quiet) {
        return true;
    }
    FILE *out = begin_report(outputs);
    (format != NULL ? format->write_document : document_write_text)(document, out);
    return end_report(outputs, out, error);
}
