/* What a harness works with: one job of a suite, in a process of its own. */
#pragma once

#include "collect/exact.h"
#include "suite/target.h"

/* A benchmark, or a group of them, that a trial found. */
struct item {
    const char *name;     /* after the target's prefix */
    const char *selector; /* whatever the harness needs to run it alone */
    bool may_split;       /* running it may list further items */
    const struct harness *harness;
};

struct trial {
    const struct target *target;
    const struct harness *harness;
    const char *selector; /* NULL for the target as a whole */
    bool only_lists;      /* the filter wants at most what lies under it */
    const struct scratch *scratch;
    const struct relocation *relocation;
    struct exact_options options; /* of the next run */
    uint64_t wanted_iterations;   /* or 0, to let the harness choose */
    bool has_steady_heap;

    /* What the harness may set for its runs. */
    const char *const *words; /* in place of the target's; or NULL */
    bool ignores_status;

    /* What the harness finds. */
    struct item *items;  /* stb_ds array */
    const char *skipped; /* the reason, or NULL */
    uint64_t iterations;
    void *state; /* its own, between calls; in the arena */

    char *output;      /* the standard output of the latest run */
    char *report;      /* what it wrote to a file; see timed.h */
    bool has_own_heap; /* some run showed an allocator other than the C library's */
    struct arena arena;
};

/* Counts the target's command with these further arguments, which end in NULL or are NULL. Fails, with NULL, unless it
 * ran to its end and exited with 0. */
struct profile *trial_count(struct trial *trial, const char *const *arguments, struct error *error);
/* The same, where only the output matters. */
bool trial_ask(struct trial *trial, const char *const *arguments, struct error *error);
/* Some harnesses report failures on their output. Puts its end in the message, if the run has said nothing else. */
void trial_show_output(const struct trial *trial);

/* Copies the texts. */
struct item *trial_add_item(struct trial *trial, const char *name, const char *selector);
/* For all further runs, unless the user has set that variable. */
void trial_set_variable(struct trial *trial, const char *variable);
/* The value that it would have in the next run, or NULL. */
const char *trial_variable(const struct trial *trial, const char *name);
/* Makes an empty file in the scratch folder, and returns its path; or NULL. */
const char *trial_make_file(struct trial *trial, struct error *error);
/* All of such a file, which it removes. The text lives as long as the trial. */
char *trial_take_file(struct trial *trial, const char *path);
/* The text with a backslash before each of the `special` characters. */
const char *trial_escape(struct trial *trial, const char *text, const char *special);
/* Steps through lines of the output, which it cuts. `*rest` starts as trial->output. NULL after the last. */
char *trial_next_line(char **rest);
