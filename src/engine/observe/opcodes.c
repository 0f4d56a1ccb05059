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
    FRAMES = 1 << 12,     /* deeper calls overwrite the oldest */
    SIGNAL_FRAME = 1,     /* in place of a return address */
    FURTHEST_FRAME = 256, /* that a return looks for */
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

struct position {
    uint64_t top; /* how many frames there are */
    uint32_t handler;
    uint32_t ended; /* the PIECE_* of the last piece */
};

/* A later thread goes on adding to the same rows. */
struct opcode_state {
    struct recent {
        uint64_t key;
        uint64_t *amount;
    } recent[1 << RECENT_BITS];
    struct frame frames[FRAMES];
    struct position position;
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

/* One piece's slots for different handlers lie together. */
static inline struct recent *recent_for(struct opcode_state *state, uint32_t slot, uint32_t handler) {
    return &state->recent[(slot + handler) % (1 << RECENT_BITS)];
}

static void add_amount(struct opcode_state *state, const struct batch *batch, uint32_t counter, uint32_t handler,
                       uint64_t amount) {
    uint64_t key = (uint64_t)counter << 32 | KEY_AMOUNT | handler;
    struct recent *recent = recent_for(state, piece_slot(counter), handler);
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

static inline void push_frame(struct opcode_state *state, struct position *at, struct frame frame) {
    state->frames[++at->top % FRAMES] = frame;
}

static __attribute__((noinline)) uint64_t search_frames(const struct opcode_state *state, uint64_t top,
                                                        uint64_t address) {
    for (uint64_t frame = top; frame > 0 && top - frame < FURTHEST_FRAME; frame--) {
        if (state->frames[frame % FRAMES].return_address == address) {
            return frame;
        }
    }
    return 0;
}

/* NULL for a return that no call matches: a signal handler's, or one after a switch of coroutines. */
static inline const struct frame *pop_frames(struct opcode_state *state, struct position *at, uint64_t address) {
    if (__builtin_expect(state->frames[at->top % FRAMES].return_address != address || at->top == 0, false)) {
        uint64_t frame = search_frames(state, at->top, address);
        if (frame == 0) {
            return NULL;
        }
        at->top = frame;
    }
    return &state->frames[at->top-- % FRAMES];
}

/* Counts a piece. */
static inline void enter(struct opcode_state *state, struct batch *batch, struct position *at,
                         const struct piece *piece, bool is_counted) {
    if (at->ended & PIECE_RETURNS) {
        const struct frame *frame = pop_frames(state, at, piece->address);
        at->handler = frame != NULL ? frame->handler : at->handler;
    }
    struct recent *recent = recent_for(state, piece->slot, at->handler);
    uint64_t key = piece->key | at->handler;
    if (at->ended & piece->executes_after) {
        key |= KEY_EXECUTES;
        at->handler = piece->handler;
    }
    if (__builtin_expect(recent->key != key, false)) {
        *recent = (struct recent){key, find_runs(state, batch, key, piece)};
    }
    *recent->amount += is_counted;
}

/* Compiled twice, so that the usual case has no tests for the others, and keeps all that it needs in registers. */
static inline __attribute__((always_inline)) void read_records(struct opcode_state *state, struct batch *batch,
                                                               bool has_findings, bool is_counted) {
    struct position at = state->position;
    const struct finding *finding = has_findings ? batch->findings : &(struct finding){0};
    for (const struct record *record = batch->first, *end = batch->end; record != end; record = record_next(record)) {
        for (const struct piece *piece = observer_summary(&opcodes_observer, batch, record->route);; piece++) {
            enter(state, batch, &at, piece, is_counted);
            if (!has_findings &&
                __builtin_expect(!(piece->ends & (PIECE_UNUSUAL | PIECE_CALLS | PIECE_CONTINUES)), true)) {
                at.ended = piece->ends;
                break;
            }
            if (piece->ends & PIECE_UNUSUAL || (has_findings && finding->record == record)) {
                const struct finding *next = add_amounts(state, batch, record, piece, at.handler, finding);
                finding = has_findings ? next : finding;
                if (piece->hook != NONE && piece->hook & HANDLER_RETURNS && at.ended & PIECE_CALLS) {
                    state->frames[at.top % FRAMES].handler = at.handler;
                }
            }
            at.ended = piece->ends;
            if (at.ended & PIECE_CALLS) {
                push_frame(state, &at, (struct frame){.return_address = piece->return_address, .handler = at.handler});
            }
            if (!(at.ended & PIECE_CONTINUES)) {
                break;
            }
        }
    }
    state->position = at;
}

static void read_batch(void *state, struct batch *batch) {
    if (batch->findings->record == NULL && is_reported(batch)) {
        read_records(state, batch, false, true);
    } else {
        read_records(state, batch, true, is_reported(batch));
    }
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
    struct position *at = &state->position;
    const struct frame *frame = happening == HANDLER_RETURNED ? pop_frames(state, at, SIGNAL_FRAME) : NULL;
    if (happening == THREAD_STARTED) {
        *at = (struct position){.handler = NO_HANDLER, .ended = PIECE_ALWAYS};
    } else if (happening == HANDLER_ENTERED) {
        push_frame(state, at, (struct frame){SIGNAL_FRAME, at->handler, at->ended});
        at->ended = PIECE_ALWAYS;
    } else if (frame != NULL) {
        at->handler = frame->handler;
        at->ended = frame->ended;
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
