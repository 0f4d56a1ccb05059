#include "report/gate.h"

#include "base/text.h"
#include "profile/regions.h"
#include "profile/statistics.h"
#include "profile/steadiness.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#define DIGITS "0123456789"
#define TO_TEST_CLOCK "let a plain `tally compare` test the clock's part"

/* With these, all the arithmetic is exact in 128 bits. */
enum { MOST_DIGITS = 18, MOST_DECIMALS = 9 };

typedef unsigned __int128 wide;

static bool parse_limit(struct threshold *threshold, const char *text, struct error *error) {
    const char *number = text + (*text == '+');
    size_t whole = strspn(number, DIGITS);
    bool has_point = number[whole] == '.' || number[whole] == ',';
    const char *fraction = number + whole + has_point;
    size_t decimals = strspn(fraction, DIGITS);
    const char *unit = fraction + decimals + strspn(fraction + decimals, " ");
    bool is_percent = strcmp(unit, "%") == 0;
    if (whole + decimals == 0 || (!is_percent && *unit != '\0')) {
        return fail(error, "'%s' is not a limit; give a percentage such as 0.5%%, or an amount such as +1000", text);
    }
    if (number[whole] == ',' && decimals == 3 && whole > 0 && *number != '0') {
        return fail(error, "the comma in '%s' could mark decimals or thousands; use a point, or nothing", text);
    }
    if (whole + decimals > MOST_DIGITS || decimals > MOST_DECIMALS) {
        return fail(error, "'%s' has too many digits", text);
    }
    threshold->divisor = is_percent ? 100 : 0;
    for (size_t i = 0; i < whole + decimals; i++) {
        threshold->amount = threshold->amount * 10 + (i < whole ? number[i] : fraction[i - whole]) - '0';
        threshold->divisor *= i < whole ? 1 : 10;
    }
    if (!is_percent && threshold->amount != 0 && (has_point || *text != '+')) {
        return fail(error, "'%s' has no unit; write %s%% for a percentage, or +N for a whole amount", text, number);
    }
    snprintf(threshold->limit, sizeof threshold->limit, "%s%.*s%s%.*s%s",
             !is_percent  ? "+"
             : whole == 0 ? "0"
                          : "",
             (int)whole, number, decimals > 0 ? "." : "", (int)decimals, fraction, unit);
    return true;
}

bool threshold_parse(struct threshold *threshold, const char *text, struct error *error) {
    *threshold = (struct threshold){0};
    char *copy = xstrdup(text);
    char *limit = copy;
    char *separator = strrchr(copy, '=') != NULL ? strrchr(copy, '=') : strrchr(copy, ':');
    if (separator != NULL) {
        *separator = '\0';
        limit = separator + 1;
        snprintf(threshold->event, sizeof threshold->event, "%s", text_trim(copy));
    }
    bool ok = parse_limit(threshold, text_trim(limit), error);
    free(copy);
    return ok;
}

bool threshold_covers(const struct threshold *threshold, const char *event, bool is_first_event) {
    return *threshold->event == '\0' ? is_first_event
                                     : strcmp(threshold->event, "any") == 0 || strcmp(threshold->event, event) == 0;
}

bool threshold_is_exceeded(const struct threshold *threshold, uint64_t before, uint64_t after) {
    if (after <= before) {
        return false;
    }
    return threshold->divisor == 0 ? after - before > threshold->amount
                                   : (wide)(after - before) * threshold->divisor > (wide)before * threshold->amount;
}

bool gate_check_run(const struct profile *profile, bool ignore_failure, struct error *error) {
    if (profile->exit_signal != 0) {
        return fail(error, "the program was killed by signal %d", profile->exit_signal);
    }
    if (!profile->complete) {
        const char **warnings = profile->remarks[REMARK_WARNING];
        return fail(error, "the profile is incomplete%s%s", warnings != NULL ? ": " : "",
                    warnings != NULL ? warnings[0] : "");
    }
    if (profile->events[0].unmeasured == NULL && profile->events[0].total == 0) {
        return fail(error, "nothing was measured: the total of %s is 0", profile->events[0].name);
    }
    return profile->exit_code == 0 || ignore_failure ||
           fail(error, "the program exited with status %d; if that is expected, add --ignore-failure",
                profile->exit_code);
}

/* A region that is only in the new profile is a new benchmark, but one that stopped running would pass for a gain. */
static const char *find_idle_region(struct gate *gate, const struct diff *diff, const struct diff_listing *regions) {
    for (size_t i = 0; i < arrlenu(regions->rows); i++) {
        const struct diff_row *row = &regions->rows[i];
        for (int side = OLD; side < SIDES && !region_is_of_other_threads(row->name); side++) {
            if (row->costs[side] != NULL ? row->numbers[side] == 0 : side == NEW && gate->thresholds != NULL) {
                return arena_format(&gate->arena, "%s: the region '%s' never ran", diff->labels[side], row->name);
            }
        }
    }
    return NULL;
}

