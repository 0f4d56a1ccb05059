#include "profile/division.h"

#include "profile/instructions.h"

#include <string.h>
#include <sys/param.h>

/* Contexts times parts can run to billions. So a function may have this many pieces for each context and part, and as
 * many more as its share of the cost is of SPARE_PIECES. Past that, its cheapest contexts each go whole to one part. */
enum { PIECES_EACH = 2, SPARE_PIECES = 1 << 19, LEAST_PIECES = 64 };

struct divider {
    const struct profile *profile;
    const struct division *division;
    struct instruction_list instructions;
    /* Of the current function: */
    struct {
        struct profile_position key;
    } * parts;
    uint64_t *left;                            /* stb_ds array: for each part, the cost that no context has yet */
    uint64_t all_left[PROFILE_MAX_ROW_EVENTS]; /* the sum of that */
    size_t next_part[PROFILE_MAX_ROW_EVENTS];  /* for each event, no part before this has any left */
    struct piece piece;
};

static uint64_t *left_of(struct divider *divider, struct profile_position part) {
    size_t events = divider->profile->row_events;
    ptrdiff_t index = hmgeti(divider->parts, part);
    if (index < 0) {
        index = hmlen(divider->parts);
        hmputs(divider->parts, (__typeof__(*divider->parts)){part});
        memset(arraddnptr(divider->left, events), 0, events * sizeof *divider->left);
    }
    return divider->left + index * events;
}

static void find_parts(struct divider *divider) {
    const struct profile *profile = divider->profile;
    hmfree(divider->parts);
    arrclear(divider->left);
    memset(divider->all_left, 0, sizeof divider->all_left);
    memset(divider->next_part, 0, sizeof divider->next_part);
    struct profile_position last = {0};
    uint64_t *left = NULL;
    for (size_t i = 0; i < arrlenu(divider->instructions.rows); i++) {
        const struct profile_instruction *row = &divider->instructions.rows[i];
        struct profile_position position = instruction_position(row);
        if (left == NULL || memcmp(&position, &last, sizeof last) != 0) {
            left = left_of(divider,
                           divider->division->part_of(divider->division->state, divider->piece.function, position));
            last = position;
        }
        profile_add_cost(profile, left, row->cost);
        profile_add_cost(profile, divider->all_left, row->cost);
    }
}

/* What the contexts have beyond the instructions is a part too. */
static void cover(struct divider *divider, const uint64_t *whole) {
    for (uint32_t event = 0; event < divider->profile->row_events; event++) {
        if (whole[event] > divider->all_left[event]) {
            left_of(divider, (struct profile_position){0})[event] += whole[event] - divider->all_left[event];
            divider->all_left[event] = whole[event];
        }
    }
}

static void give(struct divider *divider, size_t part, const uint64_t *cost) {
    const struct profile *profile = divider->profile;
    if (profile_cost_is_zero(profile, cost)) {
        return;
    }
    for (uint32_t event = 0; event < profile->row_events; event++) {
        divider->left[part * profile->row_events + event] -= cost[event];
        divider->all_left[event] -= cost[event];
    }
    divider->piece.position = divider->parts[part].key;
    divider->piece.cost = cost;
    divider->division->take(divider->division->state, &divider->piece);
}

/* Each part takes its share of what the parts before it have left, so the last takes all the rest. */
static void spread(struct divider *divider, const uint64_t *cost) {
    size_t events = divider->profile->row_events;
    uint64_t rest[PROFILE_MAX_ROW_EVENTS], room[PROFILE_MAX_ROW_EVENTS], amounts[PROFILE_MAX_ROW_EVENTS];
    memcpy(rest, cost, events * sizeof *rest);
    memcpy(room, divider->all_left, events * sizeof *room);
    for (size_t part = 0; part < hmlenu(divider->parts); part++) {
        for (size_t event = 0; event < events; event++) {
            uint64_t left = divider->left[part * events + event];
            amounts[event] = left != 0 ? ((__uint128_t)rest[event] * left + room[event] / 2) / room[event] : 0;
            rest[event] -= amounts[event];
            room[event] -= left;
        }
        give(divider, part, amounts);
    }
}

