#include "suite/verdict.h"

#include "profile/merge.h"
#include "report/diff_causes.h"

#include <string.h>

enum { MOST_CULPRITS = 5, MOST_WARNINGS = 20 };

typedef unsigned __int128 wide;

const char *const verdict_names[VERDICT_COUNT] = {
#define X(NAME, name, fails) name,
    VERDICTS(X)
#undef X
};

static const bool verdict_is_failure[VERDICT_COUNT] = {
#define X(NAME, name, fails) fails,
    VERDICTS(X)
#undef X
};

bool verdict_fails(const struct verdicts *verdicts, const struct verdict *verdict) {
    return verdict_is_failure[verdict->kind] && !verdict->is_accepted &&
           (verdicts->is_gated || verdict->kind != VERDICT_VANISHED);
}

size_t verdicts_count_failures(const struct verdicts *verdicts) {
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(verdicts->list); i++) {
        count += verdict_fails(verdicts, &verdicts->list[i]);
    }
    return count;
}

static void add_once(struct verdicts *verdicts, const char ***list, const char *text) {
    for (size_t i = 0; i < arrlenu(*list); i++) {
        if (strcmp((*list)[i], text) == 0) {
            return;
        }
    }
    if (arrlen(*list) < MOST_WARNINGS) {
        arrput(*list, arena_text(&verdicts->arena, text));
    }
}

/* ---- Limits ---- */

/* A later limit replaces earlier ones for its event. */
static void overrule(struct threshold **limits, const struct threshold *later) {
    for (size_t i = 0; i < arrlenu(later); i++) {
        struct threshold limit = later[i];
        if (*limit.event == '\0') {
            strcpy(limit.event, "instructions"); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy): it fits */
        }
        for (ptrdiff_t earlier = arrlen(*limits); earlier-- > 0;) {
            if (strcmp((*limits)[earlier].event, limit.event) == 0) {
                arrdel(*limits, earlier);
            }
        }
        arrput(*limits, limit);
    }
}

struct threshold *verdicts_usual_limits(const struct verdicts *verdicts) {
    struct threshold *limits = NULL;
    overrule(&limits, verdicts->has_only_these_limits ? NULL : verdicts->sides[NEW]->limits);
    overrule(&limits, verdicts->limits);
    return limits;
}

/* An absolute limit is for one iteration, and the gate sees all. */
static struct threshold *limits_for(struct verdicts *verdicts, const struct benchmark *benchmark, uint64_t iterations) {
    struct threshold *limits = verdicts_usual_limits(verdicts);
    overrule(&limits, verdicts->has_only_these_limits ? NULL : benchmark->limits);
    for (size_t i = 0; i < arrlenu(limits); i++) {
        if (limits[i].divisor == 0 && __builtin_mul_overflow(limits[i].amount, iterations, &limits[i].amount)) {
            limits[i].amount = UINT64_MAX;
        }
        if (strcmp(limits[i].event, "any") != 0) {
            add_once(verdicts, &verdicts->events, limits[i].event);
        }
    }
    verdicts->is_gated |= limits != NULL;
    return limits;
}

/* ---- One benchmark ---- */

/* Rounded up, so that rounding alone never fails. */
static uint64_t scaled(uint64_t amount, uint64_t from, uint64_t to) {
    return ((wide)amount * to + from - 1) / from;
}

/* Scales what the gate reads to another number of iterations. Rows of code stay as they are. */
static void scale_totals(struct profile *profile, uint64_t from, uint64_t to) {
    for (size_t event = 0; event < arrlenu(profile->events); event++) {
        struct profile_event *totals = &profile->events[event];
        if (totals->is_peak) {
            continue;
        }
        totals->total = scaled(totals->total, from, to);
        for (size_t run = 0; run < arrlenu(totals->runs); run++) {
            totals->runs[run] = scaled(totals->runs[run], from, to);
        }
        for (size_t i = 0; event < profile->row_events && i < arrlenu(profile->regions); i++) {
            struct profile_region *region = &profile->regions[i];
            region->cost[event] = scaled(region->cost[event], from, to);
            for (size_t run = 0; run < arrlenu(region->runs); run++) {
                region->runs[run][event] = scaled(region->runs[run][event], from, to);
            }
        }
    }
}

