#include "report/listing.h"

#include "profile/calls.h"
#include "profile/script.h"
#include "report/document.h"

#include <string.h>

struct listing_row *listing_add(struct listing *listing, const char *name, const uint64_t *cost) {
    struct listing_row row = {.name = name, .cost = cost, .image = PROFILE_NONE, .position = arrlenu(listing->rows)};
    arrput(listing->rows, row);
    return &arrlast(listing->rows);
}

/* A script's functions with their callers serve better than none. */
bool listing_is_of_scripts(const struct listing_kind *kind, const struct profile *profile) {
    bool needs_calls = kind == &call_listing || kind == &context_listing;
    return profile->script != NULL && (kind->is_of_scripts || (needs_calls && profile->contexts == NULL) ||
                                       (kind == &own_line_listing && profile_has_own_scripts(profile)));
}

bool listing_build(struct listing *listing, const struct listing_kind *kind, const struct profile *profile,
                   struct error *error) {
    if (kind == &context_listing) {
        return listing_build_from(listing, kind, profile_with_stacks(profile), error);
    }
    return listing_build_from(listing, kind, listing_is_of_scripts(kind, profile) ? profile->script : profile, error);
}

bool listing_build_from(struct listing *listing, const struct listing_kind *kind, const struct profile *profile,
                        struct error *error) {
    *listing = (struct listing){kind, profile};
    if (kind->is_of_scripts && !profile_is_of_scripts(profile)) {
        return true;
    }
    if (kind->fill_from_instructions != NULL) {
        return kind->fill_from_instructions(profile, listing, error);
    }
    kind->fill(profile, listing);
    return true;
}

bool listing_row_lacks_calls(const struct listing *listing, const struct listing_row *row) {
    if (!listing->kind->name_is_function || row->calls != 0) {
        return false;
    }
    const struct profile *profile = listing->profile;
    const struct profile_function *function = &profile->functions[row->function];
    return function->was_inlined ||
           (profile_is_of_scripts(profile) && profile->images[function->image].kind == IMAGE_JIT);
}

unsigned listing_name_flags(const struct listing_kind *kind) {
    return kind->name_is_path ? COLUMN_PATH : kind->name_is_function ? COLUMN_FUNCTION : COLUMN_NAME;
}

void listing_free(struct listing *listing) {
    arrfree(listing->rows);
    arena_free(&listing->arena);
}

static int compare_rows(const void *left, const void *right) {
    const struct listing_row *a = left;
    const struct listing_row *b = right;
    int order = a->rank != b->rank ? ORDER(b->rank, a->rank) : strcmp(a->name, b->name);
    order = order != 0 ? order : ORDER(a->numbers[0], b->numbers[0]);
    return order != 0 ? order : ORDER(a->position, b->position);
}

void listing_sort(struct listing *listing, enum listing_order order, uint32_t event) {
    for (size_t i = 0; i < arrlenu(listing->rows); i++) {
        struct listing_row *row = &listing->rows[i];
        const uint64_t *cost = order == BY_INCLUSIVE && listing->has_inclusive ? row->inclusive : row->cost;
        row->rank = order == BY_NAME ? 0 : order == BY_CALLS && listing->has_calls ? row->calls : cost[event];
    }
    arrsort(listing->rows, compare_rows);
}

static void fill_functions(const struct profile *profile, struct listing *listing) {
    listing->has_inclusive = profile->contexts != NULL;
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        const struct profile_function *function = &profile->functions[i];
        const struct call_total *total = listing->has_inclusive ? &call_graph_of(profile)->functions[i] : NULL;
        if (profile_cost_is_zero(profile, function->cost) &&
            (total == NULL || profile_cost_is_zero(profile, total->inclusive))) {
            continue;
        }
        struct listing_row *row = listing_add(listing, function->name, function->cost);
        row->image = function->image;
        row->function = i;
        row->labels[0] = profile->images[function->image].name;
        if (total != NULL) {
            row->inclusive = total->inclusive;
            row->calls = total->calls;
            listing->has_calls |= total->calls != 0;
        }
    }
}

