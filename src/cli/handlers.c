#include "report/handlers/handlers.h"
#include "cli/outputs.h"
#include "cli/runtime_options.h"
#include "report/page/html.h"
#include "vm/launchers.h"

#include <strings.h>

struct request {
    struct handlers_options options;
    struct outputs outputs;
    bool wants_page; /* in place of the text */
};

#define FIELD(name) offsetof(struct request, name)

static bool parse_format(void *field, const char *text, struct error *error) {
    struct request *request = field;
    request->wants_page = strcasecmp(text, "html") == 0;
    request->outputs.report.format = NULL;
    return request->wants_page || option_table_format(&request->outputs.report.format, text, error) ||
           fail(error, "'%s' is not one of text, markdown, csv, json or html", text);
}

static const struct option_row handlers_options[] = {
    {"opcode", 0, "GLOB,...", "show only these opcodes", option_list, FIELD(options.opcodes)},
    {"summary", 0, NULL, "show the figures without the code", option_flag, FIELD(options.summary_only)},
    {"changed", 0, NULL, "of two binaries, show only the handlers that differ", option_flag,
     FIELD(options.changed_only)},
    {"shared", 0, NULL, "list and count the slow paths that many handlers share", option_flag,
     FIELD(options.keeps_shared)},
    {"source-dir", 0, "FOLDER", "look for source files here too; can be repeated", option_texts,
     FIELD(outputs.sources.folders)},
    {"format", 0, "FORMAT", "text, markdown, csv, json or html", parse_format, 0},
    {"html", 0, "FILE", "also write a self-contained page", option_text, FIELD(outputs.html_path)},
    {0},
};

static bool prepare_outputs(struct request *request, const struct invocation *invocation, struct error *error) {
    struct outputs *outputs = &request->outputs;
    if (request->wants_page && outputs->html_path != NULL) {
        return fail(error, "give either --format html or --html FILE, not both");
    }
    outputs->html_path = request->wants_page ? "-" : outputs->html_path;
    return outputs_limit_formats(outputs, error) && outputs_prepare(outputs, invocation, error);
}

static bool write_html(struct handlers_report *report, const char *path, struct error *error) {
    struct output output;
    if (!output_open(&output, path, &html_output, error)) {
        return false;
    }
    handlers_write_html(report, output.stream);
    return output_commit(&output, error);
}

static bool write_outputs(struct handlers_report *report, const struct outputs *outputs, struct error *error) {
    struct document document = {0};
    if (!outputs->quiet) {
        report_is_data(&outputs->report) ? handlers_add_summary(report, &document)
                                         : handlers_build_document(report, &document);
    }
    bool ok = outputs_write_json(outputs, handlers_write_json, report, error) &&
              (outputs->html_path == NULL || write_html(report, outputs->html_path, error)) &&
              outputs_write_document(outputs, &document, error);
    document_free(&document);
    return ok;
}

static bool list_handlers(const struct invocation *invocation, const struct runtime *flags,
                          const struct request *request, struct error *error) {
    const char **folders = request->outputs.sources.folders;
    struct handlers_report report = {.side_count = invocation->count, .options = request->options};
    struct image *images[MOST_SIDES] = {0};
    bool ok = true;
    for (int i = 0; i < report.side_count && ok; i++) {
        /* Given the old source and the new, each binary tries its own first. */
        for (size_t j = 0, count = arrlenu(folders); j < count; j++) {
            arrput(report.sides[i].sources.folders, folders[i == 0 ? j : count - 1 - j]);
        }
        char *path = launcher_resolve(invocation->arguments[i]);
        ok = launcher_check(path, error) && (report.sides[i].vm = vm_open(path, flags, &images[i], error)) != NULL;
        free(path);
    }
    ok = ok && handlers_prepare(&report, error) && write_outputs(&report, &request->outputs, error);
    handlers_free(&report);
    for (int i = 0; i < report.side_count; i++) {
        vm_free(report.sides[i].vm);
        image_close(images[i]);
    }
    return ok;
}

static bool run_handlers(struct invocation *invocation, struct error *error) {
    struct request request = {0};
    struct runtime flags = {0};
    const struct option_group groups[] = {
        {runtime_options, &flags}, {handlers_options, &request}, {basic_output_options, &request.outputs}, {0}};
    bool ok = options_parse(invocation, groups, 1, error) &&
              (invocation->count <= MOST_SIDES || fail(error, "give one binary, or two to compare")) &&
              (invocation->count > 1 || !request.options.changed_only || fail(error, "--changed needs two binaries")) &&
              prepare_outputs(&request, invocation, error) && list_handlers(invocation, &flags, &request, error);
    arrfree(request.options.opcodes);
    outputs_free(&request.outputs);
    return ok;
}

const struct command handlers_command = {
    .name = "handlers",
    .summary = "list the source and assembly of each VM instruction, or compare two builds",
    .operands = "BINARY [BINARY]",
    .help = "Examples:\n"
            "  tally handlers --summary erl                  static instructions, loads and stores\n"
            "  tally handlers --opcode 'LOAD_FAST*' python   source and assembly\n"
            "  tally handlers --changed old/lua new/lua      side by side\n"
            "  tally handlers --prefix op_ --html vm.html vm your own interpreter, as a page\n"
            "\n"
            "BEAM, CPython, Lua, Ruby, Perl, PHP, Tcl and SQLite need no description. Nothing is run, so the\n"
            "binaries may be for x86-64, AArch64 or PowerPC.\n",
    .run = run_handlers,
};
