#include "report/diff.h"

#include "profile/merge.h"
#include "profile/script.h"
#include "profile/statistics.h"
#include "report/diff_causes.h"
#include "report/figures.h"

#include <math.h>
#include <string.h>

/* The formula of --cache and each version of the cost model have their own idea of a cycle. */
static bool is_of_two_models(const struct diff *diff, const char *event) {
    const char *old = profile_fact(diff->profiles[OLD], FACT_COST_MODEL);
    const char *new = profile_fact(diff->profiles[NEW], FACT_COST_MODEL);
    return strcmp(old != NULL ? old : "", new != NULL ? new : "") != 0 &&
           (strcmp(event, CYCLES_EVENT) == 0 || strcmp(event, "mispredictions") == 0 || cause_of_event(event) != NULL);
}

static void pair_events(struct diff *diff) {
    const struct profile *old = diff->profiles[OLD];
    const struct profile *new = diff->profiles[NEW];
    for (uint32_t i = 0; i < arrlenu(old->events); i++) {
        uint32_t j = profile_find_event(new, old->events[i].name);
        if (j == PROFILE_NONE || old->events[i].unmeasured != NULL || new->events[j].unmeasured != NULL) {
            continue;
        }
        struct diff_event event = {old->events[i].name,
                                   {&old->events[i], &new->events[j]},
                                   {i, j},
                                   i < old->row_events && j < new->row_events};
        if (is_of_two_models(diff, event.name)) {
            if (strcmp(event.name, CYCLES_EVENT) == 0) {
                arrput(diff->warnings, CYCLES_EVENT " is left out: the profiles have it from different models");
            }
        } else if (profile_events_alike(event.sides[OLD], event.sides[NEW])) {
            arrput(diff->events, event);
        } else {
            arrput(diff->warnings,
                   arena_format(&diff->arena, "%s is left out: its source or sampling period differs", event.name));
        }
    }
}

static void warn_of_differences(struct diff *diff) {
    const struct profile *old = diff->profiles[OLD];
    for (size_t i = 0; i < arrlenu(old->facts); i++) {
        const char *plural = fact_plural(old->facts[i].key);
        const char *other = profile_fact(diff->profiles[NEW], old->facts[i].key);
        if (plural != NULL && other != NULL && strcmp(other, old->facts[i].value) != 0) {
            arrput(diff->warnings,
                   arena_format(&diff->arena,
                                "the profiles are from different %s, which can change the counts: old %s, new %s",
                                plural, old->facts[i].value, other));
        }
    }
    for (int side = OLD; side < SIDES; side++) {
        const char **own = diff->profiles[side]->remarks[REMARK_WARNING];
        for (size_t i = 0; i < arrlenu(own); i++) {
            arrput(diff->warnings, arena_format(&diff->arena, "%s: %s", diff->labels[side], own[i]));
        }
    }
}

const struct diff_event *diff_find_event(const struct diff *diff, const char *name, struct error *error) {
    for (size_t i = 0; i < arrlenu(diff->events); i++) {
        if (strcmp(diff->events[i].name, name) == 0) {
            return &diff->events[i];
        }
    }
    for (int side = OLD; side < SIDES; side++) {
        uint32_t event;
        if (!find_measured_event(diff->profiles[side], name, &event, error)) {
            fail_within(error, "%s", diff->labels[side]);
            return NULL;
        }
    }
    fail(error, "the two profiles did not measure %s in the same way", name);
    return NULL;
}

bool diff_begin(struct diff *diff, const struct report_options *options, struct error *error) {
    pair_events(diff);
    if (diff->events == NULL) {
        return fail(error, "%s (from `tally %s`) and %s (from `tally %s`) have no event in common", diff->labels[OLD],
                    diff->profiles[OLD]->collector, diff->labels[NEW], diff->profiles[NEW]->collector);
    }
    warn_of_differences(diff);
    diff->images = images_pair(diff->profiles, &diff->arena);
    diff->functions = functions_pair(diff->profiles, &diff->images, &diff->arena);
    diff->lead = diff_has_causes(diff) ? diff_find_event(diff, CYCLES_EVENT, error) : &diff->events[0];
    for (size_t i = arrlenu(options->events); diff->lead != NULL && i-- > 0;) {
        diff->lead =
            strcmp(options->events[i], "all") != 0 ? diff_find_event(diff, options->events[i], error) : diff->lead;
    }
    diff->by_inclusive = options->sort != NULL && strcmp(options->sort, "inclusive") == 0;
    bool has_scripts = diff->profiles[OLD]->script != NULL && diff->profiles[NEW]->script != NULL;
    if (diff->by_inclusive && !diff_has_calls(diff) && !has_scripts) {
        return fail(error, "--sort inclusive needs a call graph in both profiles; run the programs with --calls");
    }
    if (diff->lead != NULL && options->sort != NULL && !diff->by_inclusive) {
        diff->lead = diff_find_event(diff, options->sort, error);
    }
    if (diff->lead != NULL && diff->lead->in_rows && has_scripts) {
        diff->script = arena_allocate(&diff->arena, sizeof *diff->script);
        *diff->script = (struct diff){{diff->profiles[OLD]->script, diff->profiles[NEW]->script},
                                      {diff->labels[OLD], diff->labels[NEW]}};
        bool ok = diff_begin(diff->script, &(struct report_options){.sort = diff->lead->name}, error);
        diff->script->by_inclusive = diff->by_inclusive;
        diff->by_inclusive &= diff_has_calls(diff);
        return ok;
    }
    return diff->lead != NULL;
}

