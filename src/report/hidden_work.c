#include "report/hidden_work.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

/* Roughly how many instructions run in the time of one. */
static const struct {
    const char *event;
    double instructions;
} weights[] = {{"syscalls", 1000}, {"atomics", 30}, {"divisions", 15}, {"rep_iterations", 0.125}};

/* A jump is by this share of the event, and weighs this share of the instructions. */
static const double least_jump = 0.25, least_weight = 0.05;

/* `row` is a region's, or NULL for the totals. */
static double amount_of(const struct diff_row *row, const struct diff_event *event, int side) {
    return (double)(row != NULL ? diff_amount(row, event, side) : event->sides[side]->total);
}

/* A jump also outweighs the change in instructions, and is not just in step with it. */
static bool has_jumped(const struct diff *diff, const struct diff_row *row, const struct diff_event *event,
                       double weight) {
    double old = amount_of(row, event, OLD), change = amount_of(row, event, NEW) - old;
    double instructions = amount_of(row, diff->lead, OLD);
    double shown = (amount_of(row, diff->lead, NEW) - instructions) * copysign(1, change);
    return change != 0 && fabs(change) >= least_jump * old && fabs(change) * weight >= least_weight * instructions &&
           fabs(change) * weight > 2 * fabs(shown) && fabs(change) * instructions > 2 * shown * old &&
           (row != NULL || !diff_has_runs(diff) || diff_is_beyond_noise(event));
}

static const char *jumps_of(const struct diff *diff, const struct diff_row *row, struct arena *arena) {
    const char *text = NULL;
    for (size_t i = 0; i < COUNT_OF(weights); i++) {
        struct error absent;
        const struct diff_event *event = diff_find_event(diff, weights[i].event, &absent);
        if (event != NULL && event->in_rows && has_jumped(diff, row, event, weights[i].instructions)) {
            char old[COUNT_TEXT_SIZE], new[COUNT_TEXT_SIZE];
            text = arena_format(arena, "%s%s%s %s from %s to %s", text != NULL ? text : "", text != NULL ? " and " : "",
                                event->name, amount_of(row, event, NEW) > amount_of(row, event, OLD) ? "rose" : "fell",
                                text_count((uint64_t)amount_of(row, event, OLD), old),
                                text_count((uint64_t)amount_of(row, event, NEW), new));
        }
    }
    return text;
}

const char *hidden_work_text(const struct diff *diff, struct arena *arena) {
    if (strcmp(diff->lead->name, "instructions") != 0 || !diff->lead->in_rows) {
        return NULL;
    }
    const char *text = jumps_of(diff, NULL, arena);
    const struct profile *old = diff->profiles[OLD], *new = diff->profiles[NEW];
    for (size_t i = 0; text == NULL && i < arrlenu(old->regions); i++) {
        uint32_t other = profile_find_region(new, old->regions[i].name);
        if (other != PROFILE_NONE) {
            text = jumps_of(diff, &(struct diff_row){.costs = {old->regions[i].cost, new->regions[other].cost}}, arena);
            text = text != NULL ? arena_format(arena, "%s in region %s", text, old->regions[i].name) : NULL;
        }
    }
    return text;
}