/* Such a program does less when the code is slower, so a regression would pass for a gain. */
static const char *find_timed_harness(struct gate *gate, const struct diff *diff) {
    for (int side = OLD; side < SIDES; side++) {
        const char *harness = profile_timed_harness(diff->profiles[side]);
        if (harness != NULL) {
            return arena_format(&gate->arena,
                                "%s: %s decides by the clock how much work to do, so slower code would not count as "
                                "more; run it with `tally bench`, or give it a fixed number of iterations%s",
                                diff->labels[side], harness,
                                profile_clock_is(diff->profiles[side], CLOCK_SETS_WORK) ? "" : ", and " TO_TEST_CLOCK);
        }
    }
    return NULL;
}

bool gate_lacks_runs(const struct profile *profile) {
    return arrlenu(profile->events[0].runs) < 2 && profile_likely_noise(profile) != 0;
}

static void add_region_runs(uint64_t **runs, const struct profile *profile, const char *name, uint32_t event) {
    uint32_t row = name != NULL ? profile_find_region(profile, name) : PROFILE_NONE;
    for (size_t i = 0; row != PROFILE_NONE && i < arrlenu(profile->regions[row].runs); i++) {
        if (i == arrlenu(*runs)) {
            arrput(*runs, 0);
        }
        (*runs)[i] += profile->regions[row].runs[i][event];
    }
}

/* An stb_ds array of the subject's amount in each run, or NULL if its noise is unknown. What cannot vary is as good as
 * run twice. */
static uint64_t *list_runs(const struct diff *diff, int side, const struct diff_event *event,
                           const struct gate_failure *subject) {
    const struct profile *profile = diff->profiles[side];
    uint64_t *runs = NULL;
    if (subject->name == NULL) {
        for (size_t i = 0; i < arrlenu(event->sides[side]->runs); i++) {
            arrput(runs, event->sides[side]->runs[i]);
        }
    } else if (subject->scope == region_listing.singular) {
        add_region_runs(&runs, profile, subject->name, event->index[side]);
        add_region_runs(&runs, profile, subject->together_with, event->index[side]);
    }
    if (arrlenu(runs) > 1) {
        return runs;
    }
    arrfree(runs);
    if (profile_likely_noise(profile) == 0 ||
        (!gate_lacks_runs(profile) && profile_event_spread(event->sides[side]) == 0)) {
        arrput(runs, subject->amounts[side]);
        arrput(runs, subject->amounts[side]);
    }
    return runs;
}

/* The list that a rise over its limit belongs in. */
static struct gate_failure **weigh(struct gate *gate, const struct diff *diff, const struct diff_event *event,
                                   const struct gate_failure *subject) {
    uint64_t *before = list_runs(diff, OLD, event, subject);
    uint64_t *after = list_runs(diff, NEW, event, subject);
    struct gate_failure **list = &gate->failures;
    if (before == NULL || after == NULL) {
        unsigned noise = MAX(profile_likely_noise(diff->profiles[OLD]), profile_likely_noise(diff->profiles[NEW]));
        struct threshold likely = {.amount = noise, .divisor = 100};
        list = threshold_is_exceeded(&likely, subject->amounts[OLD], subject->amounts[NEW]) ? list : &gate->unmeasured;
    } else {
        struct estimate rise = statistics_difference(before, after);
        bool is_counted = event->sides[NEW]->source == SOURCE_EXACT || event->sides[NEW]->source == SOURCE_SIMULATED;
        bool rose = rise.value > 0 && (is_counted ? statistics_counts_differ(before, after) : rise.value > rise.margin);
        list = rose ? list : &gate->within_noise;
    }
    arrfree(before);
    arrfree(after);
    return list;
}

static void test(struct gate *gate, const struct diff *diff, const struct threshold *threshold,
                 const struct diff_event *event, struct gate_failure subject) {
    if (threshold_is_exceeded(threshold, subject.amounts[OLD], subject.amounts[NEW])) {
        subject.limit = threshold->limit;
        struct gate_failure **list = weigh(gate, diff, event, &subject);
        subject.name = subject.together_with != NULL
                           ? arena_format(&gate->arena, "%s and its other threads", subject.together_with)
                           : arena_text(&gate->arena, subject.name);
        arrput(*list, subject);
    }
}

static uint64_t region_amount(const struct diff *diff, int side, const struct diff_event *event, const char *name) {
    uint32_t row = profile_find_region(diff->profiles[side], name);
    return row != PROFILE_NONE ? diff->profiles[side]->regions[row].cost[event->index[side]] : 0;
}

/* A timer thread's few instructions can double by chance, and work may have been handed to other threads for the first
 * time. So a row that was next to nothing beside its region is tested together with it. */
