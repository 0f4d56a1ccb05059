/* Copies of a git working tree, as it is or as it was at a commit. Nothing is written to the tree or its repository. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Starts zeroed. */
struct repository {
    const char *root;   /* of the working tree */
    const char *prefix; /* from there to the folder that it was found from: "" or "a/b/" */
    struct arena arena;
};

/* Free it even if this fails. */
bool repository_find(struct repository *repository, const char *folder, struct error *error);
void repository_free(struct repository *repository);
/* The full name of the commit that a revision stands for, or NULL. */
const char *repository_commit(struct repository *repository, const char *revision, struct error *error);
/* Whether tracked files differ from HEAD. */
bool repository_has_changes(struct repository *repository);

/* Makes the folder `copy`, with the commit's files and those of its submodules. With no commit, it gets the files as
 * they are now, except for those that git ignores. Either is a repository that borrows the objects of the first. */
bool repository_copy(struct repository *repository, const char *commit, const char *copy, struct error *error);