const struct listing_kind function_listing = {
    .singular = "function",
    .plural = "functions",
    .name_is_function = true,
    .labels = {{"image", COLUMN_NAME | COLUMN_DIM}},
    .when_empty = "`tally count` and `tally sample` record them",
    .fill = fill_functions,
};

static void fill_script_functions(const struct profile *profile, struct listing *listing) {
    fill_functions(profile, listing);
    listing->has_calls = true;
    for (struct listing_row *row = listing->rows; row < arrend(listing->rows); row++) {
        row->labels[1] = profile->images[row->image].path;
        row->numbers[0] = profile->functions[row->function].address;
    }
}

const struct listing_kind script_function_listing = {
    .singular = "function",
    .plural = "script_functions",
    .name_is_function = true,
    .is_of_scripts = true,
    .labels = {{"script", COLUMN_NAME | COLUMN_DIM}, {"file", COLUMN_PATH, .is_data = true}},
    .numbers = {{"line", COLUMN_DIM | COLUMN_OPTIONAL, .is_identifier = true}},
    .when_empty = "run the program with --script; filters drop them",
    .fill = fill_script_functions,
};

static void fill_calls(const struct profile *profile, struct listing *listing) {
    const struct call_graph *graph = call_graph_of(profile);
    for (size_t i = 0; i < arrlenu(graph->edges); i++) {
        const struct call_edge *edge = &graph->edges[i];
        const struct profile_function *caller = &profile->functions[edge->caller];
        const struct profile_function *callee = &profile->functions[edge->callee];
        if (profile_cost_is_zero(profile, edge->total.inclusive)) {
            continue;
        }
        struct listing_row *row = listing_add(listing, callee->name, edge->total.inclusive);
        row->image = callee->image;
        row->function = edge->callee;
        row->caller = edge->caller;
        row->caller_image = caller->image;
        row->labels[CALL_CALLER] = caller->name;
        row->labels[CALL_CALLER_IMAGE] = profile->images[caller->image].name;
        row->labels[CALL_CALLEE_IMAGE] = profile->images[callee->image].name;
        row->calls = edge->total.calls;
        listing->has_calls |= row->calls != 0;
    }
}

const struct listing_kind call_listing = {
    .singular = "callee",
    .plural = "call_graph",
    .name_is_function = true,
    .labels = {[CALL_CALLER] = {"caller", COLUMN_FUNCTION},
               [CALL_CALLER_IMAGE] = {"caller_image", COLUMN_NAME, .is_data = true},
               [CALL_CALLEE_IMAGE] = {"image", COLUMN_NAME, .is_data = true}},
    .ignores_filters = true,
    .when_empty = "run the program with --calls",
    .fill = fill_calls,
};

static void fill_contexts(const struct profile *profile, struct listing *listing) {
    const struct call_graph *graph = call_graph_of(profile);
    listing->has_inclusive = true;
    uint32_t *ids = xcalloc(arrlenu(profile->contexts), sizeof *ids);
    for (size_t i = 0; i < arrlenu(profile->contexts); i++) {
        if (graph->is_hidden != NULL && graph->is_hidden[i]) {
            continue;
        }
        const struct profile_context *context = &profile->contexts[i];
        const struct profile_function *function = &profile->functions[context->function];
        struct listing_row *row = listing_add(listing, function->name, context->cost);
        row->image = function->image;
        row->function = context->function;
        row->labels[0] = profile->images[function->image].name;
        row->numbers[CONTEXT_ID] = ids[i] = arrlenu(listing->rows);
        row->numbers[CONTEXT_PARENT] = context->parent != PROFILE_NONE ? ids[context->parent] : 0;
        row->inclusive = graph->context_inclusive[i];
        row->calls = context->calls;
        listing->has_calls |= row->calls != 0;
    }
    free(ids);
}

const struct listing_kind context_listing = {
    .singular = "function",
    .plural = "contexts",
    .name_is_function = true,
    .labels = {{"image", COLUMN_NAME, .is_data = true}},
    .numbers = {[CONTEXT_ID] = {"id", .is_data = true}, [CONTEXT_PARENT] = {"parent", .is_data = true}},
    .when_empty = "run the program with --calls",
    .fill = fill_contexts,
};

