/* Charges what a thread runs to the interpreter's handler that it last entered. It counts how often each piece ran on
 * behalf of each handler, in the STEPS table; the collector multiplies.
 *
 * A handler's calls may run the interpreter again, and what follows their return is the first handler's cost once more.
 * So a shadow stack remembers who was in charge at each call. A return looks for its frame by address, which also drops
 * the frames that a longjmp or an exception left behind. */
#include "engine/hooks.h"
#include "engine/ledger.h"
#include "engine/observe/opcode_pieces.h"
#include "engine/sum.h"
#include "engine/util/map.h"

#include <string.h>

enum {
    FRAMES = 1 << 12, /* deeper calls overwrite the oldest */
    SIGNAL_FRAME = 1, /* in place of a return address */
    RECENT_BITS = 13,
    STEPS_AT_ONCE = 64, /* so that threads share no cache lines */
    NO_HANDLER = HANDLER_NUMBER,
    KEY_EXECUTES = 1 << 30,
    KEY_AMOUNT = 1 << 29,
};

struct frame {
    uint64_t return_address;
    uint32_t handler;
    uint32_t ended; /* before a signal */
};

/* A later thread goes on adding to the same rows. */
struct opcode_state {
    struct recent {
        uint64_t key;
        uint64_t *amount;
    } recent[1 << RECENT_BITS];
    struct frame frames[FRAMES];
    uint32_t top, depth;
    uint32_t handler;
    uint32_t ended;                /* the PIECE_* of the last piece */
    uint32_t next_step, last_step; /* its unused rows */
    uint32_t pid;                  /* of the process whose table those are in */
    struct map steps;              /* by a piece or counter, the handler in charge before it, and KEY_* */
};

/* Outside the chosen functions, if there are any, handlers are followed but not counted. */
static bool is_reported(const struct batch *batch) {
    return !ledger.settings.only_in_functions || counts_bank_flags(batch->bank->region) & BANK_IN_FUNCTION;
}

static uint32_t number_of(uint32_t handler) {
    return (handler & HANDLER_NUMBER) == NO_HANDLER ? COUNTS_NONE : handler & HANDLER_NUMBER;
}

static uint64_t *find_amount(struct opcode_state *state, const struct batch *batch, uint64_t key,
                             struct counts_step step) {
    uint32_t *row = map_place(&state->steps, key);
    if (*row == NONE) {
        if (state->next_step == state->last_step) {
            static const struct counts_step unused[STEPS_AT_ONCE];
            batch_lock(batch);
            state->next_step = ledger_append(TABLE_STEPS, unused, STEPS_AT_ONCE);
            batch_unlock(batch);
            state->last_step = state->next_step + STEPS_AT_ONCE;
        }
        *row = state->next_step++;
        LEDGER_ROWS(STEPS, step)[*row] = step;
    }
    return &LEDGER_ROWS(STEPS, step)[*row].amount;
}

static __attribute__((noinline)) uint64_t *find_runs(struct opcode_state *state, const struct batch *batch,
                                                     uint64_t key, const struct piece *piece) {
    bool executes = key & KEY_EXECUTES;
    uint32_t before = number_of(key), entered = number_of(piece->hook);
    enum counts_step_entry entry = entered != COUNTS_NONE && entered != before ? STEP_SHARES : STEP_CONTINUES;
    return find_amount(state, batch, key,
                       (struct counts_step){.path = piece->path,
                                            .handler = executes ? entered : before,
                                            .other = executes ? before : entered,
                                            .blocks = piece->blocks,
                                            .instructions = piece->instructions,
                                            .entry = executes ? STEP_EXECUTES : entry});
}

static inline struct recent *recent_for(struct opcode_state *state, uint64_t key) {
    return &state->recent[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - RECENT_BITS)];
}

static void add_amount(struct opcode_state *state, const struct batch *batch, uint32_t counter, uint32_t handler,
                       uint64_t amount) {
    uint64_t key = (uint64_t)counter << 32 | KEY_AMOUNT | handler;
    struct recent *recent = recent_for(state, key);
    if (recent->key != key) {
        struct counts_step step = {.handler = number_of(handler), .other = counter, .entry = STEP_AMOUNT};
        *recent = (struct recent){key, find_amount(state, batch, key, step)};
    }
    *recent->amount += is_reported(batch) ? amount : 0;
}

