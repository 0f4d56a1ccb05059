#include "cli/suite_options.h"
#include "cli/suite_outputs.h"

#include <string.h>

struct bench {
    struct suite_options suite;
    struct outputs outputs;
    const char *against, *baseline;
    struct threshold *limits; /* stb_ds arrays */
    const char **accepted;
    struct results results[SIDES];
};

static bool option_limit(void *field, const char *text, struct error *error) {
    return threshold_parse(arraddnptr(*(struct threshold **)field, 1), text, error);
}

static const struct option_row bench_options[] = {
    {"against", 0, "REV", "also build and run this git revision, and compare", option_text,
     offsetof(struct bench, against)},
    {"baseline", 0, "FILE", "compare with these saved results", option_text, offsetof(struct bench, baseline)},
    {"fail-above", 0, "LIMIT",
     "exit with 1 if any benchmark rose by more than this:\n1%, +50 or estimated_cycles=5%; can be repeated",
     option_limit, offsetof(struct bench, limits)},
    {"output", 'o', "FILE", "save the results, with each benchmark's profile", option_text,
     offsetof(struct bench, outputs.profile_path)},
    {0},
};

static bool compares(const struct bench *bench) {
    return bench->against != NULL || bench->baseline != NULL;
}

static bool check_options(const struct bench *bench, struct error *error) {
    return (bench->against == NULL || bench->baseline == NULL ||
            fail(error, "give either --against or --baseline, not both")) &&
           (compares(bench) || bench->limits == NULL ||
            fail(error, "--fail-above needs something to compare with: --against REV or --baseline FILE")) &&
           (bench->baseline == NULL || outputs_spare(&bench->outputs, bench->baseline, error));
}

/* The old version runs first, so that the new one can keep its numbers of iterations. */
static bool run_both(struct bench *bench, struct error *error) {
    struct revisions revisions;
    struct run_options options = bench->suite.run;
    const char *commit = NULL;
    bool ok = suite_options_open_revisions(&bench->suite, &revisions, error) &&
              (commit = repository_commit(&revisions.repository, bench->against, error)) != NULL &&
              revisions_run(&revisions, commit, bench->against, options, &bench->results[OLD], error);
    options.baseline = &bench->results[OLD];
    ok = ok && revisions_run(&revisions, NULL, "the working tree", options, &bench->results[NEW], error);
    revisions_close(&revisions);
    return ok;
}

static bool run_in_place(struct bench *bench, struct error *error) {
    struct suite_options *suite = &bench->suite;
    if (bench->baseline != NULL) {
        suite->run.baseline = &bench->results[OLD];
        if (!results_load(&bench->results[OLD], bench->baseline, error)) {
            return false;
        }
    }
    revision_describe(suite->folder, &bench->results[NEW]);
    return results_create(&bench->results[NEW], "this run", error) &&
           suite_run(&suite->plan, suite->folder, &suite->run, &bench->results[NEW], error);
}

/* A shard may well be empty. */
static bool check_found(const struct bench *bench, struct error *error) {
    const struct run_options *options = &bench->suite.run;
    bool found = options->shards != 0 || (options->filters != NULL && bench->results[NEW].benchmarks != NULL);
    for (size_t i = 0; i < arrlenu(bench->results[NEW].benchmarks); i++) {
        found |= bench->results[NEW].benchmarks[i].outcome != OUTCOME_SKIPPED;
    }
    return found || (options->filters == NULL && bench->results[OLD].benchmarks != NULL) ||
           fail(error, options->filters != NULL ? "no benchmark matches --filter, which takes a whole name or a glob"
                                                : "no benchmark ran");
}

static bool report(struct bench *bench, struct invocation *invocation, struct error *error) {
    const struct results *new = &bench->results[NEW];
    if (compares(bench)) {
        struct verdicts verdicts = {{&bench->results[OLD], new}, bench->limits, bench->accepted};
        return suite_outputs_gate(&bench->outputs, &verdicts, invocation, error);
    }
    for (size_t i = 0; i < arrlenu(new->benchmarks) && invocation->status == 0; i++) {
        const struct benchmark *benchmark = &new->benchmarks[i];
        if (benchmark_is_broken(benchmark) && !benchmark_name_matches(bench->accepted, benchmark->name) &&
            !benchmark_name_matches(new->accepted, benchmark->name)) {
            char *message =
                xformat("%s: %.*s", benchmark->name, (int)strcspn(benchmark->message, "\n"), benchmark->message);
            print_message(message);
            free(message);
            invocation->status = STATUS_GATE_FAILED;
        }
    }
    return suite_outputs_show(&bench->outputs, new, error);
}

static bool run_bench(struct invocation *invocation, struct error *error) {
    struct bench bench = {0};
    const struct option_group groups[] = {{bench_options, &bench},
                                          {accept_options, &bench.accepted},
                                          SUITE_OPTIONS(&bench.suite),
                                          {suite_view_options, &bench.outputs},
                                          {basic_output_options, &bench.outputs},
                                          {0}};
    bool ok = options_parse(invocation, groups, 0, error) && check_options(&bench, error) &&
              suite_outputs_prepare(&bench.outputs, invocation, error) &&
              suite_options_load(&bench.suite, invocation->arguments, bench.limits, error);
    bench.suite.run.shows_progress = !bench.outputs.quiet;
    ok = ok && (bench.against != NULL ? run_both(&bench, error) : run_in_place(&bench, error)) &&
         check_found(&bench, error) && suite_outputs_save(&bench.outputs, &bench.results[NEW], error) &&
         report(&bench, invocation, error);
    results_free(&bench.results[OLD]);
    results_free(&bench.results[NEW]);
    arrfree(bench.limits);
    arrfree(bench.accepted);
    outputs_free(&bench.outputs);
    suite_options_free(&bench.suite);
    return ok;
}

const struct command bench_command = {
    .name = "bench",
    .summary = "run a suite of benchmarks, and gate each one",
    .operands = "[-- PROGRAM [ARGUMENT...]]",
    .help = "Examples:\n"
            "  tally bench -- build/micro                the cost per iteration of each of its benchmarks\n"
            "  tally bench -o new.tally                  the suite in tally.yaml, saved for diff and report\n"
            "  tally bench --against main                build and run both versions, compare, and gate\n"
            "\n"
            "Exits with 0; with 1 if a benchmark is over its limit, vanished, crashed or timed out; and with 2 on any\n"
            "other error.\n",
    .run = run_bench,
};
