#include "engine/tools/script/tasks.h"

struct task {
    uint64_t key;
    struct frame *all, *top;
    uint32_t capacity;
    uint32_t next_free;
    const struct frames *owner; /* whose tree its contexts are in */
    uint8_t move;
    bool has_ended;
};

static struct {
    struct array rows;
    struct map by_key;
    uint32_t free; /* one more than the first row that is */
} tasks;

static void swap_frames(struct frames *frames, struct task *task) {
    struct task held = *task;
    task->all = frames->all;
    task->top = frames->top;
    task->capacity = frames->capacity;
    task->move = frames->move;
    frames->all = held.all;
    frames->top = held.top;
    frames->capacity = held.capacity;
    frames->move = held.move;
}

/* The mixed stack has only the top frame, above the interpreter's loop. */
static void show_top(struct frames *frames) {
    if (mixes_stacks()) {
        mixed_drop_scripts(&frames->mixed);
        if (frames->top != frames->all) {
            mixed_push_context(&frames->mixed, frames->top->mixed_context);
        }
    }
}

static void call(struct frames *frames, const struct batch *batch, const struct bytecode *code, bool is_tail_call) {
    struct frame *caller = frames->top;
    if (!is_tail_call) {
        uint32_t depth = caller - frames->all + 1;
        if (depth == frames->capacity) {
            frames->all = stack_grow(frames->all, &frames->capacity, depth, sizeof *frames->all);
        }
        frames->top = &frames->all[depth];
        caller = frames->top - 1;
        frames->top->stack = UINT64_MAX;
    }
    struct callee callee = callee_of(code, is_tail_call);
    bool is_counted = frame_begin(frames, batch, caller, code, callee, true);
    if (__builtin_expect(mixes_stacks(), false)) {
        mixed_drop_scripts(&frames->mixed);
        uint32_t parent = caller != frames->all ? caller->mixed_context : NONE;
        frames->top->mixed_context = mixed_push_script(&frames->mixed, &frames->tree, batch, parent, callee);
        context_row(frames->top->mixed_context)->calls += is_counted;
    }
}

static bool holds(const struct frame *frame, uint64_t counter) {
    return frame->function != NULL && counter - frame->start < frame->function->size;
}

void tasks_arrive(struct frames *frames, const struct batch *batch, enum counts_runtime version, uint64_t counter) {
    struct frame *top = frames->top;
    enum counts_probe_role move = frames->move;
    bool has_frames = top != frames->all, may_call = move == PROBE_CALL || move == PROBE_TAIL_CALL || !has_frames;
    struct frame *frame = top - (has_frames && (move == PROBE_RETURN || move == PROBE_TAIL_CALL));
    if (!holds(frame, counter) || (may_call && counter == frame->start)) {
        const struct bytecode *code = frames_find_code(frames, batch, version, counter);
        if (code == NULL || frames->task == NULL) { /* the runtime's own glue, on the way to a function */
            return;
        }
        while (counter != code->start && frame != frames->all && !holds(frame, counter)) {
            frame--;
        }
        if (counter == code->start || frame == frames->all) {
            frames->top = counter == code->start ? top : frame;
            call(frames, batch, code, frames->top != frames->all && move != PROBE_CALL);
            frame = frames->top;
        }
    }
    frames->top = frame;
    frames->move = PROBE_STEP;
    frame->size = frame->function->size;
    frame->cell = frame_cell(frame, counter - frame->start);
    show_top(frames);
}

/* The contexts of a task that comes from another thread must be those of this one's tree. */
static void adopt(struct frames *frames, const struct batch *batch) {
    for (struct frame *frame = frames->all + 1; frame <= frames->top; frame++) {
        ptrdiff_t line = frame->cell - frame->cells;
        frame->context = tree_borrow(&frames->tree, batch, frame->context);
        frame->cells = context_cells(frame->context);
        frame->cell = frame->cells + line;
        frame->mixed_context = mixes_stacks() ? tree_borrow(&frames->tree, batch, frame->mixed_context) : 0;
    }
}

static struct task *find_task(uint64_t key) {
    uint32_t *row = map_place(&tasks.by_key, key);
    if (*row == NONE) {
        *row = tasks.free != 0 ? tasks.free - 1 : tasks.rows.count;
        struct task *task =
            tasks.free != 0 ? ARRAY_AT(&tasks.rows, struct task, *row) : ARRAY_PUSH(&tasks.rows, struct task);
        tasks.free = task->next_free;
        task->key = key;
        task->top = task->all = stack_grow(task->all, &task->capacity, 0, sizeof *task->all);
        task->has_ended = false;
    }
    return ARRAY_AT(&tasks.rows, struct task, *row);
}

void tasks_resume(struct frames *frames, const struct batch *batch, uint64_t key) {
    if (frames->task != NULL) {
        return;
    }
    batch_lock(batch);
    struct task *task = frames->task = find_task(key);
    batch_unlock(batch);
    task->all[0] = frames->all[0];
    swap_frames(frames, task);
    if (task->owner != frames) {
        adopt(frames, batch);
        task->owner = frames;
    }
    show_top(frames);
}

void tasks_end(struct frames *frames, uint64_t key) {
    if (frames->task != NULL && frames->task->key == key) {
        frames->task->has_ended = true;
    }
}

void tasks_suspend(struct frames *frames) {
    struct task *task = frames->task;
    if (task == NULL) {
        return;
    }
    swap_frames(frames, task);
    frames->task = NULL;
    show_top(frames);
    if (task->has_ended) {
        *map_place(&tasks.by_key, task->key) = NONE;
        task->next_free = tasks.free;
        tasks.free = task - (struct task *)tasks.rows.rows + 1;
    }
}
