/* Matches source lines across an edit. A profile has no source text, and an edit renumbers every line below it. So the
 * lines of each function, or the own lines of each file, are paired in order, in the way that leaves the least change
 * to explain and moves no line much further than its neighbours. */
#include "base/text.h"
#include "report/diff.h"

#include <string.h>
#include <sys/param.h>

/* Past this many pairs of lines between a run's first edit and its last, they are paired by their distance from the
 * first. */
enum { MOST_PAIRS = 1 << 22 };

/* How many lines an edit can well put between two others. */
enum { USUAL_EDIT = 16 };

enum { CHANCE_LINES = 64, SAME_NAME = 4 };

/* The rows of one function and file, for each side, by line. */
struct run {
    struct diff_row *rows[SIDES];
    size_t counts[SIDES];
    const struct diff_event *event;
};

static int side_of(const struct diff_row *row) {
    return row->costs[OLD] != NULL ? OLD : NEW;
}

static int compare_places(const struct diff_row *a, const struct diff_row *b) {
    int order = ORDER(a->numbers[side_of(a)] != 0, b->numbers[side_of(b)] != 0);
    if (a->place == NULL) { /* Files go by name alone, since two checkouts differ in their folders. */
        order = order != 0 ? order : strcmp(a->context, b->context);
        order = order != 0 ? order : strcmp(a->image, b->image);
        return order != 0 ? order : strcmp(text_file_name(a->name), text_file_name(b->name));
    }
    return order != 0 ? order : strcmp(a->place, b->place);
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

static void join_by_number(const struct run *run) {
    for (size_t i = 0, j = 0; i < run->counts[OLD] && j < run->counts[NEW];) {
        int64_t shift = shift_of(run, i, j);
        if (shift == 0) {
            join(run, i, j);
        }
        i += shift >= 0;
        j += shift <= 0;
    }
}

/* Pairs the lines at either end that kept their distances, but for some that may have done so by chance. */
static void join_ends(struct run *run) {
    size_t most = MIN(run->counts[OLD], run->counts[NEW]), first = 0, last = 0;
    while (first < most && shift_of(run, first, first) == shift_of(run, 0, 0)) {
        first++;
    }
    int64_t last_shift = shift_of(run, run->counts[OLD] - 1, run->counts[NEW] - 1);
    while (first + last < most &&
           shift_of(run, run->counts[OLD] - 1 - last, run->counts[NEW] - 1 - last) == last_shift) {
        last++;
    }
    for (; last > CHANCE_LINES; last--) {
        join(run, --run->counts[OLD], --run->counts[NEW]);
    }
    for (; first > CHANCE_LINES; first--) {
        join(run, 0, 0);
        *run = (struct run){
            {run->rows[OLD] + 1, run->rows[NEW] + 1}, {run->counts[OLD] - 1, run->counts[NEW] - 1}, run->event};
    }
}

static void join_run(struct run run, bool is_same_text) {
    if (is_same_text) {
        join_by_number(&run);
    } else if (has_same_shape(&run)) {
        join_by_offset(&run);
    } else {
        if (run.counts[OLD] * run.counts[NEW] > MOST_PAIRS) {
            join_ends(&run);
        }
        run.counts[OLD] * run.counts[NEW] > MOST_PAIRS ? join_by_offset(&run) : join_by_amount(&run);
    }
}

/* ---- Files ---- */

struct paired_file {
    char *key; /* its path */
    const char *md5;
    const struct diff_row *dearest;
    const char *partner;
};

static struct paired_file *list_files(const struct diff_listing *listing, const struct diff *diff, int side) {
    struct paired_file *files = NULL;
    for (const struct diff_row *row = listing->rows; row < arrend(listing->rows); row++) {
        struct paired_file *file = side_of(row) == side ? shgetp_null(files, row->name) : NULL;
        if (file == NULL && side_of(row) == side) {
            shputs(files, ((struct paired_file){(char *)row->name, .dearest = row}));
        } else if (file != NULL && diff_amount(row, diff->lead, side) > diff_amount(file->dearest, diff->lead, side)) {
            file->dearest = row;
        }
    }
    const struct profile *profile = diff->profiles[side];
    for (size_t i = 0; i < arrlenu(profile->files); i++) {
        struct paired_file *file = shgetp_null(files, profile->files[i].path);
        if (file != NULL) {
            file->md5 = profile->files[i].md5;
        }
    }
    return files;
}

static bool has_same_text(const struct paired_file *a, const struct paired_file *b) {
    return a->md5 != NULL && b->md5 != NULL && strcmp(a->md5, b->md5) == 0 && strcmp(a->md5, PROFILE_MD5_STALE) != 0;
}

/* Two checkouts differ in their folders, so the more alike the paths end the better. A file that was renamed still has
 * its text, or its functions. 0 if nothing suggests that they are one. */
static size_t likeness(const struct paired_file *a, const struct paired_file *b) {
    if (strcmp(text_file_name(a->key), text_file_name(b->key)) != 0) {
        bool shares_function = a->dearest->context != NULL && b->dearest->context != NULL &&
                               strcmp(a->dearest->context, b->dearest->context) == 0;
        return has_same_text(a, b) ? 3 : shares_function ? 2 : 0;
    }
    size_t same = 0;
    for (size_t i = strlen(a->key), j = strlen(b->key); i > 0 && j > 0 && a->key[--i] == b->key[--j];) {
        same++;
    }
    return SAME_NAME + same;
}

/* Pairs those that are at least that alike, and each other's best match. */
static void pair_files(struct paired_file *files[SIDES], size_t least) {
    for (struct paired_file *old = files[OLD]; old < files[OLD] + shlen(files[OLD]); old++) {
        struct paired_file *best = NULL;
        for (size_t j = 0, most = least - 1; old->partner == NULL && j < shlenu(files[NEW]); j++) {
            size_t alike = files[NEW][j].partner == NULL ? likeness(old, &files[NEW][j]) : 0;
            best = alike > most ? &files[NEW][j] : best;
            most = MAX(most, alike);
        }
        for (size_t i = 0; best != NULL && i < shlenu(files[OLD]); i++) {
            best = files[OLD][i].partner == NULL && likeness(&files[OLD][i], best) > likeness(old, best) ? NULL : best;
        }
        if (best != NULL) {
            old->partner = best->key;
            best->partner = old->key;
        }
    }
}

static void place_own_lines(struct diff_listing *listing, struct paired_file *files[SIDES]) {
    for (struct paired_file *old = files[OLD]; old < files[OLD] + shlen(files[OLD]); old++) {
        struct paired_file *new = shgetp_null(files[NEW], old->key);
        if (new != NULL) {
            old->partner = new->partner = old->key;
        }
    }
    pair_files(files, SAME_NAME);
    pair_files(files, 1);
    for (struct diff_row *row = listing->rows; row < arrend(listing->rows); row++) {
        const char *partner = side_of(row) == OLD ? shgetp(files[OLD], row->name)->partner : NULL;
        row->place = partner != NULL ? partner : row->name;
    }
}

void diff_align_lines(struct diff_listing *listing, const struct diff *diff) {
    struct diff_row *rows = listing->rows;
    size_t count = arrlenu(rows);
    struct paired_file *files[SIDES] = {list_files(listing, diff, OLD), list_files(listing, diff, NEW)};
    if (listing_is_by_whole_line(listing->kind)) {
        place_own_lines(listing, files);
    }
    arrsort(rows, compare_lines);
    for (size_t start = 0, end = 0; start < count; start = end) {
        struct run run = {.event = diff->lead};
        for (; end < count && compare_places(&rows[start], &rows[end]) == 0; end++) {
            run.counts[side_of(&rows[end])]++;
        }
        run.rows[OLD] = &rows[start];
        run.rows[NEW] = &rows[start + run.counts[OLD]];
        if (run.counts[OLD] != 0 && run.counts[NEW] != 0) {
            const struct paired_file *old = shgetp(files[OLD], run.rows[OLD]->name);
            join_run(run, has_same_text(old, shgetp(files[NEW], run.rows[NEW]->name)));
        }
    }
    shfree(files[OLD]);
    shfree(files[NEW]);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (rows[i].costs[OLD] != NULL || rows[i].costs[NEW] != NULL) {
            rows[kept++] = rows[i];
        }
    }
    arrsetlen(listing->rows, kept);
}
