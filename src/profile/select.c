#include "profile/select.h"

#include "base/text.h"
#include "profile/calls.h"
#include "profile/corrections.h"
#include "profile/inlining.h"
#include "profile/instructions.h"
#include "profile/merge.h"
#include "profile/names.h"
#include "profile/sites.h"
#include "profile/steadiness.h"

#include <fnmatch.h>
#include <string.h>

enum { IMAGES_IN_MESSAGE = 8 };

/* A name as a table shortened it: each "…" stands for any text, and the rest for itself. */
static bool shortened_matches(const char *shortened, const char *text) {
    static const char ellipsis[] = "…";
    if (strstr(shortened, ellipsis) == NULL) {
        return false;
    }
    char *glob = xcalloc(2 * strlen(shortened) + 1, 1);
    for (char *out = glob; *shortened != '\0';) {
        if (strncmp(shortened, ellipsis, strlen(ellipsis)) == 0) {
            *out++ = '*';
            shortened += strlen(ellipsis);
            continue;
        }
        if (strchr("*?[\\", *shortened) != NULL) {
            *out++ = '\\';
        }
        *out++ = *shortened++;
    }
    bool matches = fnmatch(glob, text, 0) == 0;
    free(glob);
    return matches;
}

bool pattern_matches(const char *pattern, const char *text) {
    return strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0 || shortened_matches(pattern, text);
}

static bool part_matches(const char *pattern, const char *start, const char *end) {
    char *part = xformat("%.*s", (int)(end - start), start);
    bool matches = pattern_matches(pattern, part);
    free(part);
    return matches;
}

/* Of "int ns::f[abi:x]<int>(int)", tries "int ns::f[abi:x]<int>", "ns::f[abi:x]<int>" and "ns::f". */
static bool matches_before_parameters(const char *pattern, const char *name) {
    const char *word = name;
    const char *word_end = name;
    int depth = 0;
    for (const char *next = name; *next != '\0'; next++) {
        if (depth == 0 && *next == '(' && next > word && strchr(":.", next[-1]) == NULL) {
            word = next[-1] == '>' ? word : name; /* only a template shows its return type */
            return part_matches(pattern, name, next) || (word != name && part_matches(pattern, word, next)) ||
                   (word_end != next && word_end > word && part_matches(pattern, word, word_end));
        }
        depth += strchr("<[(", *next) != NULL;
        word = depth == 0 && *next == ' ' ? next + 1 : word;
        word_end = depth == 0 ? next + 1 : word_end;
        depth -= strchr(">])", *next) != NULL;
    }
    return false;
}

static bool spelling_matches(const char *pattern, const char *name) {
    size_t size = strlen(pattern);
    /* The name of an operator need not have its brackets in pairs. */
    return pattern_matches(pattern, name) || (size > 0 && strncmp(pattern, name, size) == 0 && name[size] == '(') ||
           matches_before_parameters(pattern, name);
}

bool function_name_matches(const char *pattern, const char *name) {
    if (spelling_matches(pattern, name)) {
        return true;
    }
    char *stable = xstrdup(name);
    name_make_stable(stable);
    bool matches = strcmp(stable, name) != 0 && spelling_matches(pattern, stable);
    free(stable);
    return matches;
}

bool function_matches(const char *pattern, const struct profile_function *function) {
    bool matches = function_name_matches(pattern, function->name);
    for (size_t i = 0; !matches && i < arrlenu(function->aliases); i++) {
        matches = function_name_matches(pattern, function->aliases[i]);
    }
    return matches;
}

static bool any_matches(const char *const *patterns, const struct profile_function *function) {
    for (size_t i = 0; i < arrlenu(patterns); i++) {
        if (function_matches(patterns[i], function)) {
            return true;
        }
    }
    return false;
}

static bool image_matches(const char *const *patterns, const struct profile_image *image) {
    for (size_t i = 0; i < arrlenu(patterns); i++) {
        if (pattern_matches(patterns[i], image->name) ||
            (image->path != NULL && pattern_matches(patterns[i], image->path))) {
            return true;
        }
    }
    return false;
}

bool selection_filters(const struct selection *selection) {
    return selection->only_images != NULL || selection->exclude_images != NULL || selection->only_functions != NULL ||
           selection->exclude_functions != NULL;
}

void selection_free(struct selection *selection) {
    arrfree(selection->only_images);
    arrfree(selection->exclude_images);
    arrfree(selection->only_functions);
    arrfree(selection->exclude_functions);
    arrfree(selection->groups);
    arrfree(selection->own_source.own);
    arrfree(selection->own_source.not_own);
}

static bool is_excluded(const struct profile *profile, const struct selection *selection,
                        const struct profile_function *function) {
    return image_matches(selection->exclude_images, &profile->images[function->image]) ||
           any_matches(selection->exclude_functions, function);
}

static bool is_selected(const struct profile *profile, const struct selection *selection,
                        const struct profile_function *function) {
    const struct profile_image *image = &profile->images[function->image];
    return (selection->only_images == NULL || image_matches(selection->only_images, image)) &&
           (selection->only_functions == NULL || any_matches(selection->only_functions, function)) &&
           !is_excluded(profile, selection, function);
}

