/* Two profiles side by side: their common events, and their rows matched up. */
#pragma once

#include "profile/function_pairing.h"
#include "report/listing.h"
#include "report/report.h"

enum { OLD, NEW, SIDES };

/* An event that both profiles measured in the same way. */
struct diff_event {
    const char *name;
    const struct profile_event *sides[SIDES];
    uint32_t index[SIDES];
    bool in_rows;
};

struct diff {
    const struct profile *profiles[SIDES];
    const char *labels[SIDES]; /* file names or commands */
    struct diff_event *events; /* stb_ds arrays */
    const char **warnings;
    const struct diff_event *lead; /* what rows are ranked by */
    bool by_inclusive;             /* functions are listed with all that they call */
    struct image_pairing images;
    struct function_pairing functions;
    struct diff *script; /* of the profiles of their scripts, if both have one */
    struct arena arena;
};

/* Give it zeroed but for the profiles and labels, which must outlive it. Free it even if this fails. */
bool diff_begin(struct diff *diff, const struct report_options *options, struct error *error);
void diff_free(struct diff *diff);
/* Fails, saying why, unless the event is common to both. */
const struct diff_event *diff_find_event(const struct diff *diff, const char *name, struct error *error);

/* The name that a function of that side's image has in both profiles. */
const char *diff_function_name(const struct diff *diff, int side, uint32_t image, const char *name,
                               struct arena *arena);

struct diff_row {
    const char *name;
    const char *image;   /* the new profile's name for it, or NULL */
    const char *context; /* a line's function, a call's caller or a mnemonic's class; or NULL */
    bool is_jit;
    const uint64_t *costs[SIDES];     /* in that profile's order of events; NULL where the row is absent */
    const uint64_t *inclusive[SIDES]; /* an opcode's cost with what it calls, or NULL */
    const uint64_t *own[SIDES];       /* in a listing that is inclusive: the part of `costs` that is not in calls */
    const char *place;                /* of an own line: its file, under a name that both profiles use */
    uint32_t id;                      /* of a context, from 1 */
    uint32_t height;                  /* how many calls lead down to the one that explains its change */
    uint64_t numbers[SIDES];          /* a region's entries, an opcode's executions, or a line's number */
    uint64_t rank;                    /* the size of its change */
    double dearer; /* for an opcode, the size of the part of that which its number of executions does not explain */
};

struct diff_context {
    const char *name;
    uint32_t parent; /* an id, or 0 */
};

struct diff_listing {
    const struct listing_kind *kind;
    /* stb_ds array, largest change in the leading event first; opcodes by `dearer` before that */
    struct diff_row *rows;
    bool is_inclusive;
    struct diff_context *contexts; /* stb_ds array, by id */
    const char *note;              /* as in a listing */
    struct arena arena;
};

/* Free the listing even if this fails. */
bool diff_listing_build(struct diff_listing *listing, const struct diff *diff, const struct listing_kind *kind,
                        struct error *error);
void diff_listing_free(struct diff_listing *listing);
/* Whether its costs are inclusive ones, from contexts that were merged. */
bool diff_listing_is_approximate(const struct diff_listing *listing, const struct diff *diff);
/* The nearest few callers of a context, innermost first; NULL for a root. */
const char *diff_callers_text(const struct diff_listing *listing, const struct diff_row *row, struct arena *arena);

/* The steps of diff_listing_build. The first joins the rows of lines that only moved, which come in holding one side
 * each. The others set the ranks. */
void diff_align_lines(struct diff_listing *listing, const struct diff *diff);
void diff_rank_by_change(struct diff_listing *listing, const struct diff *diff);
void diff_rank_calls(struct diff_listing *listing, const struct diff *diff);
void diff_make_inclusive(struct diff_listing *listing, const struct diff *diff);
void diff_list_contexts(struct diff_listing *listing, const struct diff *diff);

/* 0 where the row is absent. */
static inline uint64_t diff_amount(const struct diff_row *row, const struct diff_event *event, int side) {
    return row->costs[side] != NULL ? row->costs[side][event->index[side]] : 0;
}

static inline int64_t diff_change(const struct diff_row *row, const struct diff_event *event) {
    return (int64_t)(diff_amount(row, event, NEW) - diff_amount(row, event, OLD));
}

static inline int64_t diff_total_change(const struct diff_event *event) {
    return (int64_t)(event->sides[NEW]->total - event->sides[OLD]->total);
}

/* Of an opcode; NaN where unknown. */
double diff_per_execution(const struct diff_row *row, const struct diff_event *event, int side, bool is_inclusive);

/* "new", "vanished", "changed" or "same". */
const char *diff_row_status(const struct diff *diff, const struct diff_row *row);
/* What a row's `context` is, or NULL if rows of that kind have none. */
const char *diff_context_title(const struct listing_kind *kind);

/* Whether both profiles have a call graph. */
bool diff_has_calls(const struct diff *diff);
/* Whether both profiles are of several runs. */
bool diff_has_runs(const struct diff *diff);
/* Whether the runs of the two sides differ by more than chance, by Welch's t-test at the 5% level or by their ranges.
 */
bool diff_is_beyond_noise(const struct diff_event *event);
