/* Charges what a thread runs to the interpreter's handler that it last entered. It counts how often each piece ran on
 * behalf of each handler, in the STEPS table; the collector multiplies.
 *
 * A handler's calls may run the interpreter again, and what follows their return is the first handler's cost once more.
 * So a shadow stack remembers who was in charge at each call. A return looks for its frame by address, which also drops
 * the frames that a longjmp or an exception left behind. */
#include "engine/hooks.h"
#include "engine/ledger.h"
#include "engine/observe/log.h"
#include "engine/observe/opcode_steps.h"
#include "engine/sum.h"

enum {
    FRAMES = 1 << 16,  /* deeper calls overwrite the oldest */
    SIGNAL_FRAME = 1,  /* in place of a return address */
    NEAR_FRAMES = 256, /* that every return looks through */
};

struct frame {
    uint64_t return_address;
    uint32_t state; /* to go on with */
};

struct position {
    uint64_t top; /* how many frames there are */
    uint32_t state;
};

struct opcode_state {
    struct steps steps;
    struct position position;
    uint64_t searched; /* the top when a return, other than a signal handler's, last found no frame */
    struct frame frames[FRAMES];
};

/* Outside the chosen functions, if there are any, handlers are followed but not counted. */
static bool is_reported(const struct batch *batch) {
    return !ledger.settings.only_in_functions || counts_bank_flags(batch->bank->region) & BANK_IN_FUNCTION;
}

/* Gives the handler in charge the piece's `rep` iterations and findings, and moves the batch past those findings. */
static __attribute__((noinline)) void add_amounts(struct steps *steps, struct batch *batch, const struct record *record,
                                                  const struct piece *piece, uint32_t state) {
    bool is_counted = is_reported(batch);
    for (const struct repeat *repeat = piece->repeats; repeat != NULL && repeat->counter != NONE; repeat++) {
        *steps_share(steps, batch, repeat->counter, state) += is_counted ? record_iterations(record, repeat) : 0;
    }
    const struct finding *finding = batch->findings;
    for (; finding->record == record && (finding->step < piece->end_step || !(piece->ends & PIECE_CONTINUES));
         finding++) {
        *steps_share(steps, batch, finding->counter, state) += is_counted ? finding->amount : 0;
    }
    batch->findings = finding;
}

static inline void push_frame(struct opcode_state *state, struct position *at, struct frame frame) {
    state->frames[++at->top % FRAMES] = frame;
}

/* A function that catches again and again leaves any number of frames above its own. Far ones are searched in vain only
 * once, since switching coroutines piles them up too. */
