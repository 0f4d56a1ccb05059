#include "report/report.h"

#include "base/text.h"
#include "profile/script.h"
#include "report/export.h"
#include "report/opcodes.h"
#include "report/stat.h"
#include "report/views.h"

#include <string.h>

/* The report on a collector's profile when no view is asked for. Any other collector gets report_summary. */
static const struct {
    const char *collector;
    report_builder *build;
} summaries[] = {
    {"count", report_summary},
    {"opcodes", report_opcodes},
    {"ir", report_ir},
    {"stat", report_stat},
};

static const struct report_view views[] = {
    {"function", report_listing, &function_listing}, //
    {"image", report_listing, &image_listing},
    {"line", report_listing, &line_listing},
    {"thread", report_listing, &thread_listing},
    {"process", report_listing, &process_listing},
    {"region", report_listing, &region_listing},
    {"mnemonic", report_listing, &mnemonic_listing},
    {"group", report_listing, &group_listing},
    {"opcode", report_listing, &opcode_listing},
    {"call", report_listing, &call_listing},
    {"context", report_contexts, &context_listing},
    {"own-line", report_listing, &own_line_listing},
    {"script-function", report_listing, &script_function_listing},
    {"script-line", report_listing, &script_line_listing},
};

static const struct report_format formats[] = {
    {"text", .write_document = document_write_text},
    {"markdown", .write_document = document_write_markdown, .leads_with_verdict = true},
    {"csv", .write_document = document_write_csv, .is_data = true},
    {"json", .write_profile = report_write_json, .is_data = true},
    {"callgrind", .write_profile = export_callgrind, .is_data = true, .needs_instructions = true},
    {"pprof", .write_profile = export_pprof, .is_data = true, .needs_instructions = true},
    {"folded", .write_profile = export_folded, .is_data = true},
};

/* Looks in a table whose rows start with their name. */
static const void *find_row(const void *rows, size_t count, size_t size, const char *name, struct error *error) {
    char *names = NULL;
    const void *found = NULL;
    for (size_t i = 0; i < count && found == NULL; i++) {
        const char *const *row = (const void *)((const char *)rows + i * size);
        found = strcasecmp(*row, name) == 0 ? row : NULL;
        text_append_item(&names, *row);
    }
    if (found == NULL) {
        fail(error, "'%s' is not one of %s", name, names);
    }
    free(names);
    return found;
}

const struct report_view *report_find_view(const char *name, struct error *error) {
    return find_row(views, COUNT_OF(views), sizeof *views, name, error);
}

const struct report_format *report_find_format(const char *name, struct error *error) {
    return find_row(formats, COUNT_OF(formats), sizeof *formats, name, error);
}

bool report_is_data(const struct report_options *options) {
    return options->format != NULL && options->format->is_data;
}

bool report_leads_with_verdict(const struct report_options *options) {
    return options->format != NULL && options->format->leads_with_verdict;
}

bool report_needs_instructions(const struct report_options *options) {
    const struct listing_kind *listing = options->view != NULL ? options->view->listing : NULL;
    return (listing != NULL && listing->fill_from_instructions != NULL && !listing->is_of_scripts) ||
           (options->format != NULL && options->format->needs_instructions);
}

size_t report_limit(const struct report_options *options, size_t usual) {
    return options->top != 0 ? options->top : report_is_data(options) ? SIZE_MAX : usual;
}

bool report_build(const struct profile *profile, const struct report_options *options, struct document *document,
                  struct error *error) {
    struct report_options chosen = *options;
    if (chosen.view == NULL && report_is_data(options) && profile->functions != NULL) {
        const char *name = profile->opcodes != NULL ? "opcode" : profile->groups != NULL ? "group" : "function";
        chosen.view = report_find_view(name, error);
    }
    report_builder *build = report_summary;
    for (size_t i = 0; i < COUNT_OF(summaries); i++) {
        build = strcmp(summaries[i].collector, profile->collector) == 0 ? summaries[i].build : build;
    }
    return (chosen.view != NULL ? chosen.view->build : build)(profile, &chosen, document, error);
}

bool report_write(const struct profile *profile, const struct report_options *options, FILE *out, struct error *error) {
    const struct report_format *format = options->format != NULL ? options->format : &formats[0];
    if (format->write_profile != NULL && format->write_profile != report_write_json && profile->functions == NULL) {
        return fail(error, "a profile from `tally %s` has no functions to export", profile->collector);
    }
    if (format->write_profile != NULL) {
        bool is_export = format->write_profile != report_write_json;
        return format->write_profile(is_export ? profile_with_stacks(profile) : profile, options, out, error);
    }
    struct document document = {0};
    bool ok = report_build(profile, options, &document, error);
    if (ok) {
        format->write_document(&document, out);
    }
    document_free(&document);
    return ok;
}
