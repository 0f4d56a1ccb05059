/* A thread's stack of the script's frames, worked out from the counters and frames that probes show.
 *
 * A frame that is on the stack already has been returned to, however many were left on the way, as by an exception. Any
 * other has been called if its counter is at the start of a function, and else resumed. Each run of the interpreter's
 * loop has a mark on the stack, so that leaving it, by a return or a longjmp, drops its frames. */
#pragma once

#include "engine/tools/script/bytecode.h"
#include "engine/tools/script/chosen.h"
#include "engine/tools/script/mixed.h"

/* A mark has no key and no code, and the context and cell of the frame below it. */
struct frame {
    uint64_t key;         /* the address of the interpreter's frame */
    uint64_t start, size; /* of its code */
    const struct script_function *function;
    const uint32_t *places; /* the function's, one load nearer */
    cell_t *cells, *cell;   /* its context's, and that of the line it is on */
    uint64_t stack;         /* the stack pointer at the start of its run of the loop */
    uint32_t context;
    uint32_t same_hash; /* the next frame below it with a key that hashes alike, or 0 */
    union {
        uint32_t mixed_depth;   /* before it came */
        uint32_t mixed_context; /* in a task */
    };
    uint8_t shift;
    bool is_chosen; /* it or a frame below it is */
};

enum { FRAME_HASHES = 1 << 12, RECENT_CODES = 1 << 10 };

struct frames {
    struct frame *all, *top; /* the first is a mark for what runs outside all scripts */
    uint32_t capacity;
    uint8_t move; /* these two are for tasks.h */
    struct task *task;
    uint32_t by_hash[FRAME_HASHES];
    struct recent_code {
        uint64_t counter;
        const struct bytecode *code; /* as it was at that `epoch` */
        uint32_t epoch;
    } recent[RECENT_CODES];
    struct mixed_stack mixed;
    struct chosen_bank chosen;
    struct tree tree;
};

static inline cell_t *frame_cell(const struct frame *frame, uint64_t offset) {
    return frame->cells + frame->places[offset >> frame->shift];
}

/* For a new thread. The caller holds the engine's lock. */
void frames_begin(struct frames *frames);

static inline bool frame_is_charged(const struct frame *frame, const struct batch *batch) {
    return frame->is_chosen || !bank_is_left_out(batch->bank);
}

static inline struct callee callee_of(const struct bytecode *code, bool is_tail_call) {
    return (struct callee){code->function->row << 1, code->function->row, code->function->lines,
                           .is_tail_call = is_tail_call};
}

/* Fills in the top frame, which may be `caller` itself. Returns whether the call has been counted. */
static inline bool frame_begin(struct frames *frames, const struct batch *batch, const struct frame *caller,
                               const struct bytecode *code, struct callee callee, bool is_call) {
    uint32_t context = tree_descend(&frames->tree, batch, caller->context, caller->cell, callee);
    bool was_chosen = caller->is_chosen;
    struct frame *frame = frames->top;
    frame->start = code->start;
    frame->size = code->size;
    frame->function = code->function;
    frame->places = code->function->places;
    frame->shift = code->function->shift;
    frame->cell = frame->cells = context_cells(context);
    frame->context = context;
    frame->is_chosen = was_chosen || code->function->is_chosen;
    if (__builtin_expect(frame->is_chosen != was_chosen, false) && is_call && bank_is_left_out(batch->bank)) {
        chosen_count_entry(batch);
    }
    bool is_counted = is_call && frame_is_charged(frame, batch);
    context_row(context)->calls += is_counted;
    return is_counted;
}

__attribute__((cold)) void frames_look_up_code(struct recent_code *recent, const struct batch *batch,
                                               enum counts_runtime version, uint64_t counter);

/* NULL if the counter is in no function. */
static inline const struct bytecode *frames_find_code(struct frames *frames, const struct batch *batch,
                                                      enum counts_runtime version, uint64_t counter) {
    struct recent_code *recent = &frames->recent[(counter / 2 ^ counter / RECENT_CODES) % RECENT_CODES];
    if (__builtin_expect(recent->counter != counter || recent->epoch != bytecode_epoch(), false)) {
        frames_look_up_code(recent, batch, version, counter);
    }
    return recent->code;
}

/* A probe has shown a frame, and where it is. */
void frames_arrive(struct frames *frames, const struct batch *batch, enum counts_runtime version, uint64_t key,
                   uint64_t counter);

void frames_enter_loop(struct frames *frames, uint64_t stack);

/* The stack pointer has risen to that. */
void frames_unwind(struct frames *frames, const struct batch *batch, uint64_t stack);

/* The process has a runtime that `suspends_frames`. The caller holds the engine's lock. */
void frames_expect_suspensions(void);
