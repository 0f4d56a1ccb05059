#include "report/page/code.h"

#include "profile/own_source.h"
#include "profile/script.h"
#include "report/annotate.h"
#include "report/page/functions.h"
#include "report/page/table.h"

/* An interpreter's loop alone can have tens of thousands of instructions. The user's own functions have as many rows of
 * code as all the others. */
enum { MOST_INSTRUCTIONS = 1500, MOST_CODE_ROWS = 10000 };
enum { HOT_FUNCTIONS = 30, HOT_BY_OTHER_EVENTS = 5, OWN_FUNCTIONS = 200 };

bool function_is_own(const struct profile *profile, uint32_t function) {
    struct instruction_list list = {0};
    bool is_own = false;
    profile_read_instructions(profile, function, &list);
    for (size_t i = 0; !is_own && i < arrlenu(list.rows); i++) {
        is_own = list.rows[i].line != 0 &&
                 profile_is_own_source(profile, profile->functions[function].image, list.rows[i].file);
    }
    instruction_list_free(&list);
    return is_own;
}

void page_begin_code(struct page *page) {
    fputs("<section class=\"panel code\" aria-label=\"Code\">", page->out);
}

void page_end_code(struct page *page) {
    fputs("</section>\n", page->out);
}

bool page_has_room_for_code(const struct page *page) {
    return page->code_rows < MOST_CODE_ROWS;
}

void page_begin_function(struct page *page, const char *name, const char *image, bool is_own) {
    fprintf(page->out, "<div class=\"function%s\" data-function=\"%u\">", is_own ? " own" : "",
            page_functions_find(page->functions, name, image)->number);
}

void page_end_function(struct page *page) {
    fputs("</div>\n", page->out);
}

