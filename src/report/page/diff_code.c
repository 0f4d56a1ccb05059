/* A comparison's panel of code: the lines of the functions that changed, old beside new, and then both assemblies. */
#include "base/text.h"
#include "profile/instructions.h"
#include "profile/own_source.h"
#include "report/page/code.h"

#include <inttypes.h>
#include <string.h>

enum { CHANGED_FUNCTIONS = 12, OWN_FUNCTIONS = 30, LONGEST_GAP = 6 };

struct row_by_text {
    char *key;
    uint32_t value;
};

struct side {
    const struct profile *profile;
    struct row_by_text *functions; /* by function_key: the costliest of those that a row of the diff sums */
    struct row_by_text *files;     /* by path */
};

struct code {
    struct page *page;
    const struct diff *diff;
    struct side sides[SIDES];
    struct diff_listing lines;
    struct diff_listing own_lines; /* with what they inline and call */
    struct arena arena;
};

static char *function_key(struct code *code, const char *name, const char *image) {
    return arena_format(&code->arena, "%s\n%s", image, name);
}

static void index_side(struct code *code, int number) {
    const struct diff *diff = code->diff;
    const struct profile *profile = diff->profiles[number];
    struct side *side = &code->sides[number];
    uint32_t event = diff->lead->index[number];
    side->profile = profile;
    shdefault(side->functions, PROFILE_NONE);
    shdefault(side->files, PROFILE_NONE);
    for (uint32_t i = 0; i < arrlenu(profile->functions); i++) {
        const struct profile_function *function = &profile->functions[i];
        char *key = function_key(code, diff_function_name(diff, number, function->image, function->name, &code->arena),
                                 diff->images.keys[number][function->image]);
        uint32_t known = shget(side->functions, key);
        if (known == PROFILE_NONE || function->cost[event] > profile->functions[known].cost[event]) {
            shput(side->functions, key, i);
        }
    }
    for (uint32_t i = 0; i < arrlenu(profile->files); i++) {
        shput(side->files, (char *)profile->files[i].path, i);
    }
}

/* ---- The lines of one function ---- */

struct line {
    const struct diff_row *row;
    const struct diff_row
        *whole;     /* its row of `own_lines` if that has changed; `row` too if it has no code of its own */
    uint64_t place; /* its number in the new version; or if it is gone, that of the line before it */
};

struct file {
    struct line *lines; /* stb_ds array */
    uint64_t rank;
    bool is_own;
};

static int newest_side(const struct diff_row *row) {
    return row->costs[NEW] != NULL ? NEW : OLD;
}

static int by_old_number(const void *left, const void *right) {
    return ORDER(((const struct line *)left)->row->numbers[OLD], ((const struct line *)right)->row->numbers[OLD]);
}

static int by_place(const void *left, const void *right) {
    const struct line *a = left, *b = right;
    int order = ORDER(a->place, b->place);
    order = order != 0 ? order : ORDER(newest_side(b->row), newest_side(a->row));
    return order != 0 ? order : by_old_number(a, b);
}

static void order_lines(struct line *lines) {
    arrsort(lines, by_old_number);
    uint64_t before = 0;
    for (struct line *line = lines; line < arrend(lines); line++) {
        line->place = newest_side(line->row) == NEW ? line->row->numbers[NEW] : before;
        before = line->row->costs[OLD] != NULL ? line->place : before;
    }
    arrsort(lines, by_place);
}

static int by_interest(const void *left, const void *right) {
    const struct file *a = left, *b = right;
    bool a_leads = a->is_own && a->rank != 0, b_leads = b->is_own && b->rank != 0;
    int order = a_leads != b_leads ? ORDER(b_leads, a_leads) : ORDER(b->rank, a->rank);
    return order != 0 ? order : strcmp(a->lines[0].row->name, b->lines[0].row->name);
}

static uint64_t newest_number(const struct diff_row *row) {
    return row->numbers[newest_side(row)];
}

static bool is_in_same_file(const struct diff_row *a, const struct diff_row *b) {
    return strcmp(text_file_name(a->name), text_file_name(b->name)) == 0;
}

static bool is_same_line(const struct diff_row *a, const struct diff_row *b) {
    int side = a->costs[NEW] != NULL && b->costs[NEW] != NULL ? NEW : OLD;
    return a->costs[side] != NULL && b->costs[side] != NULL && a->numbers[side] == b->numbers[side] &&
           is_in_same_file(a, b);
}

/* Those that rank come first. */
static bool is_changed(const struct diff_listing *listing, const struct diff_row *row) {
    return row < arrend(listing->rows) && row->rank != 0;
}

static void add_wholes(const struct code *code, const char *function, struct file *file) {
    for (const struct diff_row *whole = code->own_lines.rows; is_changed(&code->own_lines, whole); whole++) {
        if (newest_number(whole) == 0 || !is_in_same_file(whole, file->lines[0].row)) {
            continue;
        }
        struct line *line = file->lines;
        while (line < arrend(file->lines) && !is_same_line(line->row, whole)) {
            line++;
        }
        if (line < arrend(file->lines)) {
            line->whole = whole;
        } else if (strcmp(whole->context, function) == 0) {
            arrput(file->lines, ((struct line){whole, whole}));
        } else {
            continue;
        }
        file->rank += whole->rank;
    }
}

