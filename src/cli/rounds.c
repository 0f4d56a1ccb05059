#include "cli/rounds.h"

#include "cli/engine_options.h"
#include "cli/rerun.h"
#include "collect/exact/callers_world.h"
#include "collect/exact/clock_test.h"
#include "profile/merge.h"
#include "profile/parts.h"
#include "profile/statistics.h"
#include "profile/steadiness.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    STAT_ROUNDS = 10,
    MOST_ROUNDS = 15,
    USED_UP = 5, /* a first run that does this many times the work of the second was the job, not a warm-up */
};

struct side {
    const struct command_line *line;
    struct profile **runs;           /* stb_ds array of those that count */
    struct repeat_findings findings; /* of the latest */
};

struct series {
    struct rounds *rounds;
    struct side *sides;    /* stb_ds array */
    bool is_final;         /* the commands cannot usefully run again */
    bool shares_files;     /* in the latest round */
    bool order_mattered;   /* in the first, if that counts */
    unsigned made;         /* rounds, whether they count or not */
    struct profile *notes; /* holds the remarks for every side */
};

/* ---- Runs ---- */

enum visibility { SHOW_OUTPUT, SHOW_ERRORS, SHOW_NOTHING };

static struct profile *run_once(struct rounds *rounds, const struct side *side, enum visibility visibility,
                                struct error *error) {
    const char *input = rounds->input != NULL ? rounds->input : "/dev/null";
    int streams[3] = {open(input, O_RDONLY | O_CLOEXEC)};
    if (streams[STDIN_FILENO] < 0) {
        fail(error, "cannot read %s: %m", input);
        return NULL;
    }
    streams[STDOUT_FILENO] =
        visibility == SHOW_OUTPUT ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0) : open("/dev/null", O_WRONLY | O_CLOEXEC);
    streams[STDERR_FILENO] = visibility == SHOW_NOTHING ? streams[STDOUT_FILENO] : 0;
    memcpy(rounds->engine.streams, streams, sizeof streams);
    memcpy(rounds->stat.streams, streams, sizeof streams);
    char **arguments = side->line->arguments;
    struct profile *profile = rounds->use_stat ? stat_collect(arguments, &rounds->stat, error)
                                               : exact_collect(arguments, &rounds->engine, error);
    close(streams[STDIN_FILENO]);
    close(streams[STDOUT_FILENO]);
    return profile;
}

static bool find_shared_files(const struct series *series) {
    bool shares = false;
    for (size_t i = 0; i < arrlenu(series->sides); i++) {
        for (size_t other = 0; other < arrlenu(series->sides); other++) {
            shares |= i != other &&
                      footprint_affects(&series->sides[i].findings.footprint, &series->sides[other].findings.footprint);
        }
    }
    return shares;
}

static void keep_rounds(struct series *series, size_t first, size_t count) {
    for (struct side *side = series->sides; side < arrend(series->sides); side++) {
        for (size_t i = arrlenu(side->runs); i-- > 0;) {
            if (i < first || i >= first + count) {
                profile_free(side->runs[i]);
                arrdel(side->runs, i);
            }
        }
    }
}

static size_t rounds_kept(const struct series *series) {
    return series->sides != NULL ? arrlenu(arrlast(series->sides).runs) : 0;
}

/* Many commands, such as `mkdir`, work only once. That is no error if the second round was not asked for. */
static bool works_only_once(const struct series *series, const struct side *side, const struct profile *second) {
    return series->made == 1 && series->rounds->wanted == 0 &&
           (second == NULL || (!rerun_was_interrupted(second) && second->exit_code != side->runs[0]->exit_code));
}

