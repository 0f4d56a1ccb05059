#include "cli/suite_options.h"
#include "cli/suite_outputs.h"
#include "report/page/html.h"
#include "suite/history/bisect.h"
#include "suite/history/views.h"
#include "suite/views.h"

#include <string.h>

enum { USUAL_COMMITS = 100 };

struct request {
    const char *folder, *event, *commit, *between;
    uint64_t commits;
    struct threshold limit; /* its text is empty if none was given */
    struct suite_options suite;
    struct outputs outputs;
    struct history history;
    struct trends trends;
};

static bool option_limit(void *field, const char *text, struct error *error) {
    return threshold_parse(field, text, error);
}

#define FIELD(name) offsetof(struct request, name)

static const struct option_row history_options[] = {
    {"store", 0, "FOLDER", "where the history is (" HISTORY_FOLDER ")", option_text, FIELD(folder)},
    {"event", 0, "EVENT", "the event to follow (instructions)", option_text, FIELD(event)},
    {"last", 0, "N", "look at the last N commits (100), or all", option_top, FIELD(commits)},
    {"fail-above", 0, "LIMIT", "exit with 1 if small rises have added up to more than this", option_limit,
     FIELD(limit)},
    {"html", 0, "FILE", "also write a self-contained page of charts", option_text, FIELD(outputs.html_path)},
    {"commit", 0, "REV", "for add: the commit that the results are of", option_text, FIELD(commit)},
    {"between", 0, "OLD..NEW", "for bisect: where to search (around the largest step)", option_text, FIELD(between)},
    {0},
};

/* ---- Trends ---- */

static bool find_trends(struct request *request, char *const *patterns, size_t count, struct error *error) {
    request->trends = (struct trends){&request->history, request->event,
                                      .creep_limit = *request->limit.limit != '\0' ? &request->limit : NULL};
    for (size_t i = 0; i < count; i++) {
        arrput(request->trends.patterns, patterns[i]);
    }
    return history_load(&request->history, request->folder, request->commits, error) &&
           trends_find(&request->trends, error);
}

static bool write_page(const struct request *request, struct error *error) {
    struct output output;
    if (request->outputs.html_path == NULL) {
        return true;
    }
    if (!outputs_open(&request->outputs, &output, request->outputs.html_path, &html_output, error)) {
        return false;
    }
    trends_write_page(&request->trends, output.stream);
    return output_commit(&output, error);
}

static bool show(struct request *request, struct invocation *invocation, struct error *error) {
    const struct trends *trends = &request->trends;
    struct document document = {0};
    if (!find_trends(request, invocation->arguments, invocation->count, error)) {
        return false;
    }
    trends_add_to_document(trends, &request->outputs.report, &document);
    bool ok = outputs_write_json(&request->outputs, trends_write_json, trends, error) && write_page(request, error) &&
              outputs_write_document(&request->outputs, &document, error);
    for (const struct trend *trend = trends->list; trend < arrend(trends->list); trend++) {
        if (trend->creeps && trends->creep_limit != NULL &&
            arrlast(trend->points).place + 1 == arrlenu(trends->commits)) {
            print_message(arena_format(&document.arena, "%s: small rises have added up to more than %s", trend->name,
                                       request->limit.limit));
            invocation->status = STATUS_GATE_FAILED;
        }
    }
    document_free(&document);
    return ok;
}

/* ---- Adding and exporting ---- */

static bool add(struct request *request, struct invocation *invocation, struct error *error) {
    bool ok = true;
    for (int i = 0; ok && i < invocation->count; i++) {
        struct results results = {0};
        ok = results_load(&results, invocation->arguments[i], error) &&
             history_add(request->folder, &results, request->commit, error);
        results_free(&results);
    }
    return ok;
}

static bool export(struct request *request, struct invocation *invocation, struct error *error) {
    const struct exporter *exporter = exporter_find(invocation->arguments[0], error);
    struct history *history = &request->history;
    bool ok = exporter != NULL && (invocation->count > 1 || history_load(history, request->folder, 1, error));
    for (int i = 1; ok && i < invocation->count; i++) {
        struct results results = {0};
        arrput(history->records, (struct record){0});
        ok = results_load(&results, invocation->arguments[i], error) &&
             record_of_results(&arrlast(history->records), &results, error);
        results_free(&results);
    }
    return ok && (history->warnings == NULL || fail(error, "%s", history->warnings[0])) &&
           exporter_write(exporter, history->records, arrlenu(history->records), request->event, stdout, error);
}

/* ---- Bisecting ---- */

static bool choose_ends(struct request *request, char **name, const char *ends[SIDES], struct error *error) {
    if (request->between != NULL) {
        const char *dots = strstr(request->between, "..");
        if (dots == NULL || dots == request->between) {
            return fail(error, "--between: '%s' is not OLD..NEW", request->between);
        }
        ends[OLD] = arena_format(&request->history.arena, "%.*s", (int)(dots - request->between), request->between);
        ends[NEW] = dots[2] != '\0' ? dots + 2 : "HEAD";
        return true;
    }
    if (!find_trends(request, name, 1, error)) {
        return false;
    }
    const struct trend *trend = request->trends.list;
    if (arrlen(request->trends.list) > 1 || trend->largest_step == NULL) {
        return fail(error,
                    trend->largest_step == NULL ? "%s has no step in the history; give --between OLD..NEW"
                                                : "'%s' matches several benchmarks; name one",
                    *name);
    }
    *name = (char *)trend->name;
    ends[OLD] = trend_before(trend, trend->largest_step)->record->commit;
    ends[NEW] = trend->largest_step->record->commit;
    return true;
}

