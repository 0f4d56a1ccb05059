/* Charges what a thread runs to the interpreter's handler that it last entered. It counts how often each slice ran on
 * behalf of each handler, in the SLICES table; the collector multiplies.
 *
 * A handler's calls may run the interpreter again, and what follows their return is the first handler's cost once more.
 * So a shadow stack remembers who was in charge at each call. A return looks for its frame by address, which also drops
 * the frames that a longjmp or an exception left behind. */
#include "engine/core/state.h"
#include "engine/jit/hooks.h"
#include "engine/record/ledger.h"
#include "engine/tools/opcodes/rows.h"
#include "engine/tools/opcodes/sum.h"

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
    struct slice_rows rows;
    struct position position;
    uint64_t searched; /* the top when a return, other than a signal handler's, last found no frame */
    struct frame frames[FRAMES];
};

extern struct tool opcodes_tool;

/* Gives the handler in charge the slice's iterations and findings, and moves the batch past those findings. */
static __attribute__((noinline)) void add_amounts(struct slice_rows *rows, struct batch *batch,
                                                  const struct log_record *record, const struct slice *slice,
                                                  uint32_t state) {
    bool is_counted = !bank_is_left_out(batch->bank);
    for (const struct iterations *each = slice->iterations; each != NULL && each->counter != NONE; each++) {
        *rows_share(rows, batch, each->counter, state) += is_counted ? record_iterations(record, each) : 0;
    }
    const struct finding *finding = batch->findings;
    for (; finding->record == record && (finding->step < slice->end_step || !(slice->ends & LAST_CONTINUES));
         finding++) {
        *rows_share(rows, batch, finding->counter, state) += is_counted ? finding->amount : 0;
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

/* The same handler, with nothing left to do about the last slice. */
static inline uint32_t settled(uint32_t state) {
    return (state & STATE_HANDLER) | LAST_GOES_ON;
}

/* A slice that is looked up only if need be, which for the first of a route is seldom. */
struct lazy_slice {
    uint32_t id;
    const struct effect *effect; /* valid once any thread has looked it up */
    const struct slice *known;
};

static inline const struct slice *look_up(struct batch *batch, struct lazy_slice slice) {
    return slice.known != NULL ? slice.known : batch_summary(batch, &opcodes_tool, slice.id);
}

/* Counts a slice. The state that it leaves still has the slice's chores. */
static inline __attribute__((always_inline)) void enter(struct opcode_state *state, struct batch *batch,
                                                        struct position *at, struct lazy_slice slice, bool is_counted) {
    if (__builtin_expect(at->state & LAST_RETURNS, false)) {
        const struct frame *frame = pop_frames(state, at, look_up(batch, slice)->address);
        at->state = frame != NULL ? frame->state : settled(at->state);
    }
    const struct recent_row *recent = rows_recent(&state->rows, slice.id, at->state);
    if (__builtin_expect(!rows_match(recent, slice.id, at->state), false)) {
        rows_recall(&state->rows, batch, look_up(batch, slice), at->state);
    }
    *recent->amount += is_counted;
    uint32_t kept = at->state & slice.effect->kept;
    if (__builtin_expect(kept & LAST_GOES_ON, false)) {
        at->state = (at->state & STATE_HANDLER) | look_up(batch, slice)->ends;
    } else {
        at->state = kept | slice.effect->added;
    }
}

/* The rest of a record whose first slice has been entered from the state `before`. */
static inline __attribute__((always_inline)) void do_chores(struct opcode_state *state, struct batch *batch,
                                                            struct position *at, const struct log_record *record,
                                                            uint32_t before, bool is_alone, bool is_counted) {
    for (const struct slice *slice = opcodes_tool.summaries[record->route];; slice++) {
        uint32_t chores = at->state;
        at->state &= ~LAST_CHORES;
        if (__builtin_expect(chores & LAST_UNUSUAL, false) || (!is_alone && batch->findings->record == record)) {
            add_amounts(&state->rows, batch, record, slice, at->state);
            if (slice->hook != NONE && slice->hook & HANDLER_RETURNS && before & LAST_CALLS) {
                state->frames[at->top % FRAMES].state = settled(at->state);
            }
        }
        if (chores & LAST_PUSHES) {
            push_frame(state, at, (struct frame){slice->return_address, settled(at->state)});
        }
        if (!(chores & LAST_CONTINUES)) {
            return;
        }
        before = at->state;
        enter(state, batch, at, (struct lazy_slice){slice[1].id, &slice[1].effect, &slice[1]}, is_counted);
    }
}

/* Compiled twice. With no other reader there are no findings, and a record has values only for a FORM_ITERATED. */
static inline __attribute__((always_inline)) void read_records(struct opcode_state *state, struct batch *batch,
                                                               bool is_alone, bool is_counted) {
    struct position at = state->position;
    const struct effect *effects = slices.first_effects;
    for (const struct log_record *record = batch->first, *end = batch->end; record != end;) {
        uint32_t before = at.state;
        enter(state, batch, &at, (struct lazy_slice){record->route, &effects[record->route]}, is_counted);
        if (__builtin_expect(at.state & LAST_CHORES, false) || (!is_alone && batch->findings->record == record)) {
            do_chores(state, batch, &at, record, before, is_alone, is_counted);
            record = record_next(record);
        } else {
            record = is_alone ? record + 1 : record_next(record); /* each record would wait for the size before it */
        }
    }
    state->position = at;
}

/* Outside the chosen functions, if there are any, handlers are followed but not counted. */
static void read_batch(struct batch *batch) {
    struct opcode_state *state = tool_state(&opcodes_tool, batch->thread);
    if (core.readers[1] == NULL && !bank_is_left_out(batch->bank)) {
        read_records(state, batch, true, true);
    } else {
        read_records(state, batch, false, !bank_is_left_out(batch->bank));
    }
}

/* A signal may come between a dispatch and its handler. */
static void notice(struct thread *thread, enum happening happening) {
    struct opcode_state *state = tool_state(&opcodes_tool, thread);
    rows_check_process(&state->rows);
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
        slices_init();
        hooks_want(&opcodes_tool, 1 << HOOK_HANDLER | 1 << HOOK_SUM_ROWS | 1 << HOOK_SUM_COUNT);
    }
    return ledger.settings.opcodes;
}

static bool take_hook(uint32_t mapping, const struct counts_hook *hook) {
    (void)mapping;
    if (hook->kind != HOOK_HANDLER) {
        sum_describe(hook);
    }
    return hook->kind == HOOK_HANDLER;
}

struct tool opcodes_tool = {"opcodes",
                            start,
                            sizeof(struct opcode_state),
                            .notice = notice,
                            .take_hook = take_hook,
                            .prepare = slices_cut,
                            .read = read_batch,
                            .may_lag = true};
