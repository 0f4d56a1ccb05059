/* The panel of annotated source and assembly. */
#include "base/text.h"
#include "report/annotate.h"
#include "report/page/html.h"
#include "report/page/parts.h"

#include <string.h>

/* An interpreter's loop alone can have tens of thousands of instructions. */
enum { MOST_INSTRUCTIONS = 1500, MOST_CODE_ROWS = 10000 };

void page_begin_code(struct page *page) {
    fputs("<section class=\"panel code\" aria-label=\"Code\">", page->out);
}

void page_end_code(struct page *page) {
    fputs("</section>\n", page->out);
}

bool page_has_room_for_code(const struct page *page) {
    return page->code_rows < MOST_CODE_ROWS;
}

void page_begin_function(struct page *page, const struct code_entry *entry) {
    char *figure = cell_text(&entry->figure);
    fprintf(page->out, "<div class=\"function\" data-figure=\"%s\" data-name=\"", figure);
    html_text(page->out, entry->name);
    fputs("\" data-image=\"", page->out);
    html_text(page->out, entry->image);
    fputs("\">", page->out);
    free(figure);
}

void page_end_function(struct page *page) {
    fputs("</div>\n", page->out);
}

static int compare_amounts(const void *left, const void *right) {
    return ORDER(*(const uint64_t *)right, *(const uint64_t *)left);
}

/* Keeps the costliest instructions, and the lines that cost as much as one of those. */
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
            rows[kept++] = rows[i];
        }
    }
    arrsetlen(annotation->instructions.rows, kept);
    for (size_t i = arrlenu(annotation->lines); i-- > 0;) {
        if (annotation->lines[i].cost == NULL || annotation->lines[i].cost[event] < least) {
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

bool page_write_code(struct page *page, const struct profile *profile, uint32_t function, const char *version,
                     struct error *error) {
    struct annotation annotation;
    struct figures figures;
    struct document document = {0};
    bool ok = annotation_build(&annotation, profile, function, page->sources, error) &&
              figures_choose(&figures, profile, &page->options, error);
    if (ok && annotation.instructions.rows != NULL) {
        if (version != NULL && strcmp(version, "old") == 0) {
            arrclear(annotation.lines); /* the files here are most likely the new version's */
        }
        add_annotation(page, &annotation, &figures, &document);
        add_problems(page->sources, &annotation, &document);
        if (version != NULL) {
            document.blocks[0].text = arena_format(&document.arena, "%s: %s", version, document.blocks[0].text);
        }
    }
    for (size_t i = 0; i < arrlenu(document.blocks); i++) {
        html_block(page->out, &document.blocks[i], profile);
    }
    document_free(&document);
    annotation_free(&annotation);
    return ok;
}