/* Files go by name alone, as they do when lines are paired. `functions` has the function's row on each side. */
static struct file *find_files(struct code *code, const struct diff_row *function, const uint32_t *functions) {
    struct file *files = NULL;
    for (const struct diff_row *row = code->lines.rows; row < arrend(code->lines.rows); row++) {
        struct side *side = &code->sides[newest_side(row)];
        if (row->numbers[newest_side(row)] == 0 || strcmp(row->context, function->name) != 0 ||
            strcmp(row->image, function->image) != 0) {
            continue;
        }
        size_t i = 0;
        while (i < arrlenu(files) && !is_in_same_file(files[i].lines[0].row, row)) {
            i++;
        }
        if (i == arrlenu(files)) {
            uint32_t image = side->profile->functions[functions[newest_side(row)]].image;
            arrput(files,
                   (struct file){.is_own = profile_is_own_source(side->profile, image, shget(side->files, row->name))});
        }
        arrput(files[i].lines, (struct line){.row = row});
        files[i].rank += row->rank;
    }
    for (size_t i = 0; i < arrlenu(files); i++) {
        add_wholes(code, function->name, &files[i]);
    }
    arrsort(files, by_interest);
    return files;
}

/* With no hash to tell by, the file that is here is taken for the new version's. */
static const char *text_of(struct code *code, int number, const char *path, uint64_t line) {
    struct side *side = &code->sides[number];
    const struct profile_file *file = &side->profile->files[shget(side->files, path)];
    return number == NEW || file->md5 != NULL ? sources_line(code->page->sources, file, line) : NULL;
}

static void add_number(struct table *table, bool is_shown, uint64_t number) {
    is_shown ? table_format(table, "%" PRIu64, number) : table_blank(table);
}

static bool has_moved(const struct diff_row *row) {
    return row->costs[OLD] != NULL && (row->costs[NEW] == NULL || row->numbers[OLD] != row->numbers[NEW]);
}

/* A line that did not run, or with number 0 a gap. */
static void add_idle_line(struct table *table, uint64_t number, const char *text) {
    for (size_t i = 2; i < arrlenu(table->columns); i++) {
        table_blank(table);
    }
    add_number(table, number != 0, number);
    table_text(table, text);
}

static void add_gap(struct code *code, struct table *table, const char *path, uint64_t from, uint64_t end) {
    if (end - from > LONGEST_GAP) {
        add_idle_line(table, 0, "…");
        return;
    }
    for (uint64_t number = from; number < end; number++) {
        add_idle_line(table, number, text_of(code, NEW, path, number));
    }
}

static void add_line(struct code *code, struct table *table, const struct line *line, bool shows_calls,
                     bool shows_moves) {
    const struct diff_event *lead = code->diff->lead;
    const struct diff_row *row = line->row;
    bool has_code = row != line->whole;
    if (shows_calls) {
        line->whole != NULL ? table_change(table, diff_change(line->whole, lead)) : table_blank(table);
    }
    has_code && row->rank != 0 ? table_change(table, diff_change(row, lead)) : table_blank(table);
    for (int side = OLD; side < SIDES; side++) {
        has_code && row->costs[side] != NULL ? table_count(table, diff_amount(row, lead, side)) : table_blank(table);
    }
    if (shows_moves) {
        add_number(table, has_moved(row), row->numbers[OLD]);
    }
    add_number(table, row->costs[NEW] != NULL, row->numbers[NEW]);
    table_text(table, text_of(code, newest_side(row), row->name, row->numbers[newest_side(row)]));
}

static void add_file(struct code *code, struct line *lines, struct document *document) {
    order_lines(lines);
    const char *path = lines[0].row->name;
    bool shows_calls = false, shows_moves = false;
    for (size_t i = 0; i < arrlenu(lines); i++) {
        path = newest_side(lines[i].row) == NEW ? lines[i].row->name : path;
        shows_moves |= has_moved(lines[i].row);
        shows_calls |=
            lines[i].whole != NULL && (lines[i].whole == lines[i].row || lines[i].whole->rank != lines[i].row->rank);
    }
    struct table *table = document_table(document);
    if (shows_calls) {
        table_column(table, "change with calls", COLUMN_NUMBER);
    }
    table_column(table, "change", COLUMN_NUMBER);
    table_column(table, "old", COLUMN_NUMBER);
    table_column(table, "new", COLUMN_NUMBER);
    if (shows_moves) {
        table_column(table, "old line", COLUMN_DIM);
    }
    table_column(table, "line", COLUMN_DIM);
    table_column(table, path, COLUMN_NAME);
    for (size_t i = 0; i < arrlenu(lines); i++) {
        uint64_t before = i > 0 ? lines[i - 1].place : 0;
        if (before != 0 && lines[i].place > before && text_of(code, NEW, lines[i].row->name, before) != NULL) {
            add_gap(code, table, lines[i].row->name, before + 1, lines[i].place);
        }
        add_line(code, table, &lines[i], shows_calls, shows_moves);
    }
    code->page->code_rows += table_rows(table);
    uint32_t file = shget(code->sides[NEW].files, path);
    const char *problem =
        file != PROFILE_NONE ? sources_problem(code->page->sources, &code->sides[NEW].profile->files[file]) : NULL;
    if (problem != NULL) {
        document_add(document, BLOCK_NOTE, "%s", problem);
    }
}