static int compare_culprits(const void *first, const void *second) {
    const struct culprit *a = first, *b = second;
    int by_name = strcmp(a->name, b->name);
    return a->change != b->change ? ORDER(b->change, a->change) : by_name != 0 ? by_name : ORDER(a->line, b->line);
}

/* Those under a hundredth of the rise would only distract. */
static void add_culprits(struct culprit **culprits, struct verdicts *verdicts, const struct verdict *verdict,
                         const struct diff *diff, const struct listing_kind *kind) {
    const struct rise *rise = &verdict->rises[0];
    const struct diff_event *event = diff_find_event(diff, rise->event, &(struct error){0});
    struct diff_listing listing = {0};
    bool has_lines = kind != &function_listing;
    bool built = event->in_rows && diff_listing_build(&listing, diff, kind, &(struct error){0});
    for (size_t i = 0; built && i < arrlenu(listing.rows); i++) {
        const struct diff_row *row = &listing.rows[i];
        double change = (double)diff_amount(row, event, NEW) / (double)verdict->sides[NEW]->iterations -
                        (double)diff_amount(row, event, OLD) / (double)verdict->sides[OLD]->iterations;
        uint64_t line = has_lines ? row->numbers[NEW] : 0;
        if (change > (rise->amounts[NEW] - rise->amounts[OLD]) / 100 && (!has_lines || line != 0)) {
            arrput(*culprits,
                   ((struct culprit){arena_text(&verdicts->arena, row->name), line,
                                     has_lines ? arena_text(&verdicts->arena, row->context) : NULL, change}));
        }
    }
    diff_listing_free(&listing);
    arrsort(*culprits, compare_culprits);
    if (arrlen(*culprits) > MOST_CULPRITS) {
        arrsetlen(*culprits, MOST_CULPRITS);
    }
}

/* A script's own lines come with those of the native extensions that it calls. */
static void find_culprits(struct verdicts *verdicts, struct verdict *verdict, const struct diff *diff) {
    struct diff native = *diff;
    native.script = NULL;
    if (diff->script != NULL) {
        add_culprits(&verdict->lines, verdicts, verdict, diff->script, &own_line_listing);
    }
    add_culprits(&verdict->lines, verdicts, verdict, &native, &own_line_listing);
    add_culprits(&verdict->functions, verdicts, verdict, &native, &function_listing);
    double on_lines = 0, rise = verdict->rises[0].amounts[NEW] - verdict->rises[0].amounts[OLD];
    for (size_t i = 0; i < arrlenu(verdict->lines); i++) {
        on_lines += verdict->lines[i].change;
    }
    verdict->lacks_calls =
        on_lines < rise / 2 && verdict->functions != NULL && !diff_has_calls(diff) && diff->script == NULL;
}

/* A region fails with the total that it is all of, and then adds nothing. */
static void list_rises(struct verdicts *verdicts, struct verdict *verdict, const struct gate *gate, double iterations) {
    for (const struct gate_failure *failure = gate->failures; failure < arrend(gate->failures); failure++) {
        bool is_known = false;
        for (size_t i = 0; i < arrlenu(verdict->rises); i++) {
            is_known |= verdict->rises[i].part == NULL && strcmp(verdict->rises[i].event, failure->event) == 0;
        }
        struct arena *arena = &verdicts->arena;
        struct rise rise = {arena_text(arena, failure->event),
                            arena_text(arena, failure->limit),
                            arena_text(arena, failure->name),
                            {(double)failure->amounts[OLD] / iterations, (double)failure->amounts[NEW] / iterations}};
        if (!is_known) {
            arrput(verdict->rises, rise);
        }
    }
}