static bool run_round(struct series *series, struct error *error) {
    struct rounds *rounds = series->rounds;
    bool shows = rounds->show_output && (series->made == 0 || rounds->wanted != 0);
    for (struct side *side = series->sides; side < arrend(series->sides); side++) {
        struct repeat_findings findings = {0};
        rounds->engine.repeat.findings = &findings;
        struct profile *profile = run_once(rounds, side, shows ? SHOW_OUTPUT : SHOW_ERRORS, error);
        rounds->engine.repeat.findings = NULL;
        footprint_free(&side->findings.footprint);
        side->findings = findings;
        if (profile != NULL) {
            arrput(side->runs, profile);
        }
        if (works_only_once(series, side, profile)) {
            profile_remark(series->notes, REMARK_NOTE, "`%s` failed when it ran again, so the first runs are compared.",
                           side->line->text);
            keep_rounds(series, 0, 1);
            series->is_final = true;
            return true;
        }
        if (profile == NULL || !gate_check_run(profile, rounds->ignore_failure, error)) {
            return fail_within(error, "%s", side->line->text);
        }
    }
    series->made++;
    series->shares_files = find_shared_files(series);
    return true;
}

static bool counted_the_same(const struct series *series, const struct profile *a, const struct profile *b) {
    const struct selection *selection = series->rounds->selection;
    bool same = true;
    for (uint32_t event = 0; event < a->row_events; event++) {
        same &= a->events[event].total == b->events[event].total;
    }
    for (size_t i = 0; same && i < parts_count(selection, a); i++) {
        same = part_amount(part_of(selection, a, i, 0), a) == part_amount(part_of(selection, a, i, 0), b);
    }
    return same;
}

/* ---- Warming up ---- */

static bool needs_warm_up(const struct series *series) {
    const struct rounds *rounds = series->rounds;
    if (rounds->use_stat || !rounds->engine.repeat.enabled) {
        return rounds->wanted == 0; /* such runs leave no footprint to go by */
    }
    bool fills_cache = false;
    for (size_t i = 0; i < arrlenu(series->sides); i++) {
        fills_cache |= footprint_fills_cache(&series->sides[i].findings.footprint);
    }
    return series->shares_files || fills_cache;
}

static bool was_used_up(const struct side *side) {
    return side->runs[0]->events[0].total / USED_UP > side->runs[1]->events[0].total;
}

/* After two builds in folders of their own, `make` has nothing to do, and it is the builds that the user meant. */
static bool first_round_was_the_job(const struct series *series) {
    bool all = !series->order_mattered && series->rounds->wanted == 0 && !series->rounds->use_stat;
    for (size_t i = 0; i < arrlenu(series->sides); i++) {
        all = all && was_used_up(&series->sides[i]);
    }
    return all;
}

static bool warm_up(struct series *series, struct error *error) {
    callers_world_set_date(&series->rounds->engine.repeat); /* or the files just written would lie in the future */
    if (!run_round(series, error)) {
        return false;
    }
    if (series->is_final) {
        return true;
    }
    if (first_round_was_the_job(series)) {
        profile_remark(series->notes, REMARK_NOTE,
                       "The commands had little left to do when they ran again, so the first runs are compared.");
        keep_rounds(series, 0, 1);
        series->is_final = true;
        return true;
    }
    for (size_t i = 0; i < arrlenu(series->sides) && !series->rounds->use_stat; i++) {
        if (was_used_up(&series->sides[i])) {
            profile_remark(series->notes, REMARK_WARNING,
                           "`%s` did most of its work in a warm-up run, which is not counted; to count that work, make "
                           "each command undo it first",
                           series->sides[i].line->text);
        }
    }
    profile_remark(series->notes, REMARK_NOTE,
                   "Each command first ran once uncounted, so that all find the same files and caches.");
    keep_rounds(series, 1, 1);
    series->order_mattered = false;
    return true;
}

/* ---- Noise ---- */

static bool may_vary(const struct series *series, const struct side *side) {
    return !series->rounds->engine.repeat.enabled || series->shares_files || profile_likely_luck(side->runs[0]) != 0;
}

static bool is_in_doubt(const struct series *series, const struct side *side, struct part part) {
    const struct profile *model = side->runs[0];
    uint64_t *before = part_amounts(part, series->sides[0].runs);
    uint64_t *after = part_amounts(part, side->runs);
    bool exceeds = false;
    for (size_t i = 0; i < arrlenu(series->rounds->thresholds); i++) {
        const struct threshold *threshold = &series->rounds->thresholds[i];
        exceeds |= threshold_covers(threshold, model->events[part.event].name, part.event == 0) &&
                   threshold_is_exceeded(threshold, statistics_median(before), statistics_median(after));
    }
    struct estimate difference = statistics_difference(before, after);
    bool seems_real = part.region == NULL && part.event == 0 && fabs(difference.value) > difference.margin;
    bool in_doubt = (exceeds || seems_real) && !statistics_counts_differ(before, after);
    arrfree(before);
    arrfree(after);
    return in_doubt;
}

