#include "report/handlers/handlers.h"
#include "base/output.h"
#include "cli/outputs.h"
#include "cli/runtime_options.h"

#include <string.h>

struct request {
    struct handlers_options options;
    const char **source_folders;
    const char *format, *html_path;
};

#define FIELD(name) offsetof(struct request, name)

static const struct option_row handlers_options[] = {
    {"opcode", 0, "GLOB,...", "show only these opcodes", option_list, FIELD(options.opcodes)},
    {"summary", 0, NULL, "show the figures without the code", option_flag, FIELD(options.summary_only)},
    {"changed", 0, NULL, "of two binaries, show only the handlers that differ", option_flag,
     FIELD(options.changed_only)},
    {"shared", 0, NULL, "list and count the slow paths that many handlers share", option_flag,
     FIELD(options.keeps_shared)},
    {"source-dir", 0, "FOLDER", "look for source files here; can be repeated", option_texts, FIELD(source_folders)},
    {"format", 0, "FORMAT", "text, markdown, json or html", option_text, FIELD(format)},
    {"html", 0, "FILE", "also write a self-contained page", option_text, FIELD(html_path)},
    {0},
};

static bool choose_outputs(struct request *request, struct outputs *outputs, struct error *error) {
    const char *format = request->format ? request->format : "text";
    const char **path = strcmp(format, "html") == 0   ? &request->html_path
                        : strcmp(format, "json") == 0 ? &outputs->json_path
                                                      : NULL;
    if (path != NULL && *path != NULL) {
        return fail(error, "give --format %s or --%s, not both", format, format);
    }
    if (path != NULL) {
        *path = "-";
    } else if (strcmp(format, "text") == 0 || strcmp(format, "markdown") == 0) {
        outputs->report.format = report_find_format(format, error);
    } else {
        return fail(error, "--format: '%s' is not one of text, markdown, json, html", format);
    }
    if (request->html_path == NULL) {
        return true;
    }
    if (outputs->json_path != NULL && strcmp(outputs->json_path, request->html_path) == 0) {
        return fail(error, "two outputs would both be written to %s", request->html_path);
    }
    outputs->quiet |= strcmp(request->html_path, "-") == 0;
    return output_check(request->html_path, error);
}

static bool write_html(struct handlers_report *report, const char *path, struct error *error) {
    struct output output;
    if (!output_open(&output, path, error)) {
        return false;
    }
    handlers_write_html(report, output.stream);
    return output_commit(&output, error);
}

static bool write_outputs(struct handlers_report *report, const struct request *request, const struct outputs *outputs,
                          struct error *error) {
    struct document document = {0};
    if (!outputs->quiet) {
        handlers_build_document(report, &document);
    }
    bool ok = outputs_write_json(outputs, handlers_write_json, report, error) &&
              (request->html_path == NULL || write_html(report, request->html_path, error)) &&
              outputs_write_document(outputs, &document, error);
    document_free(&document);
    return ok;
}

static bool list_handlers(const struct invocation *invocation, const struct runtime *flags,
                          const struct request *request, const struct outputs *outputs, struct error *error) {
    struct handlers_report report = {.side_count = invocation->count, .options = request->options};
    struct image *images[MOST_SIDES] = {0};
    bool ok = true;
    for (int i = 0; i < report.side_count && ok; i++) {
        /* Given the old source and the new, each binary tries its own first. */
        for (size_t j = 0, count = arrlenu(request->source_folders); j < count; j++) {
            arrput(report.sides[i].sources.folders, request->source_folders[i == 0 ? j : count - 1 - j]);
        }
        ok = (report.sides[i].vm = vm_open(invocation->arguments[i], flags, &images[i], error)) != NULL;
    }
    ok = ok && handlers_prepare(&report, error) && write_outputs(&report, request, outputs, error);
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
    struct outputs outputs = {0};
    const struct option_group groups[] = {
        {runtime_options, &flags}, {handlers_options, &request}, {basic_output_options, &outputs}, {0}};
    bool ok = options_parse(invocation, groups, 1, error) &&
              (invocation->count <= MOST_SIDES || fail(error, "give one binary, or two to compare")) &&
              (invocation->count > 1 || !request.options.changed_only || fail(error, "--changed needs two binaries")) &&
              choose_outputs(&request, &outputs, error) && outputs_prepare(&outputs, invocation, error) &&
              list_handlers(invocation, &flags, &request, &outputs, error);
    arrfree(request.options.opcodes);
    arrfree(request.source_folders);
    return ok;
}

const struct command handlers_command = {
    .name = "handlers",
    .summary = "list the source and assembly of each VM instruction, or compare two builds",
    .operands = "BINARY [BINARY]",
    .help = "Examples:\n"
            "  tally handlers --summary beam.smp             static instructions, loads and stores\n"
            "  tally handlers --opcode 'LOAD_FAST*' python   source and assembly\n"
            "  tally handlers --changed old/lua new/lua      side by side\n"
            "  tally handlers --prefix op_ --html vm.html vm your own interpreter, as a page\n"
            "\n"
            "BEAM, CPython, Lua and Ruby need no description. Nothing is run, so the binaries may be for x86-64,\n"
            "AArch64 or PowerPC.\n",
    .run = run_handlers,
};
