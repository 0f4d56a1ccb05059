/* A profile broken down one way, as uniform rows. Tables, JSON and diffs are all made from these. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"
#include "report/disassemble.h"

enum { LISTING_FIELDS = 3 };

struct listing_row {
    const char *name;
    const char *labels[LISTING_FIELDS]; /* NULL where unknown */
    uint64_t numbers[LISTING_FIELDS];
    const uint64_t *cost;
    const uint64_t *inclusive; /* or NULL */
    uint64_t calls;            /* where the listing has them */
    uint32_t image;            /* or PROFILE_NONE */
    uint32_t function;         /* in a listing of functions; of a call, the callee */
    uint32_t caller;           /* of a call */
    uint32_t caller_image;     /* of a call */
    uint64_t rank;             /* what it is sorted by */
    size_t position;           /* before sorting */
};

struct listing {
    const struct listing_kind *kind;
    const struct profile *profile; /* whose images and functions its rows name */
    struct listing_row *rows;      /* stb_ds array */
    bool has_inclusive, has_calls;
    const char *note; /* what a reader of the rows should know; or NULL */
    struct arena arena;
};

struct listing_field {
    const char *key;    /* NULL if unused */
    unsigned flags;     /* of its column */
    bool is_data;       /* left out of tables for people */
    bool is_identifier; /* a number that is no amount, so its digits are not grouped */
};

struct listing_kind {
    const char *singular; /* "function": the title of the name column */
    const char *plural;   /* its key in JSON */
    bool name_is_path, name_is_function;
    bool is_of_scripts;   /* its rows come from the profile of the scripts */
    bool ignores_filters; /* its costs are those of the whole run */
    struct listing_field labels[LISTING_FIELDS], numbers[LISTING_FIELDS];
    const char *when_empty; /* how to get a profile that has such rows */
    /* One of these two. */
    void (*fill)(const struct profile *profile, struct listing *listing);
    bool (*fill_from_instructions)(const struct profile *profile, struct listing *listing, struct error *error);
};

extern const struct listing_kind function_listing, image_listing, thread_listing, process_listing, region_listing,
    group_listing, opcode_listing, line_listing, own_line_listing, mnemonic_listing, call_listing, context_listing,
    script_function_listing, script_line_listing;

/* The labels of call_listing, whose rows are named after the callee and cost all that ran within the calls. */
enum { CALL_CALLER, CALL_CALLER_IMAGE, CALL_CALLEE_IMAGE };

/* The numbers of context_listing. Ids start at 1, and a root's parent is 0. */
enum { CONTEXT_ID, CONTEXT_PARENT };

/* The labels of line_listing, whose rows are named after the file, and come function by function. */
enum { LINE_IMAGE_LABEL, LINE_FUNCTION_LABEL };

/* The name of a row of line_listing for code with no line. */
#define NO_SOURCE "(no source)"

/* own_line_listing has the same labels, and one row for each line. Its second number is how much of the first event was
 * divided in proportion, as profile/division.h describes. The row for all that no own line led to has no image. */
enum { OWN_LINE_APPORTIONED = 1 };
#define NO_OWN_LINE "(no line of your own)"

/* Whether it has one row for each line, whatever the functions on it. script_line_listing is like own_line_listing. */
static inline bool listing_is_by_whole_line(const struct listing_kind *kind) {
    return kind == &own_line_listing || kind == &script_line_listing;
}

static inline bool listing_is_by_line(const struct listing_kind *kind) {
    return kind == &line_listing || listing_is_by_whole_line(kind);
}

static inline bool listing_is_by_function(const struct listing_kind *kind) {
    return kind == &function_listing || kind == &script_function_listing;
}

/* Whether a listing of that kind takes its rows from the profile's scripts. */
bool listing_is_of_scripts(const struct listing_kind *kind, const struct profile *profile);

enum listing_order { BY_COST, BY_INCLUSIVE, BY_CALLS, BY_NAME };

/* Free the listing even if this fails. */
bool listing_build(struct listing *listing, const struct listing_kind *kind, const struct profile *profile,
                   struct error *error);
/* The same, from that very profile, even if its scripts would have the rows. */
bool listing_build_from(struct listing *listing, const struct listing_kind *kind, const struct profile *profile,
                        struct error *error);
void listing_sort(struct listing *listing, enum listing_order order, uint32_t event);
void listing_free(struct listing *listing);

/* Whether the row is of a function that was only ever inlined, or a JIT's script's, or of calls to one: nobody counted
 * those. */
bool listing_row_lacks_calls(const struct listing *listing, const struct listing_row *row);
/* Of the column of its rows' names. */
unsigned listing_name_flags(const struct listing_kind *kind);

/* The sum of an event over the rows of a mnemonic_listing that are of one class. */
uint64_t mnemonic_class_total(const struct listing *listing, enum mnemonic_class class, uint32_t event);

/* For `fill`: the pointer is good until the next row is added. */
struct listing_row *listing_add(struct listing *listing, const char *name, const uint64_t *cost);
