/* The outputs that every command with a profile offers, and their options.
 *
 *     struct outputs outputs = {0};
 *     const struct option_group groups[] = {{my_options, &mine}, OUTPUT_OPTIONS(&outputs), {0}};
 *     if (!options_parse(invocation, groups, 1, error) || !outputs_prepare(&outputs, invocation, error)) ...
 *     profile = collect(..., outputs_need_instructions(&outputs), error);
 *     ok = outputs_finish(&outputs, invocation, profile, error);
 *     outputs_free(&outputs);
 */
#pragma once

#include "base/output.h"
#include "cli/command.h"
#include "profile/profile.h"
#include "profile/select.h"
#include "report/report.h"
#include "report/source.h"

#include <stdio.h>

struct outputs {
    bool quiet;
    const char *json_path;
    const char *profile_path;
    const struct output_kind *profile_kind; /* if that is not one profile */
    const char **profile_paths;             /* stb_ds array, for a command that saves several itself */
    const char *html_path;
    struct sources sources; /* for that page */
    struct selection selection;
    struct report_options report;
    const char *keep_earlier; /* why no earlier output may be replaced, or NULL */
    FILE *stream;             /* for the report; set by outputs_prepare() */
};

/* -q and --json alone, for commands that have no profile. */
extern const struct option_row basic_output_options[];
extern const struct option_row save_options[];
/* --format alone and --html alone, for commands that do without view_options. */
extern const struct option_row format_options[];
extern const struct option_row page_options[];
extern const struct option_row view_options[];

option_parser option_table_format; /* const struct report_format *, but no export */
option_parser option_top;          /* uint64_t; also takes "all" */

#define OUTPUT_OPTIONS(outputs)                         \
    {view_options, outputs}, {save_options, outputs}, { \
        basic_output_options, outputs                   \
    }

/* Call before any long run: checks that the paths differ, can be written, and are neither an operand nor the program's
 * standard input. Leaves no file. The report will go to stderr if there is a program to own stdout. */
bool outputs_prepare(struct outputs *outputs, const struct invocation *invocation, struct error *error);
/* Fails if an output would replace this input, which an option named. */
bool outputs_spare(const struct outputs *outputs, const char *input, struct error *error);
/* output_open(), for one of these outputs. */
bool outputs_open(const struct outputs *outputs, struct output *output, const char *path,
                  const struct output_kind *kind, struct error *error);
/* Whether any output wants costs by instruction. */
bool outputs_need_instructions(const struct outputs *outputs);
/* Saves the whole profile, then filters it and writes the JSON and the report. Frees the profile, and sets the exit
 * status to the program's if the command ran one. A NULL profile is a failure whose error is set already. */
bool outputs_finish(struct outputs *outputs, struct invocation *invocation, struct profile *profile,
                    struct error *error);
void outputs_free(struct outputs *outputs);

/* For a command that writes its own document and JSON, before outputs_prepare(): refuses the exports, and turns
 * `--format json` into `--json -`. */
bool outputs_limit_formats(struct outputs *outputs, struct error *error);
/* For a command with JSON of its own: calls `write` if --json was given. */
bool outputs_write_json(const struct outputs *outputs, void (*write)(struct json *json, const void *subject),
                        const void *subject, struct error *error);
/* For a command with a document of its own: writes it in the chosen format, unless -q was given. Call it
 * once all files are saved: from then on, a signal ends tally at once. */
bool outputs_write_document(const struct outputs *outputs, const struct document *document, struct error *error);