static void fill_images(const struct profile *profile, struct listing *listing) {
    for (size_t i = 0; i < arrlenu(profile->images); i++) {
        const struct profile_image *image = &profile->images[i];
        if (!profile_cost_is_zero(profile, image->cost)) {
            struct listing_row *row = listing_add(listing, image->name, image->cost);
            row->image = i;
            row->labels[0] = image->path;
            row->labels[1] = image->build_id;
        }
    }
}

const struct listing_kind image_listing = {
    .singular = "image",
    .plural = "images",
    .labels = {{"path", COLUMN_PATH, .is_data = true}, {"build_id", COLUMN_TEXT, .is_data = true}},
    .when_empty = "`tally count` and `tally sample` record them",
    .fill = fill_images,
};

static void fill_threads(const struct profile *profile, struct listing *listing) {
    for (size_t i = 0; i < arrlenu(profile->threads); i++) {
        struct listing_row *row = listing_add(listing, profile->threads[i].name, profile->threads[i].cost);
        row->numbers[0] = profile->threads[i].pid;
        row->numbers[1] = profile->threads[i].tid;
    }
}

const struct listing_kind thread_listing = {
    .singular = "thread",
    .plural = "threads",
    .numbers = {{"pid", COLUMN_DIM, .is_identifier = true}, {"tid", COLUMN_DIM, .is_identifier = true}},
    .when_empty = "`tally count` and `tally sample` record them, and filters drop them",
    .fill = fill_threads,
};

static void fill_processes(const struct profile *profile, struct listing *listing) {
    for (size_t i = 0; i < arrlenu(profile->processes); i++) {
        struct listing_row *row = listing_add(listing, profile->processes[i].name, profile->processes[i].cost);
        row->numbers[0] = profile->processes[i].pid;
        row->numbers[1] = profile->processes[i].parent_pid;
    }
}

const struct listing_kind process_listing = {
    .singular = "process",
    .plural = "processes",
    .numbers = {{"pid", COLUMN_DIM, .is_identifier = true}, {"parent_pid", .is_data = true}},
    .when_empty = "`tally count` and `tally sample` record them, and filters drop them",
    .fill = fill_processes,
};

static void fill_regions(const struct profile *profile, struct listing *listing) {
    for (size_t i = 0; i < arrlenu(profile->regions); i++) {
        const struct profile_region *region = &profile->regions[i];
        listing_add(listing, region->name, region->cost)->numbers[0] = region->entries;
    }
}

const struct listing_kind region_listing = {
    .singular = "region",
    .plural = "regions",
    .ignores_filters = true,
    .numbers = {{"entries"}},
    .when_empty = "mark some with <tally/region.h>, or run the program with --only-in",
    .fill = fill_regions,
};

static void fill_groups(const struct profile *profile, struct listing *listing) {
    for (size_t i = 0; i < arrlenu(profile->groups); i++) {
        listing_add(listing, profile->groups[i].name, profile->groups[i].cost);
    }
}

const struct listing_kind group_listing = {
    .singular = "group",
    .plural = "groups",
    .when_empty = "name some with --group",
    .fill = fill_groups,
};

static void fill_opcodes(const struct profile *profile, struct listing *listing) {
    for (size_t i = 0; i < arrlenu(profile->opcodes); i++) {
        const struct profile_opcode *opcode = &profile->opcodes[i];
        struct listing_row *row = listing_add(listing, opcode->name, opcode->cost);
        row->numbers[0] = opcode->executions;
        row->inclusive = opcode->inclusive;
        listing->has_inclusive |= !profile_cost_is_zero(profile, opcode->inclusive);
    }
}

const struct listing_kind opcode_listing = {
    .singular = "opcode",
    .plural = "opcodes",
    .ignores_filters = true,
    .numbers = {{"executions"}},
    .when_empty = "`tally opcodes` and `tally ir` record them",
    .fill = fill_opcodes,
};