/* The profile as patterns see it. The original may still be saved, so it stays as it is. */
static const struct profile *as_selected(const struct selection *selection, const struct profile *profile) {
    if (!selection->inlined || (selection->only_functions == NULL && selection->exclude_functions == NULL)) {
        return profile;
    }
    struct merger copier = {0};
    struct error ignored; /* profile_select will meet it too */
    if (profile->expanded == NULL && merger_add(&copier, profile, &ignored)) {
        profile_expand_inlined(copier.sum, &ignored);
        ((struct profile *)profile)->expanded = copier.sum;
    }
    merger_free(&copier);
    return profile->expanded != NULL ? profile->expanded : profile;
}

void selection_sum(const struct selection *selection, const struct profile *profile, uint64_t *sum) {
    profile = as_selected(selection, profile);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        if (is_selected(profile, selection, &profile->functions[i])) {
            profile_add_cost(profile, sum, profile->functions[i].cost);
        }
    }
}

static bool fail_empty(const struct profile *profile, struct error *error) {
    char *names = NULL;
    for (size_t i = 0; i < arrlenu(profile->images) && i <= IMAGES_IN_MESSAGE; i++) {
        text_append_item(&names, i < IMAGES_IN_MESSAGE ? profile->images[i].name : "...");
    }
    fail(error, "the filters select nothing that ran; the images are: %s", names != NULL ? names : "none");
    free(names);
    return false;
}

/* What was measured for the whole run cannot be split. */
static void drop_unsplit(struct profile *profile) {
    if (profile_had_threads(profile) && profile_likely_noise(profile) == NOISE_OF_RACES) {
        profile_remark(profile, REMARK_VARIES, VARIES_THREADS);
    }
    arrfree(profile->threads);
    arrfree(profile->processes);
    profile_clear_groups(profile);
    for (struct profile_event *event = profile->events; event < profile->events + profile->row_events; event++) {
        arrfree(event->runs);
        event->runs = event->filtered_runs;
        event->filtered_runs = NULL;
    }
    profile_remark(profile, REMARK_NOTE, "Filtered: the totals are those of the selected functions.");
    if (profile->regions != NULL || profile->opcodes != NULL || arrlenu(profile->events) > profile->row_events) {
        profile_remark(profile, REMARK_NOTE, "Filters do not apply to regions, opcodes or figures of the whole run.");
    }
}

static void zero_unselected(struct profile *profile, const bool *selected) {
    size_t cost_size = profile->row_events * sizeof(uint64_t);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        if (!selected[i]) {
            for (uint32_t event = 0; event < profile->row_events; event++) {
                profile->events[event].filtered_out += profile->functions[i].cost[event];
            }
            memset(profile->functions[i].cost, 0, cost_size);
            profile_packed_free(&profile->functions[i].instructions);
        }
    }
    profile_sum_functions(profile);
}

struct context_choice {
    bool is_within;  /* a selected function */
    bool is_entry;   /* and its parent is not */
    bool keeps_cost; /* it is within, and not excluded */
};

/* One for each context. Free it. */
static struct context_choice *choose_contexts(const struct profile *profile, const struct selection *selection) {
    struct {
        bool selected, excluded;
    } *functions = xcalloc(arrlenu(profile->functions), sizeof *functions);
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        functions[i].selected = is_selected(profile, selection, &profile->functions[i]);
        functions[i].excluded = is_excluded(profile, selection, &profile->functions[i]);
    }
    struct context_choice *choices = xcalloc(arrlenu(profile->contexts), sizeof *choices);
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        const struct profile_context *context = &profile->contexts[i];
        bool was_within = context->parent != PROFILE_NONE && choices[context->parent].is_within;
        bool is_within = was_within || functions[context->function].selected;
        choices[i] = (struct context_choice){is_within, is_within && !was_within,
                                             is_within && !functions[context->function].excluded};
    }
    free(functions);
    return choices;
}

bool selection_adds_region(const struct selection *selection, const struct profile *profile) {
    return profile->contexts != NULL && (selection->only_images != NULL || selection->only_functions != NULL);
}

/* What several functions cost together follows only from the tree. */
static void correct_if_one_is_chosen(const struct profile *profile, const struct selection *selection, uint64_t *sum) {
    uint32_t chosen = PROFILE_NONE;
    for (uint32_t i = 0; hmlenu(profile->corrections) != 0 && i < arrlenu(profile->functions); i++) {
        bool selected = is_selected(profile, selection, &profile->functions[i]);
        if ((selected && chosen != PROFILE_NONE) || is_excluded(profile, selection, &profile->functions[i])) {
            return;
        }
        chosen = selected ? i : chosen;
    }
    profile_apply_correction(profile, (struct correction_target){PROFILE_NONE, chosen, PROFILE_NONE}, sum);
}

