/* The Callgrind format, version 1: https://valgrind.org/docs/manual/cl-format.html */
#include "base/text.h"
#include "profile/calls.h"
#include "profile/instructions.h"
#include "profile/sites.h"
#include "report/export.h"
#include "report/figures.h"

#include <ctype.h>
#include <inttypes.h>

/* Where a function starts. Readers know a function by its name and this file. */
struct start {
    uint32_t file; /* or PROFILE_NONE */
    uint32_t line;
};

struct exporter {
    const struct profile *profile;
    FILE *out;
    struct figures figures;
    struct start *starts;
    bool *named_images, *named_files, *named_functions;
    struct instruction_list instructions;
};

/* A name is spelt the first time, and is only a number after that. */
static void write_name(const struct exporter *exporter, const char *key, bool *named, uint32_t id, const char *name) {
    fprintf(exporter->out, "%s=(%u)", key, id + 1);
    if (!named[id]) {
        char *text = text_printable(*name != '\0' ? name : "???");
        fprintf(exporter->out, " %s", text);
        free(text);
        named[id] = true;
    }
    fputc('\n', exporter->out);
}

static void write_file(const struct exporter *exporter, const char *key, uint32_t file) {
    const char *path = file != PROFILE_NONE ? exporter->profile->files[file].path : "";
    write_name(exporter, key, exporter->named_files, file != PROFILE_NONE ? file + 1 : 0, path);
}

static void write_function(const struct exporter *exporter, uint32_t index, bool is_callee) {
    const struct profile_function *function = &exporter->profile->functions[index];
    const struct profile_image *image = &exporter->profile->images[function->image];
    write_name(exporter, is_callee ? "cob" : "ob", exporter->named_images, function->image,
               image->path != NULL ? image->path : image->name);
    write_file(exporter, is_callee ? "cfi" : "fl", exporter->starts[index].file);
    write_name(exporter, is_callee ? "cfn" : "fn", exporter->named_functions, index, function->name);
}

/* Zeros at the end of the line go without saying. */
static void write_cost(const struct exporter *exporter, uint64_t address, uint32_t line, const uint64_t *cost) {
    size_t count = exporter->figures.count;
    while (count > 1 && cost[exporter->figures.columns[count - 1].event] == 0) {
        count--;
    }
    fprintf(exporter->out, "0x%" PRIx64 " %u", address, line);
    for (size_t i = 0; i < count; i++) {
        uint64_t amount = cost[exporter->figures.columns[i].event];
        amount != 0 ? fprintf(exporter->out, " %" PRIu64, amount) : fputs(" 0", exporter->out);
    }
    fputc('\n', exporter->out);
}

static void write_own_cost(struct exporter *exporter, uint32_t index) {
    const struct profile_function *function = &exporter->profile->functions[index];
    profile_read_instructions(exporter->profile, index, &exporter->instructions);
    uint32_t file = exporter->starts[index].file;
    for (size_t i = 0; i < arrlenu(exporter->instructions.rows); i++) {
        const struct profile_instruction *row = &exporter->instructions.rows[i];
        if (row->line != 0 && row->file != file) {
            file = row->file;
            write_file(exporter, file != exporter->starts[index].file ? "fi" : "fe", file);
        }
        write_cost(exporter, row->address, row->line, row->cost);
    }
    if (arrlen(exporter->instructions.rows) == 0) {
        write_cost(exporter, function->address, 0, function->cost);
    }
}

/* A call whose place is unknown stands at the start of its caller. Readers take a count of 0, which sampled stacks and
 * inlined calls have, for no call at all. They add up the calls to a function for its inclusive cost, so a
 * recursive call has no cost of its own. */
static void write_call(const struct exporter *exporter, const struct profile_call_site *site,
                       const struct site_total *total) {
    const struct profile_function *functions = exporter->profile->functions;
    bool is_placed = site->address != 0 || site->is_inlined;
    write_function(exporter, site->caller, false);
    if (site->position.line != 0 && site->position.file != exporter->starts[site->caller].file) {
        write_file(exporter, "fi", site->position.file);
    }
    write_function(exporter, site->callee, true);
    fprintf(exporter->out, "calls=%" PRIu64 " 0x%" PRIx64 " %u\n", total->calls != 0 ? total->calls : 1,
            functions[site->callee].address, exporter->starts[site->callee].line);
    write_cost(exporter, site->address != 0 ? site->address : functions[site->caller].address,
               is_placed ? site->position.line : exporter->starts[site->caller].line, total->inclusive);
}