static void write_lines(struct code *code, const struct diff_row *function, const uint32_t *functions) {
    struct file *files = find_files(code, function, functions);
    struct document document = {0};
    for (size_t i = 0; i < arrlenu(files); i++) {
        if (files[i].rank != 0 || files[i].is_own) {
            add_file(code, files[i].lines, &document);
        }
        arrfree(files[i].lines);
    }
    page_write_code_blocks(code->page, &document, NULL);
    document_free(&document);
    arrfree(files);
}

/* ---- The functions ---- */

/* The function that holds one of the user's lines, or NULL. The line's own function may have been inlined. */
static const struct diff_row *holder_of(const struct code *code, const struct diff_row *functions,
                                        const struct diff_row *whole) {
    const struct diff_row *line = code->lines.rows, *end = line + arrlen(code->lines.rows);
    while (line < end && !is_same_line(line, whole)) {
        line++;
    }
    for (const struct diff_row *row = functions; row < arrend(functions); row++) {
        if (line < end ? strcmp(row->name, line->context) == 0 && strcmp(row->image, line->image) == 0
                       : strcmp(row->name, whole->context) == 0) {
            return row;
        }
    }
    return NULL;
}

/* Rows of `functions`, the most telling first: a function of the user's may have changed only in what it calls. */
static size_t *order_functions(const struct code *code, const struct diff_row *functions) {
    size_t *order = NULL;
    bool *is_taken = xcalloc(arrlenu(functions), sizeof *is_taken);
    const struct diff_row *wholes = code->own_lines.rows;
    for (size_t i = 0; i < OWN_FUNCTIONS && is_changed(&code->own_lines, wholes + i); i++) {
        const struct diff_row *holder = newest_number(&wholes[i]) != 0 ? holder_of(code, functions, &wholes[i]) : NULL;
        if (holder != NULL && !is_taken[holder - functions]) {
            is_taken[holder - functions] = true;
            arrput(order, holder - functions);
        }
    }
    for (size_t i = 0; i < arrlenu(functions) && functions[i].rank != 0; i++) {
        if (!is_taken[i]) {
            arrput(order, i);
        }
    }
    free(is_taken);
    return order;
}

static bool write_functions(struct code *code, const struct diff_row *rows, bool are_own, struct error *error) {
    size_t left = are_own ? OWN_FUNCTIONS : CHANGED_FUNCTIONS;
    bool ok = true;
    code->page->code_rows = 0;
    size_t *order = order_functions(code, rows);
    for (size_t i = 0; ok && i < arrlenu(order) && left > 0 && page_has_room_for_code(code->page); i++) {
        const struct diff_row *row = &rows[order[i]];
        char *key = function_key(code, row->name, row->image);
        const uint32_t functions[SIDES] = {shget(code->sides[OLD].functions, key),
                                           shget(code->sides[NEW].functions, key)};
        if (function_is_own(code->sides[newest_side(row)].profile, functions[newest_side(row)]) != are_own) {
            continue;
        }
        left--;
        page_begin_function(code->page, row->name, row->image, are_own);
        write_lines(code, row, functions);
        for (int side = NEW; ok && side >= OLD; side--) {
            ok = functions[side] == PROFILE_NONE ||
                 page_write_assembly(code->page, code->sides[side].profile, functions[side],
                                     side == OLD ? "old" : "new", error);
        }
        page_end_function(code->page);
    }
    arrfree(order);
    return ok;
}

bool page_write_changed_code(struct page *page, const struct diff *diff, const struct diff_row *functions,
                             bool has_own_lines, struct error *error) {
    struct code code = {page, diff};
    bool ok = true;
    page_begin_code(page);
    if (profile_has_instructions(diff->profiles[OLD]) && profile_has_instructions(diff->profiles[NEW])) {
        index_side(&code, OLD);
        index_side(&code, NEW);
        ok = diff_listing_build(&code.lines, diff, &line_listing, error) &&
             (!has_own_lines || diff_listing_build(&code.own_lines, diff, &own_line_listing, error)) &&
             write_functions(&code, functions, true, error) && write_functions(&code, functions, false, error);
    }
    page_end_code(page);
    for (int side = OLD; side < SIDES; side++) {
        shfree(code.sides[side].functions);
        shfree(code.sides[side].files);
    }
    diff_listing_free(&code.lines);
    diff_listing_free(&code.own_lines);
    arena_free(&code.arena);
    return ok;
}
