/* A program that has benchmarks, as an entry of a plan names it. An entry such as `cargo bench` has several. */
#pragma once

#include "suite/plan.h"
#include "suite/scratch.h"

/* All that it points to lives as long as its `targets`. */
struct target {
    const struct entry *entry;
    const struct harness *harness;
    const char *const *words; /* ends in NULL */
    const char *const *env;   /* the same; NAME=VALUE, or NAME to pass one on */
    const char *folder;       /* to run in; absolute */
    const char *prefix;       /* of the names of its benchmarks, or NULL */
    const char *label;        /* its own name, where it is one benchmark or cannot list them */
    const char *problem;      /* why it cannot be run, or NULL */
    bool is_wrapped;          /* the first word is not the program that has the harness */
};

/* Starts zeroed but for the first two fields. */
struct targets {
    struct scratch *scratch;
    /* Where the plan's folder is in a copy of the user's tree: the roots of that tree and of the copy. Else NULL. */
    struct relocation {
        const char *original, *copy;
    } relocation;
    struct target *list; /* stb_ds array */
    struct arena arena;
};

/* Adds those of an entry. `folder` is the plan's, and tally's working directory. A build that fails is an error, but a
 * program that is missing is only a target with a problem. */
bool targets_add(struct targets *targets, const struct plan *plan, const struct entry *entry, const char *folder,
                 struct error *error);
void targets_free(struct targets *targets);

/* Appends a list that ends in NULL, or is NULL, to an stb_ds array. */
void words_append(const char ***array, const char *const *words);
/* Turns an stb_ds array, which it frees, into a list that ends in NULL. */
const char *const *words_keep(struct arena *arena, const char **array);