/* Whether a rise is over its limit, or the headline seems real, but the runs do not yet show it clearly. */
static bool verdict_is_in_doubt(const struct series *series) {
    for (size_t i = 1; i < arrlenu(series->sides); i++) {
        const struct profile *model = series->sides[i].runs[0];
        for (size_t number = 0; number < parts_count(series->rounds->selection, model) * model->row_events; number++) {
            struct part part =
                part_of(series->rounds->selection, model, number / model->row_events, number % model->row_events);
            if (is_in_doubt(series, &series->sides[i], part)) {
                return true;
            }
        }
    }
    return false;
}

/* Whether noise could explain how a side differs from the first, in any part that does. */
static bool may_be_noise(const struct series *series, const struct side *side) {
    const struct profile *old = series->sides[0].runs[0], *new = side->runs[0];
    struct threshold noise = {.amount = MAX(profile_likely_luck(old), profile_likely_luck(new)), .divisor = 100};
    bool may = false;
    for (size_t i = 0; i < parts_count(series->rounds->selection, new); i++) {
        struct part part = part_of(series->rounds->selection, new, i, 0);
        uint64_t a = part_amount(part, old), b = part_amount(part, new);
        may |= a != b && !threshold_is_exceeded(&noise, MIN(a, b), MAX(a, b));
    }
    return may;
}

static bool needs_round(const struct series *series) {
    const struct rounds *rounds = series->rounds;
    size_t kept = rounds_kept(series);
    if (rounds->wanted != 0 || rounds->use_stat) {
        return kept < (rounds->wanted != 0 ? rounds->wanted : STAT_ROUNDS);
    }
    bool varies = false, sides_agree = true, runs_agree = true, is_close = false;
    for (const struct side *side = series->sides; side < arrend(series->sides); side++) {
        varies |= may_vary(series, side);
        is_close |= may_be_noise(series, side);
        sides_agree = sides_agree && counted_the_same(series, side->runs[0], series->sides[0].runs[0]);
        for (size_t i = 1; i < kept; i++) {
            runs_agree = runs_agree && counted_the_same(series, side->runs[0], side->runs[i]);
        }
    }
    if (kept == 1) {
        return varies && !sides_agree;
    }
    if (runs_agree) {
        return is_close && kept < NOISE_RUNS; /* a race with two outcomes often has the same one twice */
    }
    return kept < MOST_ROUNDS && (kept % NOISE_RUNS != 0 || verdict_is_in_doubt(series));
}

/* Any edit gives threads another order, so the luck of the order is part of the noise. */
static bool measure_noise(struct series *series, struct error *error) {
    struct rounds *rounds = series->rounds;
    while (!series->is_final && needs_round(series)) {
        /* Output that was shown may have cost other work than output that is discarded. */
        bool replaces_first = series->made == 1 && rounds->show_output && rounds->wanted == 0;
        rounds->engine.repeat.order = rounds->wanted == 0 && !replaces_first ? rounds_kept(series) : 0;
        if (!(replaces_first ? warm_up(series, error) : run_round(series, error))) {
            return false;
        }
    }
    rounds->engine.repeat.order = 0;
    if (rounds_kept(series) > 1 && rounds->wanted == 0 && !rounds->use_stat) {
        profile_remark(
            series->notes, REMARK_NOTE,
            "The counts can vary%s, so %zu runs of each command measured the noise. The medians are compared.",
            profile_had_threads(series->sides[0].runs[0]) ? " with the order of threads" : "", rounds_kept(series));
    }
    return true;
}

/* ---- The clock ---- */

struct clock_trial {
    struct rounds *rounds;
    const struct side *side;
};