/* Filters leave the calls to and from the functions that they select. */
static void write_calls(const struct exporter *exporter) {
    const struct profile *profile = exporter->profile;
    const struct call_total *functions = call_graph_of(profile)->functions;
    for (size_t i = 0; i < arrlenu(profile->call_sites); i++) {
        const struct profile_call_site *site = &profile->call_sites[i];
        if (site->caller != PROFILE_NONE && (!profile_cost_is_zero(profile, functions[site->caller].inclusive) ||
                                             !profile_cost_is_zero(profile, functions[site->callee].inclusive))) {
            fputc('\n', exporter->out);
            write_call(exporter, site, &site_totals_of(profile)[i]);
        }
    }
}

static void write_totals(const struct exporter *exporter, const char *key) {
    fprintf(exporter->out, "\n%s:", key);
    for (size_t i = 0; i < exporter->figures.count; i++) {
        fprintf(exporter->out, " %" PRIu64, exporter->profile->events[exporter->figures.columns[i].event].total);
    }
    fputs("\n", exporter->out);
}

static void write_header(const struct exporter *exporter) {
    const struct profile *profile = exporter->profile;
    char *line = text_shell_line(profile->command, arrlenu(profile->command));
    char *command = text_printable(line);
    fprintf(exporter->out,
            "# callgrind format\nversion: 1\ncreator: tally\ncmd: %s\n%spositions: instr line\nevents:", command,
            profile->complete ? "" : "desc: Warning: the profile is incomplete\n");
    for (size_t i = 0; i < exporter->figures.count; i++) {
        fputc(' ', exporter->out);
        for (const char *next = profile->events[exporter->figures.columns[i].event].name; *next != '\0'; next++) {
            fputc(isalnum((uint8_t)*next) ? *next : '_', exporter->out);
        }
    }
    write_totals(exporter, "summary");
    free(line);
    free(command);
}

static bool find_starts(struct exporter *exporter, struct error *error) {
    for (size_t i = 0; i < arrlenu(exporter->profile->functions); i++) {
        if (!profile_read_instructions(exporter->profile, i, &exporter->instructions)) {
            return profile_fail_instructions(exporter->profile, i, error);
        }
        struct profile_position start = instruction_list_start(exporter->profile, &exporter->instructions);
        exporter->starts[i] = (struct start){start.line != 0 ? start.file : PROFILE_NONE, start.line};
    }
    for (size_t i = 0; i < arrlenu(exporter->profile->call_sites); i++) { /* for those that do nothing but call */
        const struct profile_call_site *site = &exporter->profile->call_sites[i];
        if (site->position.line != 0 && site->caller != PROFILE_NONE && exporter->starts[site->caller].line == 0) {
            exporter->starts[site->caller] = (struct start){site->position.file, site->position.line};
        }
    }
    return true;
}

static void write_body(struct exporter *exporter) {
    const struct profile *profile = exporter->profile;
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        if (!profile_cost_is_zero(profile, profile->functions[i].cost)) {
            fputc('\n', exporter->out);
            write_function(exporter, i, false);
            write_own_cost(exporter, i);
        }
    }
    write_calls(exporter);
}

bool export_callgrind(const struct profile *profile, const struct report_options *options, FILE *out,
                      struct error *error) {
    struct exporter exporter = {
        .profile = profile,
        .out = out,
        .starts = xcalloc(arrlenu(profile->functions), sizeof(struct start)),
        .named_images = xcalloc(arrlenu(profile->images), sizeof(bool)),
        .named_files = xcalloc(arrlenu(profile->files) + 1, sizeof(bool)),
        .named_functions = xcalloc(arrlenu(profile->functions), sizeof(bool)),
    };
    bool ok = figures_choose_events(&exporter.figures, profile, options, error) && find_starts(&exporter, error);
    if (ok) {
        write_header(&exporter);
        write_body(&exporter);
        write_totals(&exporter, "totals");
    }
    instruction_list_free(&exporter.instructions);
    free(exporter.starts);
    free(exporter.named_images);
    free(exporter.named_files);
    free(exporter.named_functions);
    return ok;
}
