/* Runs a suite in a copy of the working tree, as it is or as it was at some commit. */
#pragma once

#include "suite/checkout.h"
#include "suite/run.h"

/* Starts zeroed. Every version is built at the same path, so that paths are not what versions differ in. */
struct revisions {
    const struct plan *plan; /* of the working tree */
    const char *file;        /* its name in its folder, if a commit may have its own; else NULL */
    const char *build;       /* overrules that of every plan; or NULL */
    struct repository repository;
    struct scratch scratch;
};

/* `folder` is the plan's. Close them even if this fails. */
bool revisions_open(struct revisions *revisions, const char *folder, struct error *error);
/* Creates the results. `commit` is a full name, or NULL for the working tree. */
bool revisions_run(struct revisions *revisions, const char *commit, const char *label, struct run_options options,
                   struct results *results, struct error *error);
void revisions_close(struct revisions *revisions);

/* Notes in the results which commit the working tree around `folder` is at, if it is a repository's. */
void revision_describe(const char *folder, struct results *results);