static bool run_for_clock_test(void *context, struct profile **run, struct error *error) {
    const struct clock_trial *trial = context;
    *run = run_once(trial->rounds, trial->side, SHOW_NOTHING, error);
    int status = *run != NULL ? profile_exit_status(*run) : -1;
    if (status != profile_exit_status(trial->side->runs[0])) {
        profile_free(*run);
        *run = NULL;
    }
    return (status != 128 + SIGINT && status != 128 + SIGQUIT && status != 128 + SIGTERM && status != 128 + SIGHUP) ||
           fail(error, "%s: the program was interrupted", trial->side->line->text);
}

static bool test_clocks(struct series *series, struct error *error) {
    struct rounds *rounds = series->rounds;
    bool can_test = !series->is_final;
    for (struct side *side = series->sides; side < arrend(series->sides); side++) {
        struct clock_test test = {side->runs,         &side->findings,
                                  rounds->selection,  &rounds->engine.repeat,
                                  run_for_clock_test, &(struct clock_trial){rounds, side}};
        bool is_watched = clock_test_is_needed(&test);
        const char *verdict = is_watched ? CLOCK_WATCHED : CLOCK_HARMLESS;
        if (is_watched && can_test && !clock_test_run(&test, &verdict, error)) {
            return false;
        }
        for (size_t i = 0; i < arrlenu(side->runs); i++) {
            profile_set_fact(side->runs[i], FACT_CLOCK, verdict);
        }
        can_test &= !profile_clock_is(side->runs[0], CLOCK_SETS_WORK);
    }
    return true;
}

/* ---- The whole ---- */

static bool run_series(struct series *series, struct error *error) {
    const struct rounds *rounds = series->rounds;
    if (!run_round(series, error)) {
        return false;
    }
    series->order_mattered = series->shares_files;
    return (series->is_final || !needs_warm_up(series) || warm_up(series, error)) && measure_noise(series, error) &&
           (rounds->use_stat || !rounds->engine.repeat.enabled || test_clocks(series, error));
}

/* Measurements are averaged. Exact counts are not, so that the functions still sum to the totals. */
static struct profile *combine_runs(const struct rounds *rounds, struct profile **runs) {
    if (!rounds->use_stat) {
        return profile_from_runs(runs, arrlenu(runs), rounds->selection);
    }
    for (size_t i = 1; i < arrlenu(runs); i++) {
        stat_add_run(runs[0], runs[i]);
    }
    return runs[0];
}

bool rounds_run(struct rounds *rounds, struct profile ***profiles, const char **doubt, struct error *error) {
    struct series series = {rounds, .is_final = rounds->once, .notes = profile_new(NULL, NULL)};
    for (size_t i = 0; i < arrlenu(rounds->lines); i++) {
        arrput(series.sides, (struct side){.line = &rounds->lines[i]});
    }
    bool ok = run_series(&series, error);
    rounds->once = series.is_final;
    if (series.order_mattered) {
        *doubt = "one command used files that another changed, and they ran only once, so their order may decide the "
                 "result; give each a folder of its own";
    }
    keep_rounds(&series, 0, ok ? rounds_kept(&series) : 0);
    for (struct side *side = series.sides; side < arrend(series.sides); side++) {
        if (ok) {
            arrput(*profiles, combine_runs(rounds, side->runs));
            profile_copy_remarks(arrlast(*profiles), series.notes, REMARK_NOTE);
        }
        arrfree(side->runs);
        footprint_free(&side->findings.footprint);
    }
    if (ok) {
        profile_copy_remarks(arrlast(*profiles), series.notes, REMARK_WARNING);
    }
    arrfree(series.sides);
    profile_free(series.notes);
    return ok;
}

struct profile *rounds_count_calls(void *rounds, size_t index, bool whole) {
    struct rounds again = *(struct rounds *)rounds;
    struct error ignored;
    again.engine.only_in = whole ? NULL : again.engine.only_in;
    again.engine.settings.max_contexts = USUAL_CONTEXTS;
    struct profile *profile =
        again.once ? NULL : run_once(&again, &(struct side){.line = &again.lines[index]}, SHOW_NOTHING, &ignored);
    if (profile != NULL && !gate_check_run(profile, again.ignore_failure, &ignored)) {
        profile_free(profile);
        return NULL;
    }
    return profile;
}
