/* Catch2, versions 2 and 3. Its benchmarks are found by running each test case. For each, one round calibrates and so
 * warms up, and the next takes the only sample.
 *
 * Compilers often inline its chronometer. Then the first and the last reading of the clock stand for that. */
#include "suite/harness.h"
#include "suite/timed.h"

#include <string.h>

/* Catch2 first reads the clock for over half a second, and then wants each round to take 1,000 readings' time. */
enum { HURRY_NS = 100000, LEAP_NS = 2000 * HURRY_NS };

#define DETAIL "Catch::Benchmark::Detail::"

static const struct edge edges[] = {
    {"BenchmarkFunction", DETAIL "BenchmarkFunction::model<*>::call(Catch::Benchmark::Chronometer) const",
     EDGE_OPEN | EDGE_SET_ARGUMENT, EDGE_CLOSE},
    {"XmlReporter", "Catch::XmlReporter::benchmark@(Preparing|Starting)(*", EDGE_ROUND},
    {"XmlReporter", "Catch::XmlReporter::@(testCase|section)Starting(*", EDGE_RENEW_HEAP},
    {"ChronometerModel", DETAIL "ChronometerModel<*>::start()", 0, EDGE_RESET},
    {"ChronometerModel", DETAIL "ChronometerModel<*>::finish()", EDGE_END | EDGE_CLOSE},
    {"clock_gettime", "clock_gettime", EDGE_HURRY | EDGE_END, EDGE_START},
};

/* ---- The user's arguments ---- */

static bool is_among(const char *word, const char *const *list) {
    size_t length = strcspn(word, "=:");
    for (; *list != NULL && (strlen(*list) != length || strncmp(*list, word, length) != 0); list++) {
    }
    return *list != NULL;
}

/* Leaves out the options that tally gives, since none may come twice. Returns whether there are words that choose test
 * cases, which it keeps if asked. */
static bool choose_words(struct trial *trial, bool keeps_choice) {
    static const char *const flags[] = {"-s",
                                        "--success",
                                        "-b",
                                        "--break",
                                        "-e",
                                        "--nothrow",
                                        "-i",
                                        "--invisibles",
                                        "-a",
                                        "--abort",
                                        "-#",
                                        "--filenames-as-tags",
                                        "--benchmark-no-analysis",
                                        "--allow-running-no-tests",
                                        NULL};
    static const char *const own[] = {"-r",
                                      "--reporter",
                                      "-o",
                                      "--out",
                                      "-v",
                                      "--verbosity",
                                      "--benchmark-samples",
                                      "--benchmark-warmup-time",
                                      "--benchmark-no-analysis",
                                      NULL};
    const char *const *word = trial->target->words;
    const char **words = NULL;
    bool has_choice = false;
    do {
        arrput(words, *word);
    } while (*++word != NULL && trial->target->is_wrapped);
    while (*word != NULL) {
        bool is_option = **word == '-';
        size_t count = 1 + (is_option && strpbrk(*word, "=:") == NULL && !is_among(*word, flags) && word[1] != NULL &&
                            *word[1] != '-');
        for (size_t i = 0; i < count && (is_option ? !is_among(*word, own) : keeps_choice); i++) {
            arrput(words, word[i]);
        }
        has_choice |= !is_option;
        word += count;
    }
    trial->words = words_keep(&trial->arena, words);
    return has_choice;
}

/* ---- Test cases. A selector is "ROUND NAME", with a round of 0 for the case as a whole. ---- */

/* Benchmarks are often hidden by their tag. Version 2 exits with the number of cases, and 3 does not know its option.
 */
static bool list_cases(struct trial *trial, struct error *error) {
    const char *choice = choose_words(trial, true) ? NULL : "~[.],[!benchmark],[benchmark]";
    trial->ignores_status = true;
    if (!trial_ask(trial, (const char *[]){"--list-test-names-only", choice, NULL}, error)) {
        return false;
    }
    trial->ignores_status = false;
    if (*trial->output == '\0' &&
        !trial_ask(trial, (const char *[]){"--list-tests", "--verbosity", "quiet", choice, NULL}, error)) {
        return false;
    }
    char *rest = trial->output;
    for (char *name; (name = trial_next_line(&rest)) != NULL;) {
        if (name[0] == '"' && name[1] == '#') {
            name[strlen(name) - 1] = '\0';
            name++;
        }
        if (*name != '\0') {
            trial_add_item(trial, name, arena_format(&trial->arena, "0 %s", name))->may_split = true;
        }
    }
    return true;
}

/* ---- Its XML, which escapes each "<" that starts no tag ---- */