static __attribute__((noinline)) uint64_t search_frames(struct opcode_state *state, uint64_t top, uint64_t address) {
    bool ends_handler = state->frames[top % FRAMES].return_address == SIGNAL_FRAME;
    uint64_t searched = ends_handler ? top : state->searched;
    for (uint64_t frame = top; frame > 0 && top - frame < (frame > searched ? FRAMES : NEAR_FRAMES); frame--) {
        if (state->frames[frame % FRAMES].return_address == address) {
            return frame;
        }
    }
    state->searched = ends_handler ? state->searched : top;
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

/* The same handler, with nothing left to do about the last piece. */
static inline uint32_t settled(uint32_t state) {
    return (state & STATE_HANDLER) | PIECE_GOES_ON;
}

/* A piece that is looked up only if need be, which for the first of a route is seldom. */
struct lazy_piece {
    uint32_t id;
    const struct effect *effect; /* valid once any thread has looked it up */
    const struct piece *known;
};

static inline const struct piece *look_up(struct batch *batch, struct lazy_piece piece) {
    return piece.known != NULL ? piece.known : observer_summary(&opcodes_observer, batch, piece.id);
}

/* Counts a piece. The state that it leaves still has the piece's chores. */
static inline __attribute__((always_inline)) void enter(struct opcode_state *state, struct batch *batch,
                                                        struct position *at, struct lazy_piece piece, bool is_counted) {
    if (__builtin_expect(at->state & PIECE_RETURNS, false)) {
        const struct frame *frame = pop_frames(state, at, look_up(batch, piece)->address);
        at->state = frame != NULL ? frame->state : settled(at->state);
    }
    const struct recent_step *recent = steps_recent(&state->steps, piece.id, at->state);
    if (__builtin_expect(!steps_match(recent, piece.id, at->state), false)) {
        steps_recall(&state->steps, batch, look_up(batch, piece), at->state);
    }
    *recent->amount += is_counted;
    uint32_t kept = at->state & piece.effect->kept;
    if (__builtin_expect(kept & PIECE_GOES_ON, false)) {
        at->state = (at->state & STATE_HANDLER) | look_up(batch, piece)->ends;
    } else {
        at->state = kept | piece.effect->added;
    }
}

/* The rest of a record whose first piece has been entered from the state `before`. */
static inline __attribute__((always_inline)) void do_chores(struct opcode_state *state, struct batch *batch,
                                                            struct position *at, const struct record *record,
                                                            uint32_t before, bool is_alone, bool is_counted) {
    for (const struct piece *piece = opcodes_observer.summaries[record->route];; piece++) {
        uint32_t chores = at->state;
        at->state &= ~PIECE_CHORES;
        if (__builtin_expect(chores & PIECE_UNUSUAL, false) || (!is_alone && batch->findings->record == record)) {
            add_amounts(&state->steps, batch, record, piece, at->state);
            if (piece->hook != NONE && piece->hook & HANDLER_RETURNS && before & PIECE_CALLS) {
                state->frames[at->top % FRAMES].state = settled(at->state);
            }
        }
        if (chores & PIECE_PUSHES) {
            push_frame(state, at, (struct frame){piece->return_address, settled(at->state)});
        }
        if (!(chores & PIECE_CONTINUES)) {
            return;
        }
        before = at->state;
        enter(state, batch, at, (struct lazy_piece){piece[1].id, &piece[1].effect, &piece[1]}, is_counted);
    }
}

/* Compiled twice. With no other observer there are no findings, and a record has values only for a `rep`. */
static inline __attribute__((always_inline)) void read_records(struct opcode_state *state, struct batch *batch,
                                                               bool is_alone, bool is_counted) {
    struct position at = state->position;
    const struct effect *effects = first_effects;
    for (const struct record *record = batch->first, *end = batch->end; record != end;) {
        uint32_t before = at.state;
        enter(state, batch, &at, (struct lazy_piece){record->route, &effects[record->route]}, is_counted);
        if (__builtin_expect(at.state & PIECE_CHORES, false) || (!is_alone && batch->findings->record == record)) {
            do_chores(state, batch, &at, record, before, is_alone, is_counted);
            record = record_next(record);
        } else {
            record = is_alone ? record + 1 : record_next(record); /* each record would wait for the size before it */
        }
    }
    state->position = at;
}

static void read_batch(void *state, struct batch *batch) {
    if (observers.count == 1 && is_reported(batch)) {
        read_records(state, batch, true, true);
    } else {
        read_records(state, batch, false, is_reported(batch));
    }
}

/* A signal may come between a dispatch and its handler. */
static void notice(void *opaque, struct thread *thread, enum happening happening) {
    (void)thread;
    struct opcode_state *state = opaque;
    steps_check_process(&state->steps);
    struct position *at = &state->position;
    const struct frame *frame = happening == HANDLER_RETURNED ? pop_frames(state, at, SIGNAL_FRAME) : NULL;
    if (happening == THREAD_STARTED) {
        *at = (struct position){.state = settled(NO_HANDLER << STATE_HANDLER_SHIFT)};
        state->searched = 0;
    } else if (happening == HANDLER_ENTERED) {
        push_frame(state, at, (struct frame){SIGNAL_FRAME, at->state});
        at->state = settled(at->state);
    } else if (frame != NULL) {
        at->state = frame->state;
    } else if (happening == PROCESS_ENDING) {
        sum_record();
    }
}

static bool start(void) {
    if (ledger.settings.opcodes) {
        pieces_init();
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
