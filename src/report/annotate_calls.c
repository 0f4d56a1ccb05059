/* What an annotated function's calls cost, whether they were made or inlined. */
#include "profile/inlining.h"
#include "profile/sites.h"
#include "report/annotate.h"
#include "report/short_names.h"

struct call_key {
    uint32_t file, line;
    uint32_t callee; /* a function, or what profile_inlined_callee gives */
    uint32_t is_inlined;
};

struct finder {
    struct annotation *annotation;
    struct {
        struct call_key key;
    } * rows;                       /* in the order of the annotation's `calls` */
    struct profile_position *chain; /* stb_ds array: the lines that the cost in hand has been added to */
};

/* Where a function was inlined into itself, or a lambda on its own line, the outer call on a line holds the inner. */
static bool is_new_in_chain(struct finder *finder, struct profile_position position) {
    for (size_t i = 0; i < arrlenu(finder->chain); i++) {
        if (finder->chain[i].file == position.file && finder->chain[i].line == position.line) {
            return false;
        }
    }
    arrput(finder->chain, position);
    return position.line != 0;
}

static struct annotated_call *call_at(struct finder *finder, struct call_key key) {
    struct annotation *annotation = finder->annotation;
    const struct profile *profile = annotation->profile;
    if (hmgeti(finder->rows, key) < 0) {
        hmputs(finder->rows, (__typeof__(*finder->rows)){key});
        struct annotated_call call = {
            key.file, key.line,
            key.is_inlined ? profile_inlined_name(profile, key.callee) : profile->functions[key.callee].name,
            .cost = arena_allocate(&annotation->arena, profile->row_events * sizeof *call.cost),
            .is_inlined = key.is_inlined};
        call.image = key.is_inlined ? NULL : profile->images[profile->functions[key.callee].image].name;
        arrput(annotation->calls, call);
    }
    return &annotation->calls[hmgeti(finder->rows, key)];
}

static void add_to_chain(struct finder *finder, struct profile_position position, const uint64_t *cost) {
    const struct profile *profile = finder->annotation->profile;
    arrclear(finder->chain);
    arrput(finder->chain, position);
    for (const struct profile_inlined_call *call; (call = profile_call_around(profile, position)) != NULL;) {
        position = call->site;
        if (is_new_in_chain(finder, position)) {
            struct call_key key = {position.file, position.line, profile_inlined_callee(profile, call), true};
            profile_add_cost(profile, call_at(finder, key)->cost, cost);
        }
    }
}

static void add_site(struct finder *finder, const struct profile_call_site *site, const struct site_total *total) {
    struct annotation *annotation = finder->annotation;
    const struct profile *profile = annotation->profile;
    if (site->position.line != 0) {
        struct annotated_call *call =
            call_at(finder, (struct call_key){site->position.file, site->position.line, site->callee, false});
        profile_add_cost(profile, call->cost, total->inclusive);
        call->count += total->calls;
        call->is_inlined |= site->is_inlined;
        call->is_recursive |= total->is_recursive;
    }
    add_to_chain(finder, site->position, total->inclusive);
    if (site->address != 0) {
        uint64_t *cost = hmget(annotation->in_calls, site->address);
        if (cost == NULL) {
            cost = arena_allocate(&annotation->arena, profile->row_events * sizeof *cost);
            hmput(annotation->in_calls, site->address, cost);
        }
        profile_add_cost(profile, cost, total->inclusive);
    }
}

static int compare_calls(const void *left, const void *right) {
    const struct annotated_call *a = left, *b = right;
    int order = ORDER(PAIR_KEY(a->file, a->line), PAIR_KEY(b->file, b->line));
    return order != 0 ? order : ORDER(b->cost[0], a->cost[0]);
}

static void shorten_names(struct annotation *annotation) {
    size_t count = arrlenu(annotation->calls);
    char **names = xcalloc(count, sizeof *names);
    for (size_t i = 0; i < count; i++) {
        names[i] = xstrdup(annotation->calls[i].name);
    }
    names_shorten(names, count, USUAL_NAME_WIDTH);
    for (size_t i = 0; i < count; i++) {
        annotation->calls[i].short_name = arena_text(&annotation->arena, names[i]);
        free(names[i]);
    }
    free(names);
}

void annotation_find_calls(struct annotation *annotation) {
    const struct profile *profile = annotation->profile;
    struct finder finder = {annotation};
    for (size_t i = 0; i < arrlenu(annotation->instructions.rows); i++) {
        const struct profile_instruction *row = &annotation->instructions.rows[i];
        add_to_chain(&finder, instruction_position(row), row->cost);
    }
    for (size_t i = 0; i < arrlenu(profile->call_sites); i++) {
        if (profile->call_sites[i].caller == annotation->function) {
            add_site(&finder, &profile->call_sites[i], &site_totals_of(profile)[i]);
        }
    }
    arrsort(annotation->calls, compare_calls);
    shorten_names(annotation);
    hmfree(finder.rows);
    arrfree(finder.chain);
}

const uint64_t *annotation_in_calls(const struct annotation *annotation, uint64_t address) {
    struct cost_by_address *costs = annotation->in_calls;
    return costs != NULL ? hmget(costs, address) : NULL;
}
