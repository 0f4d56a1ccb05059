/* The handlers of one binary, or of two matched by name, and the views of them. */
#pragma once

#include "report/document.h"
#include "report/json.h"
#include "report/source.h"
#include "vm/listing.h"

enum { MOST_SIDES = 2 };

struct handlers_side {
    struct vm *vm;
    struct vm_listing *listings;
    struct sources sources;
};

struct handlers_entry {
    const char *name;
    const struct vm_listing *listings[MOST_SIDES]; /* NULL where a binary has no such handler */
    struct vm_line_pair *rows;                     /* stb_ds array */
    bool differs;
};

struct handlers_options {
    const char **opcodes; /* stb_ds array of globs; all if empty */
    bool changed_only, summary_only, keeps_shared;
};

/* Starts zeroed but for the sides' `vm` and source folders, `side_count` and `options`. */
struct handlers_report {
    struct handlers_side sides[MOST_SIDES];
    int side_count;
    struct handlers_options options;
    struct handlers_entry *entries;
    size_t changed;
    const char **notes;
    struct arena arena;
};

bool handlers_prepare(struct handlers_report *report, struct error *error);
/* Leaves the VMs. */
void handlers_free(struct handlers_report *report);

void handlers_build_document(struct handlers_report *report, struct document *document);
/* `subject` is a struct handlers_report. */
void handlers_write_json(struct json *json, const void *subject);
void handlers_write_html(struct handlers_report *report, FILE *out);

/* ---- For the views ---- */

/* Without its indentation; NULL if it cannot be read. */
const char *handlers_source(struct handlers_side *side, const struct source_line *place);

/* What a view shows of one side of a row. Any part may be NULL. */
struct handlers_cell {
    const char *place;  /* "vm.c:12", where that is not the place of the side's previous instruction */
    const char *source; /* the text of that line */
    const struct vm_line *line;
};

struct handlers_cell handlers_cell(struct handlers_report *report, const struct handlers_entry *entry, size_t row,
                                   int side);
/* "lua: Lua for x86-64, 83 handlers" */
const char *handlers_describe_side(struct handlers_report *report, int side);
/* "12 instructions, 3 loads, 1 store; ..." */
const char *handlers_describe_listing(struct handlers_report *report, const struct vm_listing *listing);
/* "load", "store", "load store" or "". */
const char *handlers_access(const struct vm_line *line);
/* The figures of every entry. Its last column has their names. */
void handlers_add_summary(const struct handlers_report *report, struct document *document);
