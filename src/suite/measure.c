#include "suite/measure.h"

#include "profile/merge.h"
#include "profile/script.h"
#include "profile/steadiness.h"
#include "suite/harness.h"
#include "suite/results.h"
#include "suite/toolchain.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* Whether the order of threads is all that can vary, and moved the count by less than any limit is likely to be. */
static bool has_little_luck(struct profile **runs) {
    enum { SHARE = 1000 };
    uint64_t first = runs[0]->events[0].total, second = runs[1]->events[0].total;
    return MAX(first, second) - MIN(first, second) <= (profile_likely_noise(runs[0]) == 0 ? first / SHARE : 0);
}

static bool needs_run(struct profile **runs, uint64_t wanted) {
    size_t count = arrlenu(runs);
    if (wanted != 0 || count == 0) {
        return count < (wanted != 0 ? wanted : 1);
    }
    return profile_likely_luck(runs[0]) != 0 && count < NOISE_RUNS && (count != 2 || !has_little_luck(runs));
}

static const char *path_in_original(struct arena *arena, const char *path, const struct relocation *relocation) {
    size_t length = strlen(relocation->copy);
    bool is_in_copy = path != NULL && strncmp(path, relocation->copy, length) == 0 && path[length] == '/';
    return is_in_copy ? arena_format(arena, "%s%s", relocation->original, path + length) : path;
}

/* The copy that was built is soon gone, and it is their own files that users know. A script's images are files too. */
static void move_sources_back(struct profile *profile, const struct relocation *relocation) {
    for (size_t i = 0; i < arrlenu(profile->files); i++) {
        profile->files[i].path = path_in_original(&profile->arena, profile->files[i].path, relocation);
    }
    for (size_t i = 0; profile_is_of_scripts(profile) && i < arrlenu(profile->images); i++) {
        profile->images[i].path = path_in_original(&profile->arena, profile->images[i].path, relocation);
    }
    if (profile->script != NULL) {
        move_sources_back(profile->script, relocation);
    }
}

static void describe(const struct trial *trial, struct profile *profile) {
    profile_set_fact(profile, FACT_ITERATIONS, arena_format(&profile->arena, "%" PRIu64, trial->iterations));
    if (trial->iterations > 1) {
        profile_remark(profile, REMARK_NOTE, "These are the costs of %" PRIu64 " iterations.", trial->iterations);
    }
    toolchain_describe(profile);
    if (trial->relocation->copy != NULL) {
        move_sources_back(profile, trial->relocation);
    }
}

bool measure(struct trial *trial, uint64_t runs, struct profile **profile, struct error *error) {
    struct profile **made = NULL;
    bool ok = true;
    for (uint64_t iterations = 0; ok && needs_run(made, runs); iterations = trial->iterations) {
        struct profile *next = NULL;
        trial->options.repeat.order = runs == 0 ? arrlenu(made) : 0;
        ok = trial->harness->run(trial, &next, error);
        if (next == NULL) {
            break;
        }
        if (made != NULL && profile_fact(made[0], FACT_CLOCK) != NULL) {
            profile_set_fact(next, FACT_CLOCK, profile_fact(made[0], FACT_CLOCK));
        }
        arrput(made, next);
        trial->wanted_iterations = trial->iterations;
        ok = ok && (next->events[0].total != 0 || fail(error, "nothing was counted in it")) &&
             (iterations == 0 || iterations == trial->iterations ||
              fail(error, "its number of iterations changes from run to run"));
    }
    if (runs == 0 && arrlen(made) == 2 && profile_likely_noise(made[0]) == 0) {
        profile_free(arrpop(made)); /* two runs are too few to stand for a spread */
    }
    *profile = made != NULL ? profile_from_runs(made, arrlenu(made), &(struct selection){0}) : NULL;
    arrfree(made);
    if (ok && *profile != NULL) {
        describe(trial, *profile);
    }
    return ok;
}