static void warn_of_settings(struct verdicts *verdicts, const struct profile *old, const struct profile *new) {
    for (size_t i = 0; i < arrlenu(old->facts); i++) {
        const struct profile_fact *fact = &old->facts[i];
        const char *other = profile_fact(new, fact->key);
        if (fact_is_setting(fact->key) && other != NULL && strcmp(other, fact->value) != 0) {
            char *warning = xformat("the two runs differ in their %s, which can change the counts: old %s, new %s",
                                    fact->key, fact->value, other);
            add_once(verdicts, &verdicts->warnings, warning);
            free(warning);
        }
    }
}

static bool has_changed(const struct verdict *verdict) {
    const struct benchmark *old = verdict->sides[OLD], *new = verdict->sides[NEW];
    bool changed = false;
    for (size_t i = 0; i < arrlenu(new->amounts); i++) {
        const struct amount *before = benchmark_amount(old, new->amounts[i].event);
        changed |=
            before != NULL && (wide)before->total * new->iterations != (wide) new->amounts[i].total * old->iterations;
    }
    return changed;
}

/* For each iteration. */
static const char *explain_cycles(const struct diff *diff, uint64_t iterations, struct arena *arena) {
    struct diff_causes found = {0};
    bool ok = diff_causes_find(&found, diff, &(struct error){0});
    found.change /= (int64_t)iterations;
    const char *sentence = ok && found.change > 0 ? diff_causes_sentence(&found, arena) : NULL;
    diff_causes_free(&found);
    return sentence;
}

static bool gate_profiles(struct verdicts *verdicts, struct verdict *verdict, struct profile *const profiles[SIDES],
                          struct error *error) {
    uint64_t counts[SIDES] = {verdict->sides[OLD]->iterations, verdict->sides[NEW]->iterations};
    int fewer = counts[OLD] < counts[NEW] ? OLD : NEW;
    scale_totals(profiles[fewer], counts[fewer], counts[!fewer]);
    struct threshold *limits = limits_for(verdicts, verdict->sides[NEW], counts[!fewer]);
    struct diff diff = {{profiles[OLD], profiles[NEW]}, {verdicts->sides[OLD]->label, verdicts->sides[NEW]->label}};
    struct gate gate = {limits};
    bool ok = diff_begin(&diff, &(struct report_options){0}, error) && gate_judge(&gate, &diff, false, error);
    verdict->kind = gate.problem != NULL        ? VERDICT_NOT_COMPARABLE
                    : gate.failures != NULL     ? VERDICT_OVER_LIMIT
                    : gate.within_noise != NULL ? VERDICT_NOISE
                    : has_changed(verdict)      ? VERDICT_CHANGED
                                                : VERDICT_SAME;
    verdict->message = arena_text(&verdicts->arena, gate.problem);
    if (ok && verdict->kind == VERDICT_OVER_LIMIT) {
        list_rises(verdicts, verdict, &gate, (double)counts[!fewer]);
        find_culprits(verdicts, verdict, &diff);
        verdict->message = explain_cycles(&diff, counts[NEW], &verdicts->arena);
    }
    if (verdict->kind == VERDICT_OVER_LIMIT && counts[OLD] != counts[NEW]) {
        verdict->message = arena_format(&verdicts->arena,
                                        "It ran %llu iterations, and before %llu. If their cost depends on how many "
                                        "there are, run it again with --baseline, which keeps the number.",
                                        (unsigned long long)counts[NEW], (unsigned long long)counts[OLD]);
    }
    warn_of_settings(verdicts, profiles[OLD], profiles[NEW]);
    gate_free(&gate);
    diff_free(&diff);
    arrfree(limits);
    return ok;
}

static bool compare_profiles(struct verdicts *verdicts, struct verdict *verdict, struct error *error) {
    struct profile *profiles[SIDES] = {0};
    bool ok = true;
    for (int side = OLD; ok && side < SIDES; side++) {
        profiles[side] = results_profile(verdicts->sides[side], verdict->sides[side], has_changed(verdict), error);
        ok = profiles[side] != NULL;
    }
    ok = ok && gate_profiles(verdicts, verdict, profiles, error);
    profile_free(profiles[OLD]);
    profile_free(profiles[NEW]);
    return ok || fail_within(error, "%s", verdict->name);
}