/* Returns the first finding that is past the piece. */
static __attribute__((noinline)) const struct finding *
add_amounts(struct opcode_state *state, const struct batch *batch, const struct record *record,
            const struct piece *piece, uint32_t handler, const struct finding *finding) {
    for (const struct repeat *repeat = piece->repeats; repeat != NULL && repeat->counter != NONE; repeat++) {
        add_amount(state, batch, repeat->counter, handler, record_iterations(record, repeat));
    }
    for (; finding->record == record && (finding->step < piece->end_step || !(piece->ends & PIECE_CONTINUES));
         finding++) {
        add_amount(state, batch, finding->counter, handler, finding->amount);
    }
    return finding;
}

static inline void push_frame(struct opcode_state *state, struct frame frame) {
    state->frames[++state->top % FRAMES] = frame;
    state->depth += state->depth < FRAMES;
}

/* NULL for a return that no call matches: a signal handler's, or one after a switch of coroutines. */
static inline const struct frame *pop_frames(struct opcode_state *state, uint64_t address) {
    for (uint32_t skipped = 0; skipped < state->depth; skipped++) {
        const struct frame *frame = &state->frames[(state->top - skipped) % FRAMES];
        if (frame->return_address == address) {
            state->top -= skipped + 1;
            state->depth -= skipped + 1;
            return frame;
        }
    }
    return NULL;
}

static void read_batch(void *opaque, struct batch *batch) {
    struct opcode_state *state = opaque;
    uint32_t handler = state->handler, ended = state->ended;
    uint64_t weight = is_reported(batch);
    const struct finding *finding = batch->findings;
    for (const struct record *record = batch->first; record != batch->end; record = record_next(record)) {
        const struct piece *piece = observer_summary(&opcodes_observer, batch, record->route);
        do {
            if (ended & PIECE_RETURNS) {
                const struct frame *frame = pop_frames(state, piece->address);
                handler = frame != NULL ? frame->handler : handler;
            }
            bool executes = piece->hook != NONE && (ended & PIECE_DISPATCHES || piece->hook & HANDLER_FUSED);
            uint64_t key = (uint64_t)piece->number << 32 | (executes ? KEY_EXECUTES : 0) | handler;
            struct recent *recent = recent_for(state, key);
            if (__builtin_expect(recent->key != key, false)) {
                *recent = (struct recent){key, find_runs(state, batch, key, piece)};
            }
            *recent->amount += weight;
            handler = executes ? piece->hook & HANDLER_NUMBER : handler;
            if (executes && piece->hook & HANDLER_RETURNS && ended & PIECE_CALLS) {
                state->frames[state->top % FRAMES].handler = handler;
            }
            if (__builtin_expect(piece->repeats != NULL || finding->record == record, false)) {
                finding = add_amounts(state, batch, record, piece, handler, finding);
            }
            ended = piece->ends;
            if (ended & PIECE_CALLS) {
                push_frame(state, (struct frame){.return_address = piece->return_address, .handler = handler});
            }
            piece++;
        } while (ended & PIECE_CONTINUES);
    }
    state->handler = handler;
    state->ended = ended;
}

static void forget_steps(struct opcode_state *state) {
    if (state->steps.slots != NULL) {
        free_pages(state->steps.slots, state->steps.capacity * sizeof *state->steps.slots);
        memset(state->recent, 0, sizeof state->recent);
    }
    state->steps = (struct map){0};
    state->next_step = state->last_step = 0;
    state->pid = ledger.pid;
}

/* A signal may come between a dispatch and its handler. */
static void notice(void *opaque, struct thread *thread, enum happening happening) {
    (void)thread;
    struct opcode_state *state = opaque;
    /* A forked child's table starts empty, and it may reuse the state of any of its parent's threads. */
    if (state->pid != (uint32_t)ledger.pid) {
        forget_steps(state);
    }
    const struct frame *frame = happening == HANDLER_RETURNED ? pop_frames(state, SIGNAL_FRAME) : NULL;
    if (happening == THREAD_STARTED) {
        state->handler = NO_HANDLER;
        state->ended = state->depth = 0;
    } else if (happening == HANDLER_ENTERED) {
        push_frame(state, (struct frame){SIGNAL_FRAME, state->handler, state->ended});
        state->ended = 0;
    } else if (frame != NULL) {
        state->handler = frame->handler;
        state->ended = frame->ended;
    } else if (happening == PROCESS_ENDING) {
        sum_record();
    }
}

static bool start(void) {
    if (ledger.settings.opcodes) {
        hooks_want(1 << HOOK_HANDLER | 1 << HOOK_SUM_ROWS | 1 << HOOK_SUM_COUNT);
    }
    return ledger.settings.opcodes;
}

struct observer opcodes_observer = {
    .start = start,
    .prepare = pieces_cut,
    .read = read_batch,
    .notice = notice,
    .state_size = sizeof(struct opcode_state),
};
