#include "engine/observe/opcode_pieces.h"

#include "engine/block.h"
#include "engine/hooks.h"
#include "engine/path.h"
#include "engine/trace.h"

struct effect *first_effects;

static const uint8_t flags_of[ENDING_COUNT] = {
    [ENDING_CALL] = PIECE_CALLS | PIECE_PUSHES,
    [ENDING_INDIRECT_CALL] = PIECE_CALLS | PIECE_PUSHES,
    [ENDING_RETURN] = PIECE_RETURNS,
};

static uint32_t hook_at(const struct counts_block *block) {
    for (const struct hook *hook = hooks_first(block->mapping, block->address); hook != NULL; hook = hooks_next(hook)) {
        if (hook->what.kind == HOOK_HANDLER) {
            return hook->what.value;
        }
    }
    return NONE;
}

/* Makes a piece of each block, and returns how many. */
static unsigned list_blocks(const struct route *route, struct piece list[MAX_TRACE_BLOCKS]) {
    unsigned count = 0;
    uint32_t path = NONE;
    for (unsigned i = 0; i < route->length; i++) {
        const struct step *step = &route->steps[i];
        const struct counts_block *block = block_row(step->block);
        if (i == 0 || step->index == 0) {
            path = path_extend(path, step->block);
            list[count++] = (struct piece){.address = block->address,
                                           .return_address = block->address + block->size,
                                           .hook = hook_at(block),
                                           .path = path,
                                           .blocks = 1};
        }
        struct piece *piece = &list[count - 1];
        piece->instructions += step->completed;
        bool dispatches = step->ending == ENDING_INDIRECT_CALL || step->ending == ENDING_INDIRECT_JUMP;
        piece->ends = flags_of[step->ending] | (dispatches ? 0 : PIECE_GOES_ON);
        piece->end_step = i + 1;
    }
    return count;
}

/* A call that returns within the route, with no handler on the way, changes nothing. */
static void drop_paired_calls(struct piece *list, unsigned count) {
    unsigned open_calls[MAX_TRACE_BLOCKS], depth = 0;
    for (unsigned i = 0; i + 1 < count; i++) {
        depth = list[i].hook != NONE ? 0 : depth;
        if (list[i].ends & PIECE_CALLS) {
            open_calls[depth++] = i;
        } else if (list[i].ends & PIECE_RETURNS) {
            bool is_paired = depth > 0 && list[open_calls[depth - 1]].return_address == list[i + 1].address;
            if (is_paired) {
                list[open_calls[depth - 1]].ends = list[i].ends = PIECE_GOES_ON;
            }
            depth = is_paired ? depth - 1 : 0;
        }
    }
}

static unsigned join_blocks(struct piece *list, unsigned count) {
    unsigned joined = 0;
    for (unsigned i = 0; i < count; i++) {
        struct piece piece = list[i];
        uint32_t earlier = joined > 0 ? list[joined - 1].ends : PIECE_RETURNS;
        if (piece.hook == NONE && !(earlier & PIECE_RETURNS) && !(earlier & piece.ends & PIECE_PUSHES)) {
            const struct piece *start = &list[--joined];
            piece.return_address = earlier & PIECE_PUSHES ? start->return_address : piece.return_address;
            piece.ends |= earlier & PIECE_PUSHES;
            piece.address = start->address;
            piece.hook = start->hook;
            piece.blocks += start->blocks;
        }
        list[joined++] = piece;
    }
    return joined;
}

static const struct repeat *list_repeats(const struct step *first, const struct step *end) {
    unsigned count = 0;
    for (const struct step *step = first; step != end; step++) {
        count += step->instruction.form.kind == FORM_REP;
    }
    if (count == 0) {
        return NULL;
    }
    struct repeat *repeats = observer_allocate((count + 1) * sizeof *repeats), *next = repeats;
    for (const struct step *step = first; step != end; step++) {
        if (step->instruction.form.kind == FORM_REP) {
            *next++ = step->repeat;
        }
    }
    next->counter = NONE;
    return repeats;
}

static struct effect effect_of(const struct piece *piece) {
    if (piece->hook == NONE) {
        return (struct effect){STATE_HANDLER, piece->ends};
    }
    return (struct effect){piece->hook & HANDLER_FUSED ? 0 : PIECE_GOES_ON,
                           (piece->hook & HANDLER_NUMBER) << STATE_HANDLER_SHIFT | piece->ends};
}

void pieces_init(void) {
    first_effects = allocate_pages(ledger.bank_capacity * sizeof *first_effects);
}

const void *pieces_cut(const struct route *route) {
    static uint32_t later_pieces;
    struct piece list[MAX_TRACE_BLOCKS];
    unsigned count = list_blocks(route, list);
    drop_paired_calls(list, count);
    count = join_blocks(list, count);
    struct piece *pieces = observer_allocate(count * sizeof *pieces);
    for (unsigned i = 0; i < count; i++) {
        struct piece *piece = &pieces[i];
        *piece = list[i];
        piece->id = i == 0 ? route->counter : ID_OF_LATER_PIECE | later_pieces++;
        piece->repeats = list_repeats(route->steps + (i ? list[i - 1].end_step : 0), route->steps + piece->end_step);
        bool is_unusual = piece->repeats != NULL || (piece->hook != NONE && piece->hook & HANDLER_RETURNS);
        piece->ends |= (i + 1 < count ? PIECE_CONTINUES : 0) | (is_unusual ? PIECE_UNUSUAL : 0);
        piece->effect = effect_of(piece);
    }
    first_effects[route->counter] = pieces->effect;
    return pieces;
}