static bool is_measured(const struct benchmark *benchmark) {
    return benchmark != NULL && benchmark->outcome == OUTCOME_MEASURED;
}

static bool judge(struct verdicts *verdicts, struct verdict *verdict, struct error *error) {
    const struct benchmark *old = verdict->sides[OLD], *new = verdict->sides[NEW];
    if (is_measured(old) && is_measured(new)) {
        return compare_profiles(verdicts, verdict, error);
    }
    verdict->message = new != NULL &&new->message != NULL ? new->message : old != NULL ? old->message : NULL;
    if (new != NULL && benchmark_is_broken(new)) {
        verdict->kind = new->outcome == OUTCOME_FAILED ? VERDICT_FAILED : VERDICT_TIMED_OUT;
    } else if (benchmark_is_broken(
                   old)) { /* also where it is gone: it may have been a program whose benchmarks now seem new */
        verdict->kind = VERDICT_NO_BASELINE;
    } else {
        verdict->kind = is_measured(old) ? VERDICT_VANISHED : is_measured(new) ? VERDICT_NEW : VERDICT_SKIPPED;
    }
    verdict->is_accepted =
        verdict_is_failure[verdict->kind] && (benchmark_name_matches(verdicts->accepted, verdict->name) ||
                                              benchmark_name_matches(verdicts->sides[NEW]->accepted, verdict->name));
    return true;
}

static bool was_sought(const struct results *results, const char *name) {
    return (results->filters == NULL || benchmark_name_matches(results->filters, name)) &&
           !benchmark_name_matches(results->left_to_others, name);
}

bool verdict_check_iterations(struct profile *const profiles[SIDES], struct error *error) {
    const char *old = profile_fact(profiles[OLD], FACT_ITERATIONS), *new = profile_fact(profiles[NEW], FACT_ITERATIONS);
    return strcmp(old, new) == 0 ||
           fail(error,
                "its profiles are of %s and %s iterations; run the new version with --baseline, which keeps the number",
                old, new);
}

bool verdicts_judge(struct verdicts *verdicts, struct error *error) {
    const struct results *old = verdicts->sides[OLD], *new = verdicts->sides[NEW];
    if (old->shards != 0 && (old->shard != new->shard || old->shards != new->shards)) {
        return fail(error, "%s is only one shard; join it to the others with `tally merge`", old->label);
    }
    verdicts->is_gated = verdicts->limits != NULL || new->limits != NULL;
    add_once(verdicts, &verdicts->events, "instructions");
    for (size_t i = 0; i < arrlenu(new->benchmarks); i++) {
        const char *name = new->benchmarks[i].name;
        arrput(verdicts->list, ((struct verdict){name, {results_find(old, name), &new->benchmarks[i]}}));
    }
    for (size_t i = 0; i < arrlenu(old->benchmarks); i++) {
        if (results_find(new, old->benchmarks[i].name) == NULL && was_sought(new, old->benchmarks[i].name)) {
            arrput(verdicts->list, ((struct verdict){old->benchmarks[i].name, {&old->benchmarks[i]}}));
            verdicts->is_gated |= old->benchmarks[i].limits != NULL;
        }
    }
    bool ok = true;
    for (size_t i = 0; ok && i < arrlenu(verdicts->list); i++) {
        ok = judge(verdicts, &verdicts->list[i], error);
    }
    for (int side = OLD; side < SIDES; side++) {
        for (size_t i = 0; i < arrlenu(verdicts->sides[side]->warnings); i++) {
            add_once(verdicts, &verdicts->warnings, verdicts->sides[side]->warnings[i]);
        }
    }
    return ok;
}

void verdicts_free(struct verdicts *verdicts) {
    for (size_t i = 0; i < arrlenu(verdicts->list); i++) {
        arrfree(verdicts->list[i].rises);
        arrfree(verdicts->list[i].lines);
        arrfree(verdicts->list[i].functions);
    }
    arrfree(verdicts->list);
    arrfree(verdicts->warnings);
    arrfree(verdicts->events);
    arena_free(&verdicts->arena);
}