void diff_free(struct diff *diff) {
    if (diff->script != NULL) {
        diff_free(diff->script);
    }
    arrfree(diff->events);
    arrfree(diff->warnings);
    function_pairing_free(&diff->functions);
    arena_free(&diff->arena);
}

/* Addresses mean nothing across builds, so there the nameless functions of an image are one row. */
const char *diff_function_name(const struct diff *diff, int side, uint32_t image, const char *name,
                               struct arena *arena) {
    const char *offset = name_offset(name, diff->profiles[side]->images[image].name);
    if (offset != NULL) {
        return diff->images.same_build[side][image]
                   ? arena_format(arena, "%s%s", diff->images.keys[side][image], offset)
                   : "(functions without names)";
    }
    char *copy = arena_text(arena, name);
    name_make_stable(copy);
    return function_pairing_name(&diff->functions, diff->images.keys[side][image], copy);
}

/* The row, under names that the other profile would use too. */
static struct diff_row describe(struct diff_listing *listing, const struct diff *diff, int side,
                                const struct listing_row *row) {
    const struct listing_kind *kind = listing->kind;
    struct diff_row described = {0};
    if (row->image != PROFILE_NONE) {
        described.image = diff->images.keys[side][row->image];
        described.is_jit = diff->profiles[side]->images[row->image].kind == IMAGE_JIT;
    }
    if (kind == &image_listing) {
        return (struct diff_row){.name = described.image};
    }
    bool is_function = listing_is_by_function(kind) || kind == &call_listing;
    described.name = is_function ? diff_function_name(diff, side, row->image, row->name, &listing->arena)
                                 : arena_text(&listing->arena, row->name);
    if (listing_is_by_line(kind) && row->image != PROFILE_NONE) {
        described.context =
            diff_function_name(diff, side, row->image, row->labels[LINE_FUNCTION_LABEL], &listing->arena);
    } else if (kind == &call_listing) {
        described.context =
            diff_function_name(diff, side, row->caller_image, row->labels[CALL_CALLER], &listing->arena);
    } else if (kind == &mnemonic_listing) {
        described.context = row->labels[0];
    }
    return described;
}

struct by_name {
    char *key;
    size_t value;
};

static void add_side(struct diff_listing *listing, const struct diff *diff, int side, const struct listing *source,
                     struct by_name **known) {
    const struct profile *profile = diff->profiles[side];
    bool is_line = listing_is_by_line(listing->kind);
    bool has_amount = listing->kind == &region_listing || listing->kind == &opcode_listing;
    for (size_t i = 0; i < arrlenu(source->rows); i++) {
        const struct listing_row *row = &source->rows[i];
        struct diff_row described = describe(listing, diff, side, row);
        char *key = xformat("%s\n%s\n%s\n%zu", described.image != NULL ? described.image : "",
                            described.context != NULL ? described.context : "", described.name,
                            is_line ? (size_t)row->numbers[0] * SIDES + side : 0);
        ptrdiff_t found = shgeti(*known, key);
        if (found < 0) {
            shput(*known, key, arrlenu(listing->rows));
            arrput(listing->rows, described);
        }
        free(key);
        struct diff_row *sum = found < 0 ? &arrlast(listing->rows) : &listing->rows[(*known)[found].value];
        if (sum->costs[side] == NULL) {
            sum->costs[side] = arena_allocate(&listing->arena, profile->row_events * sizeof(uint64_t));
        }
        profile_add_cost(profile, (uint64_t *)sum->costs[side], row->cost);
        sum->inclusive[side] = listing->kind == &opcode_listing && source->has_inclusive ? row->inclusive : NULL;
        sum->numbers[side] = is_line || has_amount ? row->numbers[0] : 0;
    }
}

static int compare_texts(const char *a, const char *b) {
    return strcmp(a != NULL ? a : "", b != NULL ? b : "");
}

static int compare_rows(const void *left, const void *right) {
    const struct diff_row *a = left;
    const struct diff_row *b = right;
    int order = a->dearer != b->dearer ? ORDER(b->dearer, a->dearer) : ORDER(b->rank, a->rank);
    order = order != 0 ? order : ORDER(a->height, b->height);
    order = order != 0 ? order : strcmp(a->name, b->name);
    order = order != 0 ? order : compare_texts(a->image, b->image);
    order = order != 0 ? order : compare_texts(a->context, b->context);
    order = order != 0 ? order : ORDER(a->id, b->id);
    return order != 0 ? order : ORDER(a->numbers[NEW], b->numbers[NEW]);
}