void selection_sum_within(const struct selection *selection, const struct profile *profile, uint64_t *sum) {
    if (!selection_adds_region(selection, profile)) {
        return;
    }
    profile = as_selected(selection, profile);
    struct context_choice *choices = choose_contexts(profile, selection);
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        if (choices[i].keeps_cost) {
            profile_add_cost(profile, sum, profile->contexts[i].cost);
        }
    }
    correct_if_one_is_chosen(profile, selection, sum);
    free(choices);
}

static void narrow_contexts(struct profile *profile, const struct selection *selection, const bool *selected) {
    call_graph_narrow(profile, selected);
    struct context_choice *choices = choose_contexts(profile, selection);
    struct profile_region chosen = {.cost = profile_new_cost(profile)};
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        const struct profile_context *context = &profile->contexts[i];
        if (!choices[i].keeps_cost) {
            memset(context->cost, 0, profile->row_events * sizeof(uint64_t));
        }
        chosen.entries += choices[i].is_entry ? context->calls : 0;
        profile_add_cost(profile, chosen.cost, context->cost);
    }
    if (selection_adds_region(selection, profile)) {
        correct_if_one_is_chosen(profile, selection, chosen.cost);
        uint32_t row = profile_region(profile, CHOSEN_REGION);
        profile->regions[row].entries = chosen.entries != 0 ? chosen.entries : 1; /* samples count no calls */
        profile->regions[row].cost = chosen.cost;
        arrfree(profile->regions[row].runs);
        profile->regions[row].runs = profile->selected_runs;
        profile->selected_runs = NULL;
    }
    free(choices);
}

static bool filter(struct profile *profile, const struct selection *selection, struct error *error) {
    bool *selected = xcalloc(arrlenu(profile->functions), sizeof *selected);
    bool any = false;
    bool all = true;
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        selected[i] = is_selected(profile, selection, &profile->functions[i]);
        any |= selected[i] && !profile_cost_is_zero(profile, profile->functions[i].cost);
        all &= selected[i];
    }
    if (any) {
        zero_unselected(profile, selected);
        drop_unsplit(profile);
        profile_free(profile->script);
        profile_free(profile->mixed);
        profile->script = profile->mixed = NULL;
        if (profile->contexts != NULL) {
            narrow_contexts(profile, selection, selected);
        }
    }
    if (all && (selection->exclude_images != NULL || selection->exclude_functions != NULL)) {
        profile_remark(profile, REMARK_WARNING, "nothing that ran matches the patterns to exclude");
    }
    free(selected);
    return any || fail_empty(profile, error);
}

bool profile_select(struct profile *profile, const struct selection *selection, struct error *error) {
    if (profile->functions == NULL && (selection_filters(selection) || selection->groups != NULL)) {
        return fail(error, "a profile from `tally %s` has no functions to filter or group", profile->collector);
    }
    if (!profile->is_outline) {
        profile_supply_sites(profile);
    }
    profile_set_own_source(profile, &selection->own_source);
    if (selection->inlined && !profile_expand_inlined(profile, error)) {
        return false;
    }
    if (selection_filters(selection) && !filter(profile, selection, error)) {
        return false;
    }
    if (selection->groups != NULL) {
        profile_sum_groups(profile, selection->groups, arrlenu(selection->groups));
    }
    return true;
}

bool selection_check_group(const char *group, struct error *error) {
    const char *equals = strchr(group, '=');
    if (equals == NULL || equals == group || equals[1 + strspn(equals + 1, ", ")] == '\0') {
        return fail(error, "'%s' is not a name and its patterns, such as 'GC=GC_*,libgc*'", group);
    }
    return true;
}

struct group_rule {
    uint32_t group;
    const char **patterns;
};

static struct group_rule parse_group(struct profile *profile, const char *text) {
    char *name = arena_text(&profile->arena, text);
    char *patterns = strchr(name, '=');
    *patterns++ = '\0';
    struct group_rule rule = {.group = profile_group(profile, text_trim(name))};
    for (char *pattern; (pattern = strsep(&patterns, ",")) != NULL;) {
        arrput(rule.patterns, text_trim(pattern));
    }
    return rule;
}

static uint32_t group_of(struct profile *profile, const struct group_rule *rules,
                         const struct profile_function *function) {
    for (size_t i = 0; i < arrlenu(rules); i++) {
        if (any_matches(rules[i].patterns, function) ||
            image_matches(rules[i].patterns, &profile->images[function->image])) {
            return rules[i].group;
        }
    }
    return profile_group(profile, "other");
}

void profile_sum_groups(struct profile *profile, const char *const *groups, size_t count) {
    profile_clear_groups(profile);
    struct group_rule *rules = NULL;
    for (size_t i = 0; i < count; i++) {
        arrput(rules, parse_group(profile, groups[i]));
    }
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        uint32_t group = group_of(profile, rules, &profile->functions[i]);
        profile_add_cost(profile, profile->groups[group].cost, profile->functions[i].cost);
    }
    for (size_t i = 0; i < count; i++) {
        arrfree(rules[i].patterns);
    }
    arrfree(rules);
}
