#include "engine/tools/script/frames.h"

#include "engine/tools/script/runtime.h"

/* A frame that was dropped with its run of the loop, and that any thread may go on with. */
struct suspended {
    uint64_t start, stack;
    uint64_t caller; /* the key of the frame below it, if that was dropped too; else 0 */
    uint32_t line;   /* which of its cells */
    uint32_t height; /* how many were dropped below it */
};

static struct {
    struct array rows;
    struct map by_key;
    bool is_needed;
} suspensions;

/* ---- The stack ---- */

static uint32_t *first_with_hash(struct frames *frames, uint64_t key) {
    return &frames->by_hash[key / sizeof key % FRAME_HASHES];
}

static struct frame *find_frame(struct frames *frames, uint64_t key) {
    uint32_t depth = *first_with_hash(frames, key);
    while (depth != 0 && frames->all[depth].key != key) {
        depth = frames->all[depth].same_hash;
    }
    return depth != 0 ? &frames->all[depth] : NULL;
}

static inline struct frame *push(struct frames *frames, uint64_t key) {
    uint32_t depth = frames->top - frames->all + 1, *first = first_with_hash(frames, key);
    if (__builtin_expect(depth == frames->capacity, false)) {
        frames->all = stack_grow(frames->all, &frames->capacity, depth, sizeof *frames->all);
    }
    struct frame *frame = frames->top = &frames->all[depth];
    frame->key = key;
    frame->stack = frame[-1].stack;
    frame->mixed_depth = frames->mixed.depth;
    frame->same_hash = *first;
    *first = depth;
    return frame;
}

static inline void pop_to(struct frames *frames, const struct frame *frame) {
    for (; frames->top != frame; frames->top--) {
        *first_with_hash(frames, frames->top->key) = frames->top->same_hash;
        mixed_pop_to(&frames->mixed, frames->top->mixed_depth);
    }
}

void frames_begin(struct frames *frames) {
    if (frames->all == NULL) {
        uint32_t root = tree_add_root(&frames->tree, CONTEXT_SCRIPT);
        frames->top = frames->all = stack_grow(NULL, &frames->capacity, 0, sizeof *frames->all);
        *frames->top = (struct frame){
            .cells = context_cells(root), .cell = context_cells(root), .stack = UINT64_MAX, .context = root};
    }
    pop_to(frames, frames->all);
    if (mixes_stacks()) {
        mixed_begin(&frames->mixed, &frames->tree);
    }
}

void frames_enter_loop(struct frames *frames, uint64_t stack) {
    struct frame *mark = push(frames, 0);
    mark->size = 0;
    mark->function = NULL;
    mark->cell = mark[-1].cell;
    mark->stack = stack;
    mark->context = mark[-1].context;
    mark->is_chosen = mark[-1].is_chosen;
    mark->mixed_depth = NONE;
}

/* ---- Calls ---- */

/* In a tail call the new frame takes the place of the top one, but its context lies below that one's. */
static inline void call(struct frames *frames, const struct batch *batch, uint64_t key, const struct bytecode *code,
                        bool is_tail_call, bool is_counted) {
    struct callee callee = callee_of(code, is_tail_call);
    struct frame *frame = is_tail_call ? frames->top : push(frames, key);
    is_counted = frame_begin(frames, batch, frame - !is_tail_call, code, callee, is_counted);
    if (__builtin_expect(mixes_stacks(), false)) {
        struct mixed_stack *mixed = &frames->mixed;
        bool replaces = is_tail_call && mixed->depth > frame->mixed_depth;
        uint32_t parent = replaces ? mixed->frames[frame->mixed_depth + 1].context : NONE;
        mixed_pop_to(mixed, frame->mixed_depth);
        context_row(mixed_push_script(mixed, &frames->tree, batch, parent, callee))->calls += is_counted;
    }
}

void frames_look_up_code(struct recent_code *recent, const struct batch *batch, enum counts_runtime version,
                         uint64_t counter) {
    batch_lock(batch);
    const struct bytecode *code = bytecode_find(counter);
    if (code == NULL && runtime_of(version)->discover != NULL) {
        runtime_of(version)->discover(version, counter);
        code = bytecode_find(counter);
    }
    if (code == NULL && !runtime_of(version)->has_glue) {
        static bool warned;
        ledger_warn_once(&warned,
                         "the interpreter ran code that --script had not seen it load, for which the callers pay");
    }
    *recent = (struct recent_code){counter, code, bytecode_epoch()};
    batch_unlock(batch);
}

/* ---- Coroutines ---- */

