#include "engine/tools/opcodes/slices.h"

#include "engine/jit/block.h"
#include "engine/jit/hooks.h"
#include "engine/record/path.h"

struct slices slices;

static const uint8_t flags_of[ENDING_COUNT] = {
    [ENDING_CALL] = LAST_CALLS | LAST_PUSHES,
    [ENDING_INDIRECT_CALL] = LAST_CALLS | LAST_PUSHES,
    [ENDING_RETURN] = LAST_RETURNS,
};

static uint32_t hook_at(uint32_t block) {
    const struct counts_hook *hook = hooks_find(block, HOOK_HANDLER);
    return hook != NULL ? hook->value : NONE;
}

/* Makes a slice of each block, and returns how many. */
static unsigned list_blocks(const struct route *route, struct slice list[MAX_PATH_BLOCKS]) {
    unsigned count = 0;
    uint32_t path = NONE;
    for (unsigned i = 0; i < route->length; i++) {
        const struct step *step = &route->steps[i];
        const struct counts_block *block = block_row(step->block);
        if (i == 0 || step->index == 0) {
            path = path_extend(path, step->block);
            list[count++] = (struct slice){.address = block->address,
                                           .return_address = block->address + block->size,
                                           .hook = hook_at(step->block),
                                           .path = path,
                                           .blocks = 1};
        }
        struct slice *slice = &list[count - 1];
        slice->instructions += step->completed;
        bool dispatches = step->ending == ENDING_INDIRECT_CALL || step->ending == ENDING_INDIRECT_JUMP;
        slice->ends = flags_of[step->ending] | (dispatches ? 0 : LAST_GOES_ON);
        slice->end_step = i + 1;
    }
    return count;
}

/* A call that returns within the route, with no handler on the way, changes nothing. */
static void drop_paired_calls(struct slice *list, unsigned count) {
    unsigned open_calls[MAX_PATH_BLOCKS], depth = 0;
    for (unsigned i = 0; i + 1 < count; i++) {
        depth = list[i].hook != NONE ? 0 : depth;
        if (list[i].ends & LAST_CALLS) {
            open_calls[depth++] = i;
        } else if (list[i].ends & LAST_RETURNS) {
            bool is_paired = depth > 0 && list[open_calls[depth - 1]].return_address == list[i + 1].address;
            if (is_paired) {
                list[open_calls[depth - 1]].ends = list[i].ends = LAST_GOES_ON;
            }
            depth = is_paired ? depth - 1 : 0;
        }
    }
}

static unsigned join_blocks(struct slice *list, unsigned count) {
    unsigned joined = 0;
    for (unsigned i = 0; i < count; i++) {
        struct slice slice = list[i];
        uint32_t earlier = joined > 0 ? list[joined - 1].ends : LAST_RETURNS;
        if (slice.hook == NONE && !(earlier & LAST_RETURNS) && !(earlier & slice.ends & LAST_PUSHES)) {
            const struct slice *start = &list[--joined];
            slice.return_address = earlier & LAST_PUSHES ? start->return_address : slice.return_address;
            slice.ends |= earlier & LAST_PUSHES;
            slice.address = start->address;
            slice.hook = start->hook;
            slice.blocks += start->blocks;
        }
        list[joined++] = slice;
    }
    return joined;
}

static const struct iterations *list_iterations(const struct step *first, const struct step *end) {
    unsigned count = 0;
    for (const struct step *step = first; step != end; step++) {
        count += step->instruction.form.kind == FORM_ITERATED;
    }
    if (count == 0) {
        return NULL;
    }
    struct iterations *iterations = summary_allocate((count + 1) * sizeof *iterations), *next = iterations;
    for (const struct step *step = first; step != end; step++) {
        if (step->instruction.form.kind == FORM_ITERATED) {
            *next++ = step->iterations;
        }
    }
    next->counter = NONE;
    return iterations;
}

static struct effect effect_of(const struct slice *slice) {
    if (slice->hook == NONE) {
        return (struct effect){STATE_HANDLER, slice->ends};
    }
    return (struct effect){slice->hook & HANDLER_FUSED ? 0 : LAST_GOES_ON,
                           (slice->hook & HANDLER_NUMBER) << STATE_HANDLER_SHIFT | slice->ends};
}

void slices_init(void) {
    slices.first_effects = allocate_pages(ledger.bank_capacity * sizeof *slices.first_effects);
}

const void *slices_cut(const struct route *route) {
    struct slice list[MAX_PATH_BLOCKS];
    unsigned count = list_blocks(route, list);
    drop_paired_calls(list, count);
    count = join_blocks(list, count);
    struct slice *first = summary_allocate(count * sizeof *first);
    for (unsigned i = 0; i < count; i++) {
        struct slice *slice = &first[i];
        *slice = list[i];
        slice->id = i == 0 ? route->counter : ID_OF_LATER_SLICE | slices.later++;
        slice->iterations =
            list_iterations(route->steps + (i ? list[i - 1].end_step : 0), route->steps + slice->end_step);
        bool is_unusual = slice->iterations != NULL || (slice->hook != NONE && slice->hook & HANDLER_RETURNS);
        slice->ends |= (i + 1 < count ? LAST_CONTINUES : 0) | (is_unusual ? LAST_UNUSUAL : 0);
        slice->effect = effect_of(slice);
    }
    slices.first_effects[route->counter] = first->effect;
    return first;
}
