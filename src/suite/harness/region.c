/* A marked region of any command. Each entry is an iteration. The command runs once for each of its regions. */
#include "collect/exact/file.h"
#include "suite/harness.h"
#include "suite/timed.h"

#include <string.h>

static void add_regions(void *context, const struct counts_file *file, struct fold *fold) {
    (void)fold;
    struct trial *trial = context;
    for (uint32_t row = 0; row < file->header.rows[TABLE_REGIONS]; row++) {
        const char *name = counts_string(file, file->REGIONS[row].name);
        bool is_new = file->REGIONS[row].kind == REGION_MARKED && file->REGIONS[row].entries != 0;
        for (size_t i = 0; is_new && i < arrlenu(trial->items); i++) {
            is_new = strcmp(trial->items[i].name, name) != 0;
        }
        if (is_new) {
            trial_add_item(trial, name, name)->harness = &region_harness;
        }
    }
}

struct profile *regions_list(struct trial *trial, struct error *error) {
    trial->options.extension = (struct exact_extension){.fold = add_regions, .context = trial};
    struct profile *profile = trial_count(trial, NULL, error);
    trial->options.extension = (struct exact_extension){0};
    if (profile == NULL) {
        arrclear(trial->items);
    }
    return profile;
}

static void plan(struct trial *trial, struct attempt *attempt) {
    static const struct edge edges[] = {GO_MONITOR_EDGE};
    snprintf(attempt->stopwatch.plan.region, sizeof attempt->stopwatch.plan.region, "%s", trial->selector);
    ATTEMPT_ADD_EDGES(attempt, edges);
}

static bool conclude(struct trial *trial, struct attempt *attempt, const struct profile *profile, struct error *error) {
    (void)profile;
    trial->iterations = attempt->seen.iterations;
    return trial->iterations != 0 || fail(error, "the region did not run again");
}

static bool run(struct trial *trial, struct profile **profile, struct error *error) {
    static const struct timed_harness timed = {plan, conclude, .needs_no_probe = true};
    if (trial->selector != NULL) {
        return timed_run(&timed, trial, profile, error);
    }
    struct profile *whole = regions_list(trial, error);
    bool ok = whole != NULL && (arrlen(trial->items) != 0 || fail(error, "it marks no region"));
    profile_free(whole);
    return ok;
}

/* Or else the first region to call a library's function would pay for finding it. */
static const char *const variables[] = {"LD_BIND_NOW=1", NULL};

const struct harness region_harness = {
    "regions", .run = run, .env = variables, .shares_heap = true, .follows_calls = true, .runs_whole = true};