static void test_other_threads(struct gate *gate, const struct diff *diff, const struct threshold *threshold,
                               const struct diff_event *event, const char *name, const char *region) {
    enum { NEXT_TO_NOTHING = 1000 };
    struct gate_failure subject = {region_listing.singular, name, event->name};
    uint64_t own = region_amount(diff, OLD, event, region);
    subject.together_with = region_amount(diff, OLD, event, name) <= own / NEXT_TO_NOTHING ? region : NULL;
    for (int side = OLD; side < SIDES; side++) {
        subject.amounts[side] = region_amount(diff, side, event, name) +
                                (subject.together_with != NULL ? region_amount(diff, side, event, region) : 0);
    }
    if (profile_find_region(diff->profiles[OLD], region) != PROFILE_NONE &&
        region_amount(diff, NEW, event, name) > region_amount(diff, OLD, event, name)) {
        test(gate, diff, threshold, event, subject);
    }
}

static void test_rows(struct gate *gate, const struct diff *diff, const struct threshold *threshold,
                      const struct diff_event *event, const struct diff_listing *listing) {
    for (size_t i = 0; event->in_rows && i < arrlenu(listing->rows); i++) {
        const struct diff_row *row = &listing->rows[i];
        const char *region = listing->kind == &region_listing ? region_served_by(row->name, &gate->arena) : NULL;
        if (region != NULL) {
            test_other_threads(gate, diff, threshold, event, row->name, region);
        }
        if (region != NULL || row->numbers[OLD] == 0 || row->numbers[NEW] == 0) {
            continue;
        }
        uint64_t before = diff_amount(row, event, OLD);
        if (listing->kind == &opcode_listing) { /* rounded up, so that rounding alone never fails */
            before = ((wide)before * row->numbers[NEW] + row->numbers[OLD] - 1) / row->numbers[OLD];
        }
        test(gate, diff, threshold, event,
             (struct gate_failure){
                 listing->kind->singular, row->name, event->name, NULL, {before, diff_amount(row, event, NEW)}});
    }
}

static bool apply(struct gate *gate, const struct diff *diff, const struct threshold *threshold,
                  const struct diff_listing parts[2], struct error *error) {
    bool is_any = strcmp(threshold->event, "any") == 0;
    const struct diff_event *chosen =
        is_any || *threshold->event == '\0' ? diff->events : diff_find_event(diff, threshold->event, error);
    for (const struct diff_event *event = diff->events; event < arrend(diff->events); event++) {
        if (is_any || event == chosen) {
            test(gate, diff, threshold, event,
                 (struct gate_failure){
                     "total", NULL, event->name, NULL, {event->sides[OLD]->total, event->sides[NEW]->total}});
            test_rows(gate, diff, threshold, event, &parts[0]);
            test_rows(gate, diff, threshold, event, &parts[1]);
        }
    }
    return chosen != NULL || fail_within(error, "--fail-above");
}

bool gate_judge(struct gate *gate, const struct diff *diff, bool ignore_failure, struct error *error) {
    struct diff_listing parts[2] = {0};
    bool ok = diff_listing_build(&parts[0], diff, &region_listing, error) &&
              diff_listing_build(&parts[1], diff, &opcode_listing, error);
    for (int side = OLD; side < SIDES && gate->problem == NULL; side++) {
        struct error cause;
        if (!gate_check_run(diff->profiles[side], ignore_failure, &cause)) {
            gate->problem = arena_format(&gate->arena, "%s: %s", diff->labels[side], cause.message);
        }
    }
    gate->problem = gate->problem != NULL ? gate->problem : find_timed_harness(gate, diff);
    gate->problem = gate->problem != NULL ? gate->problem : find_idle_region(gate, diff, &parts[0]);
    for (size_t i = 0; ok && i < arrlenu(gate->thresholds); i++) {
        ok = apply(gate, diff, &gate->thresholds[i], parts, error);
    }
    if (gate->problem == NULL && gate->failures == NULL && gate->unmeasured != NULL) {
        gate->problem = arena_format(&gate->arena,
                                     "%s rose by more than %s, but the counts can vary and the noise was not measured; "
                                     "compare them with --runs 5, or save both with it",
                                     gate->unmeasured->event, gate->unmeasured->limit);
    }
    if (gate->problem == NULL && gate->failures == NULL && gate->thresholds != NULL &&
        profiles_suggest_timed_loop(diff->profiles[OLD], diff->profiles[NEW])) {
        gate->problem = "the new program read the clock less often, as a benchmark does that sets its iterations by "
                        "the clock when the code is slower; " TO_TEST_CLOCK;
    }
    diff_listing_free(&parts[0]);
    diff_listing_free(&parts[1]);
    return ok;
}

void gate_free(struct gate *gate) {
    arrfree(gate->failures);
    arrfree(gate->within_noise);
    arrfree(gate->unmeasured);
    arena_free(&gate->arena);
}