static bool begins(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *name_in(struct trial *trial, const char *tag) {
    static const char *const entities[] = {"<&lt;", ">&gt;", "&&amp;", "\"&quot;"};
    const char *text = strstr(tag, " name=\"");
    text = text != NULL ? text + strlen(" name=\"") : "";
    char *name = arena_allocate(&trial->arena, strcspn(text, "\"") + 1);
    for (char *next = name; *text != '"' && *text != '\0'; next++) {
        size_t i = 0;
        while (i < COUNT_OF(entities) && !begins(text, entities[i] + 1)) {
            i++;
        }
        *next = *(i < COUNT_OF(entities) ? entities[i] : text);
        text += i < COUNT_OF(entities) ? strlen(entities[i] + 1) : 1;
    }
    return name;
}

/* A generator, or a second section, runs a benchmark again under its name. */
static void add_benchmark(struct trial *trial, const char *name, const char *selector) {
    const char *unique = name;
    for (size_t i = 0, copy = 1; i < arrlenu(trial->items); i++) {
        if (strcmp(trial->items[i].name, unique) == 0) {
            unique = arena_format(&trial->arena, "%s #%zu", name, ++copy);
        }
    }
    trial_add_item(trial, unique, selector);
}

static void list_benchmarks(struct trial *trial, const char *test_case) {
    const char **path = NULL;
    unsigned round = 0;
    arrput(path, test_case);
    for (char *rest = trial->report, *tag; (tag = strsep(&rest, "<")) != NULL;) {
        if (begins(tag, "Section ")) {
            const char *section = arena_format(&trial->arena, "%s/%s", arrlast(path), name_in(trial, tag));
            arrput(path, section);
        } else if (begins(tag, "/Section>") && arrlen(path) > 1) {
            arrpop(path);
        } else if (begins(tag, "BenchmarkResults ")) {
            round += 1 + (strstr(tag, "\" samples=\"") != NULL);
            add_benchmark(trial, arena_format(&trial->arena, "%s/%s", arrlast(path), name_in(trial, tag)),
                          arena_format(&trial->arena, "%u %s", round, test_case));
        }
    }
    arrfree(path);
}

/* ---- Benchmarks ---- */

static void plan(struct trial *trial, struct attempt *attempt) {
    char *name = NULL;
    uint32_t round = strtoul(trial->selector, &name, 10);
    attempt->stopwatch.plan = (struct counts_stopwatch_plan){
        .iterations = attempt->iterations < INT32_MAX ? attempt->iterations : INT32_MAX,
        .first_round = round != 0 ? round : UINT32_MAX,
        .last_round = round,
        .resets = attempt->seen.resets,
        .ends = attempt->number != 0 ? attempt->seen.ends : 2,
        .leap_ns = LEAP_NS,
        .hurry_ns = HURRY_NS,
    };
    choose_words(trial, false);
    trial->ignores_status = true;
    ATTEMPT_ADD_EDGES(attempt, edges);
    /* The quotes keep a name that starts with a dash from being an option. */
    ATTEMPT_ADD_ARGUMENTS(attempt, arena_format(&trial->arena, "\"%s\"", trial_escape(trial, name + 1, "\\,[]\"~*")),
                          "--reporter=xml", "--benchmark-samples=1", "--benchmark-warmup-time=0",
                          "--benchmark-no-analysis");
}

static bool conclude(struct trial *trial, struct attempt *attempt, const struct profile *profile, struct error *error) {
    const char *test_case = strchr(trial->selector, ' ') + 1;
    bool has_failed = strstr(trial->report, "success=\"false\"") != NULL || strstr(trial->report, "<failed ") != NULL;
    bool has_ended = strstr(trial->report, "</Catch") != NULL;
    if (profile->exit_code != 0 && (has_failed || !has_ended)) {
        return fail(error, "its test case fails; run that by itself to see why");
    }
    if (attempt->stopwatch.plan.last_round == 0) {
        list_benchmarks(trial, test_case);
        return true;
    }
    trial->iterations = attempt->stopwatch.plan.iterations;
    return strstr(trial->report, "<failed ") != NULL
               ? fail(error, "it threw an exception")
               : attempt->seen.ends >= 2 || timed_fail_unseen(error, DETAIL "BenchmarkFunction");
}

static bool run(struct trial *trial, struct profile **profile, struct error *error) {
    static const struct timed_harness timed = {plan, conclude, "--out"};
    return trial->selector == NULL ? list_cases(trial, error) : timed_run(&timed, trial, profile, error);
}

const struct harness catch2_harness = {"catch2", "5Catch9Benchmark6Detail17BenchmarkFunction5model", .run = run,
                                       .shares_heap = true, .follows_calls = true};
