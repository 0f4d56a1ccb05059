#include "report/annotate.h"

#include "base/text.h"
#include "profile/script.h"
#include "profile/select.h"
#include "report/disassemble.h"
#include "report/listing.h"

#include <string.h>

/* Lines that did not run are shown where at most this many lie between two that did. */
enum { LONGEST_GAP = 6, SUGGESTIONS = 5 };

struct line_cost {
    uint64_t key; /* sorts the function's own file first */
    struct annotated_line value;
};

static int compare_keys(const void *left, const void *right) {
    return ORDER(((const struct line_cost *)left)->key, ((const struct line_cost *)right)->key);
}

struct line_sums {
    struct annotation *annotation;
    uint32_t own_file;
    struct line_cost *rows; /* stb_ds map */
};

static struct annotated_line *line_at(struct line_sums *sums, uint32_t file, uint32_t line) {
    uint64_t key = PAIR_KEY(file == sums->own_file ? 0 : file + 1, line);
    if (hmgeti(sums->rows, key) < 0) {
        size_t size = sums->annotation->profile->row_events * sizeof(uint64_t);
        hmput(sums->rows, key,
              ((struct annotated_line){file, line, NULL, arena_allocate(&sums->annotation->arena, size)}));
    }
    return &hmgetp(sums->rows, key)->value;
}

/* Returns an stb_ds array. */
static struct line_cost *sum_lines(struct annotation *annotation) {
    const struct profile *profile = annotation->profile;
    struct line_sums sums = {annotation, instruction_list_start(profile, &annotation->instructions).file};
    for (size_t i = 0; i < arrlenu(annotation->instructions.rows); i++) {
        const struct profile_instruction *row = &annotation->instructions.rows[i];
        if (row->line != 0) {
            profile_add_cost(profile, line_at(&sums, row->file, row->line)->cost, row->cost);
        }
    }
    for (const struct annotated_call *call = annotation->calls; call < arrend(annotation->calls); call++) {
        struct annotated_line *line = line_at(&sums, call->file, call->line);
        line->calls = line->call_count++ == 0 ? call : line->calls;
    }
    struct line_cost *sorted = NULL;
    for (size_t i = 0; i < hmlenu(sums.rows); i++) {
        arrput(sorted, sums.rows[i]);
    }
    hmfree(sums.rows);
    arrsort(sorted, compare_keys);
    return sorted;
}

static void find_lines(struct annotation *annotation, struct sources *sources) {
    struct line_cost *sums = sum_lines(annotation);
    for (size_t i = 0; i < arrlenu(sums); i++) {
        struct annotated_line line = sums[i].value;
        const struct profile_file *file = &annotation->profile->files[line.file];
        line.text = sources_line(sources, file, line.line);
        uint64_t gap = i > 0 && line.text != NULL ? sums[i].key - sums[i - 1].key - 1 : 0;
        for (; gap > 0 && gap <= LONGEST_GAP; gap--) {
            uint32_t number = line.line - gap;
            arrput(annotation->lines,
                   ((struct annotated_line){line.file, number, sources_line(sources, file, number), NULL}));
        }
        arrput(annotation->lines, line);
    }
    arrfree(sums);
}

static void disassemble_all(struct annotation *annotation) {
    const struct profile *profile = annotation->profile;
    const struct profile_function *function = &profile->functions[annotation->function];
    struct {
        uint64_t key;
        const char *value;
    } *names = NULL;
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        if (profile->functions[i].image == function->image && profile->functions[i].address != 0) {
            hmput(names, profile->functions[i].address, profile->functions[i].name);
        }
    }
    size_t count = arrlenu(annotation->instructions.rows);
    annotation->assembly = arena_allocate(&annotation->arena, count * sizeof *annotation->assembly);
    annotation->targets = arena_allocate(&annotation->arena, count * sizeof *annotation->targets);
    for (size_t i = 0; i < count; i++) {
        const struct profile_instruction *row = &annotation->instructions.rows[i];
        if (profile_is_of_scripts(profile)) {
            annotation->assembly[i] = "";
            continue;
        }
        struct assembly assembly = disassembler_for(profile)->assembly(row->code, row->size, row->address);
        const char *target = annotation->targets[i] = hmget(names, assembly.target);
        annotation->assembly[i] = target != NULL ? arena_format(&annotation->arena, "%s <%s>", assembly.text, target)
                                                 : arena_text(&annotation->arena, assembly.text);
    }
    hmfree(names);
}

bool annotation_build(struct annotation *annotation, const struct profile *profile, uint32_t function,
                      struct sources *sources, struct error *error) {
    *annotation = (struct annotation){.profile = profile, .function = function};
    if (!profile_read_instructions(profile, function, &annotation->instructions)) {
        return profile_fail_instructions(profile, function, error);
    }
    annotation_find_calls(annotation);
    find_lines(annotation, sources);
    disassemble_all(annotation);
    return true;
}

void annotation_free(struct annotation *annotation) {
    arrfree(annotation->lines);
    arrfree(annotation->calls);
    hmfree(annotation->in_calls);
    instruction_list_free(&annotation->instructions);
    arena_free(&annotation->arena);
}

static void fail_unmatched(const struct listing *functions, const char *pattern, struct error *error) {
    char *names = NULL;
    for (size_t i = 0, found = 0; i < arrlenu(functions->rows) && found < SUGGESTIONS; i++) {
        if (strcasestr(functions->rows[i].name, pattern) != NULL) {
            text_append_item(&names, functions->rows[i].name);
            found++;
        }
    }
    fail(error, "no function that ran matches '%s'; %s%s", pattern,
         names != NULL ? "did you mean: " : "if it was inlined, add --inlined; `tally report --by function` lists them",
         names != NULL ? names : "");
    free(names);
}

uint32_t *annotate_find(const struct profile *profile, const char *pattern, uint32_t event, struct error *error) {
    struct listing functions;
    uint32_t *found = NULL;
    listing_build(&functions, &function_listing, profile, error);
    listing_sort(&functions, BY_COST, event);
    for (size_t i = 0; i < arrlenu(functions.rows); i++) {
        const struct listing_row *row = &functions.rows[i];
        bool matches = profile_is_of_scripts(profile)
                           ? script_function_matches(pattern, row->name) && profile->images[row->image].path != NULL
                           : function_matches(pattern, &profile->functions[row->function]);
        if (!profile_cost_is_zero(profile, row->cost) && matches) {
            arrput(found, row->function);
        }
    }
    if (found == NULL) {
        fail_unmatched(&functions, pattern, error);
    }
    listing_free(&functions);
    return found;
}