static int compare_amounts(const void *left, const void *right) {
    return ORDER(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* Keeps the costliest instructions, the lines that cost as much as one of those, and the user's own. */
static void keep_costliest(struct annotation *annotation, uint32_t event) {
    struct profile_instruction *rows = annotation->instructions.rows;
    uint64_t *amounts = arena_allocate(&annotation->arena, arrlenu(rows) * sizeof *amounts);
    for (size_t i = 0; i < arrlenu(rows); i++) {
        amounts[i] = rows[i].cost[event];
    }
    qsort(amounts, arrlenu(rows), sizeof *amounts, compare_amounts);
    uint64_t least = amounts[MOST_INSTRUCTIONS - 1];
    size_t ties = 0, kept = 0;
    while (ties < MOST_INSTRUCTIONS && amounts[MOST_INSTRUCTIONS - 1 - ties] == least) {
        ties++;
    }
    for (size_t i = 0; i < arrlenu(rows); i++) {
        bool is_tie = rows[i].cost[event] == least && ties > 0;
        if (rows[i].cost[event] > least || is_tie) {
            ties -= is_tie;
            annotation->assembly[kept] = annotation->assembly[i];
            annotation->targets[kept] = annotation->targets[i];
            rows[kept++] = rows[i];
        }
    }
    arrsetlen(annotation->instructions.rows, kept);
    for (size_t i = arrlenu(annotation->lines); i-- > 0;) {
        const struct annotated_line *line = &annotation->lines[i];
        if ((line->cost == NULL || line->cost[event] < least) &&
            !profile_is_own_source(annotation->profile, annotation->profile->functions[annotation->function].image,
                                   line->file)) {
            arrdel(annotation->lines, i);
        }
    }
}

static void add_annotation(struct page *page, struct annotation *annotation, const struct figures *figures,
                           struct document *document) {
    size_t count = arrlenu(annotation->instructions.rows);
    if (count > MOST_INSTRUCTIONS) {
        keep_costliest(annotation, figures->lead);
    }
    annotation_add_to_document(annotation, figures, false, document);
    if (count > MOST_INSTRUCTIONS) {
        document_add(document, BLOCK_NOTE,
                     "These are the costliest %d of its %zu instructions; `tally annotate` has all.", MOST_INSTRUCTIONS,
                     count);
    }
    page->code_rows += arrlenu(annotation->instructions.rows) + arrlenu(annotation->lines);
}

/* A file that is missing or has changed is named with each function that it affects. */
static void add_problems(struct sources *sources, const struct annotation *annotation, struct document *document) {
    const struct annotated_line *lines = annotation->lines;
    for (size_t i = 0; i < arrlenu(lines); i++) {
        const char *problem = sources_problem(sources, &annotation->profile->files[lines[i].file]);
        if (problem != NULL && (i == 0 || lines[i].file != lines[i - 1].file)) {
            document_add(document, BLOCK_NOTE, "%s", problem);
        }
    }
}

void page_write_code_blocks(struct page *page, const struct document *document, const uint64_t *wholes) {
    for (size_t i = 0; i < arrlenu(document->blocks); i++) {
        page_write_block(page, &document->blocks[i], (struct table_style){false, wholes});
    }
}

/* `version` is NULL for a profile's own page. A comparison has its lines side by side, so it gets only the assembly. */
static bool write_annotation(struct page *page, const struct profile *profile, uint32_t function, const char *version,
                             struct error *error) {
    struct annotation annotation;
    struct figures figures;
    struct document document = {0};
    bool ok = annotation_build(&annotation, profile, function, page->sources, error) &&
              figures_choose(&figures, profile, &page->options, error);
    if (ok && annotation.instructions.rows != NULL) {
        if (version != NULL) {
            arrclear(annotation.lines);
        }
        add_annotation(page, &annotation, &figures, &document);
        add_problems(page->sources, &annotation, &document);
        if (version != NULL) {
            document.blocks[0].text = arena_format(&document.arena, "The %s version", version);
        } else {
            arrdel(document.blocks, 0); /* The script writes the name. */
        }
    }
    bool shows_changes = page->shows_changes;
    page->shows_changes = false;
    page_write_code_blocks(page, &document, version == NULL ? profile->functions[function].cost : NULL);
    page->shows_changes = shows_changes;
    document_free(&document);
    annotation_free(&annotation);
    return ok;
}

bool page_write_assembly(struct page *page, const struct profile *profile, uint32_t function, const char *version,
                         struct error *error) {
    return profile_is_of_ir(profile) || profile_is_of_scripts(profile) ||
           write_annotation(page, profile, function, version, error);
}

struct choice {
    struct listing functions;
    bool *is_written;
};

/* Of the first `count` in the listing's order, or of the first `count` of the user's own, those not yet written. */
static bool write_functions(struct page *page, const struct choice *choice, size_t count, bool only_own,
                            struct error *error) {
    const struct profile *profile = page->profile;
    const struct listing_row *rows = choice->functions.rows;
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(rows) && count > 0 && page_has_room_for_code(page); i++) {
        uint32_t function = rows[i].function;
        bool is_own = function_is_own(profile, function);
        if (profile->functions[function].instructions.bytes == NULL || (only_own && !is_own)) {
            continue;
        }
        count--;
        if (!choice->is_written[function] && !profile_cost_is_zero(profile, rows[i].cost)) {
            choice->is_written[function] = true;
            page_begin_function(page, rows[i].name, profile->images[rows[i].image].name, is_own);
            ok = write_annotation(page, profile, function, NULL, error);
            page_end_function(page);
        }
    }
    return ok;
}

static bool write_chosen(struct page *page, struct choice *choice, const struct figures *events, struct error *error) {
    listing_sort(&choice->functions, BY_COST, events->lead);
    bool ok = write_functions(page, choice, HOT_FUNCTIONS, true, error);
    /* A function of the user's that only calls a library has next to no cost of its own. */
    listing_sort(&choice->functions, choice->functions.has_inclusive ? BY_INCLUSIVE : BY_COST, events->lead);
    ok = ok && write_functions(page, choice, OWN_FUNCTIONS, true, error);
    page->code_rows = 0;
    listing_sort(&choice->functions, BY_COST, events->lead);
    ok = ok && write_functions(page, choice, HOT_FUNCTIONS, false, error);
    for (size_t i = 0; ok && i < events->count; i++) {
        listing_sort(&choice->functions, BY_COST, events->columns[i].event);
        ok = write_functions(page, choice, HOT_BY_OTHER_EVENTS, false, error);
    }
    return ok;
}

bool page_write_costly_code(struct page *page, const struct figures *events, struct error *error) {
    const struct profile *profile = page->profile;
    struct choice choice = {.is_written = xcalloc(arrlenu(profile->functions), sizeof(bool))};
    page_begin_code(page);
    bool ok = listing_build(&choice.functions, &function_listing, profile, error) &&
              ((profile->files == NULL && profile_is_of_ir(profile)) || write_chosen(page, &choice, events, error));
    page_end_code(page);
    listing_free(&choice.functions);
    free(choice.is_written);
    return ok;
}