/* Fills the parts in order. */
static void pour(struct divider *divider, const uint64_t *cost) {
    size_t events = divider->profile->row_events;
    uint64_t rest[PROFILE_MAX_ROW_EVENTS], amounts[PROFILE_MAX_ROW_EVENTS];
    memcpy(rest, cost, events * sizeof *rest);
    for (;;) {
        size_t part = SIZE_MAX;
        for (size_t event = 0; event < events; event++) {
            size_t *next = &divider->next_part[event];
            while (rest[event] != 0 && *next < hmlenu(divider->parts) && divider->left[*next * events + event] == 0) {
                ++*next;
            }
            part = rest[event] != 0 ? MIN(part, *next) : part;
        }
        if (part >= hmlenu(divider->parts)) {
            return;
        }
        for (size_t event = 0; event < events; event++) {
            amounts[event] = MIN(rest[event], divider->left[part * events + event]);
            rest[event] -= amounts[event];
        }
        give(divider, part, amounts);
    }
}

struct member {
    uint64_t amount;
    uint32_t site_context;
};

static int dearest_first(const void *left, const void *right) {
    const struct member *a = left;
    const struct member *b = right;
    return a->amount != b->amount ? ORDER(b->amount, a->amount) : ORDER(a->site_context, b->site_context);
}

static void divide_among(struct divider *divider, struct member *members, size_t count) {
    const struct profile *profile = divider->profile;
    uint64_t whole[PROFILE_MAX_ROW_EVENTS] = {0};
    for (size_t i = 0; i < count; i++) {
        profile_add_cost(profile, whole, profile->site_contexts[members[i].site_context].cost);
    }
    cover(divider, whole);
    size_t parts = hmlenu(divider->parts);
    double share = (double)whole[0] / (double)MAX(profile_event_whole(&profile->events[0]), MAX(whole[0], 1));
    size_t room = LEAST_PIECES + PIECES_EACH * (count + parts) + (size_t)(share * SPARE_PIECES);
    if (count * parts > room) {
        qsort(members, count, sizeof *members, dearest_first);
    }
    divider->piece.is_estimate = count > 1 && parts > 1;
    for (size_t i = 0; i < count; i++) {
        divider->piece.site_context = members[i].site_context;
        ((i + 1) * parts <= room ? spread : pour)(divider, profile->site_contexts[members[i].site_context].cost);
    }
}

static void divide_whole(struct divider *divider) {
    const uint64_t *cost = divider->profile->functions[divider->piece.function].cost;
    cover(divider, cost);
    divider->piece.site_context = PROFILE_NONE;
    spread(divider, cost);
}

static bool takes_part(const struct profile *profile, const struct profile_site_context *node) {
    return !profile_cost_is_zero(profile, node->cost) &&
           !profile_cost_is_zero(profile, profile->contexts[node->context].cost);
}

/* Sorts the site contexts by function. Those of function N are from starts[N] up to starts[N + 1]. */
static struct member *list_members(const struct profile *profile, size_t *starts) {
    struct member *members = xcalloc(arrlenu(profile->site_contexts), sizeof *members);
    for (size_t i = 0; i < arrlenu(profile->site_contexts); i++) {
        const struct profile_site_context *node = &profile->site_contexts[i];
        starts[profile->call_sites[node->site].callee] += takes_part(profile, node);
    }
    for (size_t function = 1; function <= arrlenu(profile->functions); function++) {
        starts[function] += starts[function - 1];
    }
    for (size_t i = arrlenu(profile->site_contexts); i-- > 0;) {
        const struct profile_site_context *node = &profile->site_contexts[i];
        if (takes_part(profile, node)) {
            members[--starts[profile->call_sites[node->site].callee]] = (struct member){node->cost[0], i};
        }
    }
    return members;
}

bool profile_divide(const struct profile *profile, const struct division *division, struct error *error) {
    struct divider divider = {.profile = profile, .division = division};
    size_t *starts = xcalloc(arrlenu(profile->functions) + 1, sizeof *starts);
    struct member *members = list_members(profile, starts);
    bool ok = true;
    for (uint32_t i = 0; ok && i < arrlenu(profile->functions); i++) {
        ok = profile_read_instructions(profile, i, &divider.instructions) ||
             profile_fail_instructions(profile, i, error);
        divider.piece.function = i;
        find_parts(&divider);
        profile->site_contexts != NULL ? divide_among(&divider, members + starts[i], starts[i + 1] - starts[i])
                                       : divide_whole(&divider);
    }
    instruction_list_free(&divider.instructions);
    hmfree(divider.parts);
    arrfree(divider.left);
    free(members);
    free(starts);
    return ok;
}