double diff_per_execution(const struct diff_row *row, const struct diff_event *event, int side, bool is_inclusive) {
    const uint64_t *cost = is_inclusive ? row->inclusive[side] : row->costs[side];
    return cost != NULL && row->numbers[side] != 0 ? (double)cost[event->index[side]] / (double)row->numbers[side]
                                                   : NAN;
}

static double how_much_dearer(const struct diff_row *row, const struct diff_event *event) {
    double most = 0;
    for (int is_inclusive = 0; is_inclusive < 2; is_inclusive++) {
        double each =
            diff_per_execution(row, event, NEW, is_inclusive) - diff_per_execution(row, event, OLD, is_inclusive);
        most = fmax(most, fabs(each) * (double)row->numbers[NEW]); /* fmax ignores NaN */
    }
    return most;
}

void diff_rank_by_change(struct diff_listing *listing, const struct diff *diff) {
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        int64_t change = diff_change(&listing->rows[i], diff->lead);
        listing->rows[i].rank = change < 0 ? -(uint64_t)change : (uint64_t)change;
        listing->rows[i].dearer = listing->kind == &opcode_listing ? how_much_dearer(&listing->rows[i], diff->lead) : 0;
    }
}

static bool add_sides(struct diff_listing *listing, const struct diff *diff, struct error *error) {
    struct by_name *known = NULL;
    sh_new_arena(known);
    bool ok = true;
    for (int side = OLD; ok && side < SIDES; side++) {
        struct listing source;
        ok = listing_build_from(&source, listing->kind, diff->profiles[side], error) ||
             fail_within(error, "%s", diff->labels[side]);
        add_side(listing, diff, side, &source, &known);
        listing->note = source.note != NULL ? arena_text(&listing->arena, source.note) : listing->note;
        listing_free(&source);
    }
    shfree(known);
    return ok;
}

bool diff_listing_build(struct diff_listing *listing, const struct diff *diff, const struct listing_kind *kind,
                        struct error *error) {
    if (diff->script != NULL &&
        (listing_is_of_scripts(kind, diff->profiles[OLD]) || listing_is_of_scripts(kind, diff->profiles[NEW]))) {
        return diff_listing_build(listing, diff->script, kind, error);
    }
    *listing = (struct diff_listing){.kind = kind};
    if (kind->is_of_scripts && !profile_is_of_scripts(diff->profiles[OLD])) {
        return true;
    }
    bool ok = kind == &context_listing || add_sides(listing, diff, error);
    if (!diff->lead->in_rows) {
        return ok;
    }
    if (listing_is_by_line(kind)) {
        diff_align_lines(listing, diff);
    }
    if (kind == &context_listing) {
        diff_list_contexts(listing, diff);
    } else if (kind == &call_listing) {
        diff_rank_calls(listing, diff);
    } else if (listing_is_by_function(kind) && diff->by_inclusive) {
        diff_make_inclusive(listing, diff);
    } else {
        diff_rank_by_change(listing, diff);
    }
    arrsort(listing->rows, compare_rows);
    return ok;
}

void diff_listing_free(struct diff_listing *listing) {
    arrfree(listing->rows);
    arrfree(listing->contexts);
    arena_free(&listing->arena);
}

bool diff_listing_is_approximate(const struct diff_listing *listing, const struct diff *diff) {
    bool (*is_inexact)(const struct profile *) =
        listing->kind == &context_listing ? profile_has_merged_contexts : profile_has_inexact_calls;
    return (listing->kind == &call_listing || listing->is_inclusive) &&
           (is_inexact(diff->profiles[OLD]) || is_inexact(diff->profiles[NEW]));
}

const char *diff_row_status(const struct diff *diff, const struct diff_row *row) {
    if (row->costs[OLD] == NULL || row->costs[NEW] == NULL) {
        return row->costs[OLD] == NULL ? "new" : "vanished";
    }
    if (row->dearer != 0) {
        return "changed";
    }
    for (size_t i = 0; i < arrlenu(diff->events); i++) {
        if (diff->events[i].in_rows && diff_change(row, &diff->events[i]) != 0) {
            return "changed";
        }
    }
    return "same";
}

const char *diff_context_title(const struct listing_kind *kind) {
    return listing_is_by_line(kind)                            ? "function"
           : kind == &call_listing || kind == &context_listing ? "caller"
           : kind == &mnemonic_listing                         ? "class"
                                                               : NULL;
}

bool diff_has_calls(const struct diff *diff) {
    return diff->profiles[OLD]->contexts != NULL && diff->profiles[NEW]->contexts != NULL;
}

bool diff_has_runs(const struct diff *diff) {
    return arrlenu(diff->lead->sides[OLD]->runs) > 1 && arrlenu(diff->lead->sides[NEW]->runs) > 1;
}

bool diff_is_beyond_noise(const struct diff_event *event) {
    struct estimate difference = statistics_difference(event->sides[OLD]->runs, event->sides[NEW]->runs);
    return fabs(difference.value) > difference.margin ||
           statistics_lie_apart(event->sides[OLD]->runs, event->sides[NEW]->runs);
}
