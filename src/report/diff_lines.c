/* Matches source lines across an edit. A profile has no source text, and an edit renumbers every line below it. So the
 * lines of each function are paired in order, in the way that leaves the least change to explain and moves no line
 * much further than its neighbours. */
#include "base/text.h"
#include "report/diff.h"

#include <string.h>

/* Past this many pairs of lines in one function, they are paired by their distance from the first. */
enum { MOST_PAIRS = 1 << 22 };

/* How many lines an edit can well put between two others. */
enum { USUAL_EDIT = 16 };

/* The rows of one function and file, for each side, by line. */
struct run {
    struct diff_row *rows[SIDES];
    size_t counts[SIDES];
    const struct diff_event *event;
};

static int side_of(const struct diff_row *row) {
    return row->costs[OLD] != NULL ? OLD : NEW;
}

/* Files go by name alone, since two checkouts differ in their folders. */
static int compare_places(const struct diff_row *a, const struct diff_row *b) {
    int order = strcmp(a->context, b->context);
    order = order != 0 ? order : strcmp(a->image, b->image);
    return order != 0 ? order : strcmp(text_file_name(a->name), text_file_name(b->name));
}

static int compare_lines(const void *left, const void *right) {
    const struct diff_row *a = left;
    const struct diff_row *b = right;
    int order = compare_places(a, b);
    order = order != 0 ? order : ORDER(side_of(a), side_of(b));
    return order != 0 ? order : ORDER(a->numbers[side_of(a)], b->numbers[side_of(b)]);
}

static void join(const struct run *run, size_t i, size_t j) {
    run->rows[NEW][j].costs[OLD] = run->rows[OLD][i].costs[OLD];
    run->rows[NEW][j].numbers[OLD] = run->rows[OLD][i].numbers[OLD];
    run->rows[OLD][i].costs[OLD] = NULL;
}

static uint64_t offset_of(const struct run *run, int side, size_t i) {
    return run->rows[side][i].numbers[side] - run->rows[side][0].numbers[side];
}

static bool has_same_shape(const struct run *run) {
    bool same = run->counts[OLD] == run->counts[NEW];
    for (size_t i = 0; same && i < run->counts[OLD]; i++) {
        same = offset_of(run, OLD, i) == offset_of(run, NEW, i);
    }
    return same;
}

static void join_by_offset(const struct run *run) {
    for (size_t i = 0, j = 0; i < run->counts[OLD] && j < run->counts[NEW];) {
        int order = ORDER(offset_of(run, OLD, i), offset_of(run, NEW, j));
        if (order == 0) {
            join(run, i, j);
        }
        i += order <= 0;
        j += order >= 0;
    }
}

static int64_t shift_of(const struct run *run, size_t i, size_t j) {
    return (int64_t)(run->rows[NEW][j].numbers[NEW] - run->rows[OLD][i].numbers[OLD]);
}

/* A line most likely stayed, or moved with the function's first line or its last. Code inlined from elsewhere in the
 * file must not pair with a line of the function itself, however alike their amounts. */
static uint64_t unlikeliness(const struct run *run, size_t i, size_t j) {
    const int64_t likely[] = {0, shift_of(run, 0, 0), shift_of(run, run->counts[OLD] - 1, run->counts[NEW] - 1)};
    uint64_t least = UINT64_MAX;
    for (size_t k = 0; k < COUNT_OF(likely); k++) {
        uint64_t distance = llabs(shift_of(run, i, j) - likely[k]);
        least = distance < least ? distance : least;
    }
    return 1 + least / USUAL_EDIT;
}

/* Pairing two lines explains the smaller of their amounts. Where that is a tie, a line that did not change wins. */
static uint64_t gain(const struct run *run, size_t i, size_t j) {
    uint64_t a = diff_amount(&run->rows[OLD][i], run->event, OLD);
    uint64_t b = diff_amount(&run->rows[NEW][j], run->event, NEW);
    return (2 * (a < b ? a : b) + (a == b)) / unlikeliness(run, i, j);
}

/* The heaviest common subsequence. best[i][j] is the most that can be gained from those two lines on. */
static void join_by_amount(const struct run *run) {
    uint64_t(*best)[run->counts[NEW] + 1] = xcalloc(run->counts[OLD] + 1, sizeof *best);
    for (size_t i = run->counts[OLD]; i-- > 0;) {
        for (size_t j = run->counts[NEW]; j-- > 0;) {
            uint64_t paired = gain(run, i, j) + best[i + 1][j + 1];
            uint64_t skipped = best[i + 1][j] > best[i][j + 1] ? best[i + 1][j] : best[i][j + 1];
            best[i][j] = paired > skipped ? paired : skipped;
        }
    }
    for (size_t i = 0, j = 0; i < run->counts[OLD] && j < run->counts[NEW];) {
        if (best[i][j] == gain(run, i, j) + best[i + 1][j + 1]) {
            join(run, i++, j++);
        } else {
            best[i][j] == best[i + 1][j] ? i++ : j++;
        }
    }
    free(best);
}

void diff_align_lines(struct diff_listing *listing, const struct diff *diff) {
    struct diff_row *rows = listing->rows;
    size_t count = arrlenu(rows);
    arrsort(rows, compare_lines);
    for (size_t start = 0, end = 0; start < count; start = end) {
        struct run run = {.event = diff->lead};
        for (; end < count && compare_places(&rows[start], &rows[end]) == 0; end++) {
            run.counts[side_of(&rows[end])]++;
        }
        run.rows[OLD] = &rows[start];
        run.rows[NEW] = &rows[start + run.counts[OLD]];
        has_same_shape(&run) || run.counts[OLD] * run.counts[NEW] > MOST_PAIRS ? join_by_offset(&run)
                                                                               : join_by_amount(&run);
    }
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (rows[i].costs[OLD] != NULL || rows[i].costs[NEW] != NULL) {
            rows[kept++] = rows[i];
        }
    }
    arrsetlen(listing->rows, kept);
}
