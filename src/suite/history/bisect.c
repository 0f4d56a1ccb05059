#include "suite/history/bisect.h"

#include "base/interrupt.h"
#include "suite/bare.h"

#include <math.h>
#include <string.h>

static double amount_in(const struct bisection *bisection, const struct results *results) {
    return benchmark_per_iteration(results_find(results, bisection->name), bisection->event);
}

/* Free the results even if this fails. */
static bool try_commit(struct bisection *bisection, const char *commit, struct results *results, struct error *error) {
    struct repository *repository = &bisection->revisions->repository;
    const char *label = bare_git(&repository->arena, repository->root, error, "log", "--no-show-signature", "-1",
                                 "--format=%h %s", commit, "--", NULL);
    if (label == NULL || !revisions_run(bisection->revisions, commit, label, bisection->options, results, error)) {
        return false;
    }
    const struct benchmark *benchmark = results_find(results, bisection->name);
    if (isnan(amount_in(bisection, results))) {
        return fail(error, "%s: it has no %s of %s%s%s", label, bisection->event, bisection->name,
                    benchmark != NULL && benchmark->message != NULL ? ": " : "",
                    benchmark != NULL && benchmark->message != NULL ? benchmark->message : "");
    }
    bisection->tell(
        arena_format(&repository->arena, "%.15g at %s", round(100 * amount_in(bisection, results)) / 100, label));
    return true;
}

/* A commit goes with the side that it is nearer to, so the search follows the larger part of the change. */
static bool search(struct bisection *bisection, const char **commits, struct error *error) {
    struct results *sides = bisection->sides;
    size_t low = 0, high = arrlenu(commits);
    bool *is_broken = xcalloc(high + 1, sizeof *is_broken);
    while (!interrupt_is_pending()) {
        size_t middle = high;
        for (size_t i = low; i < high; i++) {
            bool is_nearer = middle == high || labs((long)(2 * i - low - high)) < labs((long)(2 * middle - low - high));
            middle = !is_broken[i] && is_nearer ? i : middle;
        }
        if (middle == high) {
            break;
        }
        struct results tried = {0};
        struct error cause;
        if ((is_broken[middle] = !try_commit(bisection, commits[middle], &tried, &cause))) {
            bisection->tell(cause.message);
            results_free(&tried);
            continue;
        }
        double amount = amount_in(bisection, &tried);
        int side = fabs(amount - amount_in(bisection, &sides[OLD])) < fabs(amount - amount_in(bisection, &sides[NEW]))
                       ? OLD
                       : NEW;
        results_free(&sides[side]);
        sides[side] = tried;
        *(side == OLD ? &low : &high) = middle + (side == OLD);
    }
    bisection->untested = high - low;
    free(is_broken);
    return !interrupt_is_pending() || fail(error, "the search was interrupted");
}

bool bisect(struct bisection *bisection, const char *old, const char *new, struct error *error) {
    struct repository *repository = &bisection->revisions->repository;
    const char *first = repository_commit(repository, old, error);
    const char *last = first != NULL ? repository_commit(repository, new, error) : NULL;
    char *list = last != NULL
                     ? bare_git(&repository->arena, repository->root, error, "rev-list", "--reverse", "--first-parent",
                                "--ancestry-path", arena_format(&repository->arena, "%s..%s", first, last), "--", NULL)
                     : NULL;
    if (list == NULL || (*list == '\0' && !fail(error, "%s does not lead to %s", old, new))) {
        return false;
    }
    const char **commits = NULL;
    for (const char *commit; (commit = strsep(&list, "\n"), list != NULL);) {
        arrput(commits, commit);
    }
    bisection->options.filters = NULL;
    arrput(bisection->options.filters, bisection->name);
    bool ok = try_commit(bisection, first, &bisection->sides[OLD], error);
    bisection->options.baseline = &bisection->sides[OLD];
    ok = ok && try_commit(bisection, last, &bisection->sides[NEW], error) &&
         (amount_in(bisection, &bisection->sides[OLD]) != amount_in(bisection, &bisection->sides[NEW]) ||
          fail(error, "%s has the same %s at both ends; what changed is not in the repository", bisection->name,
               bisection->event)) &&
         search(bisection, commits, error);
    arrfree(commits);
    return ok;
}

void bisection_free(struct bisection *bisection) {
    arrfree(bisection->options.filters);
    results_free(&bisection->sides[OLD]);
    results_free(&bisection->sides[NEW]);
}