/* A limit of nothing has the verdict name the lines of any rise in the event that is followed. */
static bool show_step(struct request *request, struct bisection *bisection, struct threshold *limits,
                      struct error *error) {
    struct verdicts verdicts = {
        {&bisection->sides[OLD], &bisection->sides[NEW]}, limits, .has_only_these_limits = true};
    struct document document = {0};
    bool ok = verdicts_judge(&verdicts, error);
    if (ok) {
        document_add(&document, BLOCK_HEADING, "%s changed at %s", bisection->name, bisection->sides[NEW].label);
        if (bisection->untested > 0) {
            document_add(&document, BLOCK_WARNING,
                         "or at one of the %zu commits before it, which could not be measured", bisection->untested);
        }
        verdicts_add_changes(&verdicts, request->event, &document);
    }
    ok = ok && outputs_write_json(&request->outputs, verdicts_write_json, &verdicts, error) &&
         outputs_write_document(&request->outputs, &document, error);
    document_free(&document);
    verdicts_free(&verdicts);
    return ok;
}

static bool find_step(struct request *request, struct invocation *invocation, struct error *error) {
    struct revisions revisions = {0};
    struct bisection bisection = {&revisions, .event = request->event, .tell = print_message};
    struct threshold *limits = NULL;
    const char *ends[SIDES] = {0};
    bool ok = limits_parse(&limits, arena_format(&request->history.arena, "%s=+0", request->event), error) &&
              choose_ends(request, invocation->arguments, ends, error) &&
              suite_options_load(&request->suite, invocation->arguments + 1, limits, error) &&
              suite_options_open_revisions(&request->suite, &revisions, error);
    bisection.name = invocation->arguments[0];
    bisection.options = request->suite.run;
    bisection.options.filters = NULL;
    ok = ok && bisect(&bisection, ends[OLD], ends[NEW], error);
    revisions_close(&revisions);
    ok = ok && show_step(request, &bisection, limits, error);
    bisection_free(&bisection);
    arrfree(limits);
    return ok;
}

/* ---- The command ---- */

static const struct verb {
    const char *name, *needs; /* the first operand, if there must be one */
    bool (*run)(struct request *request, struct invocation *invocation, struct error *error);
} verbs[] = {
    {"show", NULL, show},
    {"add", "the results that `tally bench -o` saved", add},
    {"bisect", "the name of a benchmark", find_step},
    {"export", "bencher or github-action-benchmark", export},
};

static bool run_verb(struct request *request, struct invocation *invocation, struct error *error) {
    const struct verb *verb = verbs;
    for (size_t i = 0; invocation->count > 0 && i < COUNT_OF(verbs); i++) {
        if (strcmp(verbs[i].name, invocation->arguments[0]) == 0) {
            verb = &verbs[i];
            invocation->arguments++;
            invocation->count--;
            break;
        }
    }
    return (verb->needs == NULL || invocation->count > 0 ||
            fail(error, "`tally history %s` needs %s", verb->name, verb->needs)) &&
           (verb->run == find_step || invocation->watched_given == NULL ||
            fail(error, "--%s is for `tally history bisect`", invocation->watched_given)) &&
           outputs_limit_formats(&request->outputs, error) && outputs_prepare(&request->outputs, invocation, error) &&
           verb->run(request, invocation, error);
}

static bool run_history(struct invocation *invocation, struct error *error) {
    struct request request = {HISTORY_FOLDER, .commits = USUAL_COMMITS};
    const struct option_group groups[] = {{history_options, &request},
                                          {format_options, &request.outputs},
                                          {basic_output_options, &request.outputs},
                                          SUITE_OPTIONS(&request.suite),
                                          {0}};
    invocation->watched = suite_options;
    bool ok = options_parse(invocation, groups, 0, error);
    const char *limited = *request.limit.event != '\0' ? request.limit.event : NULL;
    request.event = request.event != NULL ? request.event : limited != NULL ? limited : "instructions";
    ok = ok &&
         (limited == NULL || strcmp(limited, request.event) == 0 ||
          fail(error, "--event and --fail-above name different events")) &&
         run_verb(&request, invocation, error);
    arrfree(request.trends.patterns);
    trends_free(&request.trends);
    history_free(&request.history);
    outputs_free(&request.outputs);
    suite_options_free(&request.suite);
    return ok;
}

const struct command history_command = {
    .name = "history",
    .summary = "keep a suite's results by commit, and show their trends",
    .operands =
        "[[show] [BENCHMARK...] | add RESULTS... | bisect BENCHMARK [-- COMMAND...] | export TOOL [RESULTS...]]",
    .help = "Examples:\n"
            "  tally history add new.tally               keep what `tally bench -o new.tally` saved\n"
            "  tally history --html history.html         trends, steps and slow creep\n"
            "  tally history parse                       one benchmark, commit by commit\n"
            "  tally history bisect parse                build and run commits, to find the one that made a step\n"
            "  tally history export bencher              the last commit's figures; also github-action-benchmark\n"
            "\n"
            "The options from --file on are those of `tally bench`, and are for bisect.\n",
    .run = run_history,
};