static void suspend(const struct frame *first, const struct frame *last) {
    uint64_t caller = 0;
    uint32_t height = 0;
    for (const struct frame *frame = first; frame <= last; frame++) {
        if (frame->key == 0) {
            continue;
        }
        uint32_t *row = map_place(&suspensions.by_key, frame->key);
        if (*row == NONE) {
            *row = suspensions.rows.count;
            ARRAY_PUSH(&suspensions.rows, struct suspended);
        }
        *ARRAY_AT(&suspensions.rows, struct suspended, *row) =
            (struct suspended){frame->start, frame->stack, caller, frame->cell - frame->cells, height++};
        caller = frame->key;
    }
}

void frames_unwind(struct frames *frames, const struct batch *batch, uint64_t stack) {
    const struct frame *kept = frames->top;
    while (kept != frames->all && kept->stack <= stack) {
        kept--;
    }
    if (suspensions.is_needed && frames->top != kept) {
        batch_lock(batch);
        suspend(kept + 1, frames->top);
        batch_unlock(batch);
    }
    pop_to(frames, kept);
}

static const struct suspended *find_suspended(uint64_t key) {
    uint32_t row = map_get(&suspensions.by_key, key);
    return row != NONE ? ARRAY_AT(&suspensions.rows, struct suspended, row) : NULL;
}

/* A fiber goes on in the runs of the loop that it was in. Otherwise a new run has just begun. */
static void resume_frame(struct frames *frames, const struct batch *batch, uint64_t key, const struct bytecode *code,
                         const struct suspended *old, bool is_fiber) {
    call(frames, batch, key, code, false, false);
    frames->top->cell += old->line < code->function->lines ? old->line : 0;
    frames->top->stack = is_fiber ? old->stack : frames->top->stack;
}

/* Puts a frame back, above those that were below it when it was suspended. False if it never was. */
static __attribute__((noinline)) bool resume(struct frames *frames, const struct batch *outer, uint64_t key,
                                             const struct bytecode *code) {
    const struct batch batch = {outer->thread, outer->bank, .locked = true};
    bool is_fiber = frames->top->key != 0 || frames->top == frames->all;
    batch_lock(outer);
    const struct suspended *frame = find_suspended(key);
    bool is_known = frame != NULL && frame->start == code->start;
    uint64_t *keys = is_known ? draft_room(0, (frame->height + 1) * sizeof key) : NULL;
    uint32_t count = 0;
    for (uint64_t next = is_known ? key : 0; next != 0;) {
        keys[count++] = next;
        const struct suspended *caller = frame->caller != 0 ? find_suspended(frame->caller) : NULL;
        bool goes_on =
            caller != NULL && caller->height + 1 == frame->height && find_frame(frames, frame->caller) == NULL;
        next = goes_on ? frame->caller : 0;
        frame = caller;
    }
    while (count-- > 0) {
        frame = find_suspended(keys[count]);
        const struct bytecode *own = count != 0 ? bytecode_starting_at(frame->start) : code;
        if (own != NULL) {
            resume_frame(frames, &batch, keys[count], own, frame, is_fiber);
        }
    }
    batch_unlock(outer);
    return is_known;
}

/* An exception has ended the run of the loop, and a new one begins in the handler. */
static __attribute__((noinline)) void resume_catcher(struct frames *frames, const struct batch *batch,
                                                     uint64_t handler) {
    enum { LARGEST_FRAME = 64 };
    const struct bytecode *code = NULL;
    uint64_t key = handler;
    batch_lock(batch);
    while (code == NULL && key < handler + LARGEST_FRAME) {
        const struct suspended *frame = find_suspended(key += sizeof key);
        code = frame != NULL && find_frame(frames, key) == NULL ? bytecode_starting_at(frame->start) : NULL;
    }
    batch_unlock(batch);
    if (code != NULL) {
        resume(frames, batch, key, code);
    }
}

/* ---- Arrivals ---- */

void frames_arrive(struct frames *frames, const struct batch *batch, enum counts_runtime version, uint64_t key,
                   uint64_t counter) {
    struct frame *known = key != 0 ? find_frame(frames, key) : NULL;
    if (known != NULL && counter - known->start < known->size && counter != known->start) {
        pop_to(frames, known);
        known->cell = frame_cell(known, counter - known->start);
        return;
    }
    const struct bytecode *code = frames_find_code(frames, batch, version, counter);
    if (code == NULL || key == 0) { /* the runtime's own glue, which its caller pays for */
        return;
    }
    bool is_start = counter - code->start <= code->function->last_entry;
    if (known != NULL) {
        pop_to(frames, is_start ? known : known - 1);
    }
    if (is_start && code->function->is_handler && frames->top->key == 0) {
        resume_catcher(frames, batch, key);
    }
    if (is_start || !suspensions.is_needed || !resume(frames, batch, key, code)) {
        call(frames, batch, key, code, known != NULL && is_start, is_start != code->function->is_called_to_resume);
    }
    frames->top->cell = frame_cell(frames->top, counter - code->start);
}

void frames_expect_suspensions(void) {
    suspensions.is_needed = true;
}
