#include "suite/revision.h"

#include "base/folder.h"

#include <unistd.h>

bool revisions_open(struct revisions *revisions, const char *folder, struct error *error) {
    return repository_find(&revisions->repository, folder, error) && scratch_open(&revisions->scratch, error);
}

void revisions_close(struct revisions *revisions) {
    scratch_close(&revisions->scratch);
    repository_free(&revisions->repository);
}

void revision_describe(const char *folder, struct results *results) {
    struct repository repository = {0};
    struct error ignored;
    if (repository_find(&repository, folder, &ignored)) {
        results->commit = arena_text(&results->arena, repository_commit(&repository, "HEAD", &ignored));
        results->has_changes = repository_has_changes(&repository);
    }
    repository_free(&repository);
}

/* A commit runs the suite that it has, which knows how to build it. One from before there was a suite runs today's. */
static bool run_in_copy(const struct revisions *revisions, bool is_earlier, const char *folder,
                        struct run_options *options, struct results *results, struct error *error) {
    char *path = is_earlier && revisions->file != NULL ? xformat("%s%s", folder, revisions->file) : NULL;
    bool has_own_plan = path != NULL && access(path, F_OK) == 0;
    struct plan own = {0};
    options->drops_missing = is_earlier && !has_own_plan;
    bool ok = !has_own_plan || plan_load(&own, path, revisions->plan->path, error);
    own.build = revisions->build != NULL ? revisions->build : own.build;
    ok = ok && ((is_earlier && access(folder, F_OK) != 0) ||
                suite_run(has_own_plan ? &own : revisions->plan, folder, options, results, error));
    plan_free(&own);
    free(path);
    return ok;
}

bool revisions_run(struct revisions *revisions, const char *commit, const char *label, struct run_options options,
                   struct results *results, struct error *error) {
    struct repository *repository = &revisions->repository;
    const char *copy = scratch_path(&revisions->scratch, "tree");
    char *folder = xformat("%s/%s", copy, repository->prefix);
    options.relocation = (struct relocation){repository->root, copy};
    bool ok = results_create(results, label, error) && repository_copy(repository, commit, copy, error) &&
              run_in_copy(revisions, commit != NULL, folder, &options, results, error);
    commit != NULL ? (void)(results->commit = arena_text(&results->arena, commit))
                   : revision_describe(repository->root, results);
    folder_remove(copy);
    free(folder);
    return ok || fail_within(error, "%s", label);
}
