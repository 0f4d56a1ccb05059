#include "engine/tools/script/mixed.h"

#include <string.h>

void *stack_grow(void *rows, uint32_t *capacity, uint32_t depth, size_t row_size) {
    enum { FIRST_ROWS = 32 };
    uint32_t old = *capacity;
    if (depth < old) {
        return rows;
    }
    *capacity = old != 0 ? 2 * old : FIRST_ROWS;
    void *larger = allocate_pages(*capacity * row_size);
    if (rows != NULL) {
        memcpy(larger, rows, old * row_size);
        free_pages(rows, old * row_size);
    }
    return larger;
}

static struct mixed_frame *top_of(const struct mixed_stack *mixed) {
    return &mixed->frames[mixed->depth];
}

static inline __attribute__((always_inline)) void push(struct mixed_stack *mixed, struct mixed_frame frame) {
    if (++mixed->depth == mixed->capacity) {
        mixed->frames = stack_grow(mixed->frames, &mixed->capacity, mixed->depth, sizeof frame);
    }
    *top_of(mixed) = frame;
}

/* The root, like a signal's frame, is one that no function runs in. */
void mixed_begin(struct mixed_stack *mixed, struct tree *tree) {
    if (mixed->frames == NULL) {
        mixed->frames = stack_grow(NULL, &mixed->capacity, 0, sizeof *mixed->frames);
        mixed->frames[0] = (struct mixed_frame){
            UINT64_MAX, tree_add_root(tree, running_jit != NO_JIT ? CONTEXT_MIXED_NATIVE : CONTEXT_MIXED_SCRIPT), 0,
            MIXED_SIGNAL};
    }
    mixed->depth = 0;
    mixed->call = 0;
}

/* Where callers are not followed, all other code runs for the function that ran last. */
static cell_t *place_without_callers(struct mixed_stack *mixed, struct tree *tree, const struct batch *batch,
                                     const struct span_detail *span) {
    mixed->depth = span->generated == CODE_SHARED ? mixed->depth : 0;
    uint32_t parent = top_of(mixed)->context;
    uint32_t context = tree_descend(tree, batch, parent, context_cells(parent), span->function);
    if (span->generated == CODE_OF_FUNCTION) {
        push(mixed, (struct mixed_frame){0, context, span->function.key, MIXED_NATIVE});
    }
    return context_cells(context);
}

/* A function that is jumped to takes the place of the one that jumped, as it does on the real stack. */
cell_t *mixed_begin_span(struct mixed_stack *mixed, struct tree *tree, const struct batch *batch,
                         const struct span_detail *span, bool is_charged) {
    if (running_jit == JIT_ON_OWN_STACKS) {
        return place_without_callers(mixed, tree, batch, span);
    }
    const struct mixed_frame *top = top_of(mixed);
    if (span->function.function != NONE && (mixed->call != 0 || span->function.key != top->key)) {
        uint64_t stack = mixed->call != 0 ? mixed->call : top->stack;
        mixed->depth -= mixed->call == 0 && top->kind == MIXED_NATIVE;
        top = top_of(mixed);
        if (mixed->call != 0 || top->kind != MIXED_SCRIPT || top->key != span->function.key) {
            uint32_t context = tree_descend(tree, batch, top->context, context_cells(top->context), span->function);
            context_row(context)->calls += is_charged;
            push(mixed, (struct mixed_frame){stack, context, span->function.key, MIXED_NATIVE});
        }
        mixed->call = 0;
    }
    return context_cells(top_of(mixed)->context);
}

/* A call, too, shows which frames have gone: a JIT may leave some without a return. */
void mixed_end_span(struct mixed_stack *mixed, const struct log_record *record, const struct span_detail *span) {
    uint64_t stack = record_value(record, span->stack);
    bool calls = span->end == END_CALL;
    struct mixed_frame caller = *top_of(mixed);
    uint32_t depth = mixed->depth;
    while (top_of(mixed)->kind == MIXED_NATIVE && top_of(mixed)->stack <= stack) {
        mixed->depth--;
    }
    if (calls && mixed->depth != depth) {
        caller.stack = stack + 1;
        push(mixed, caller);
    }
    mixed->call = calls ? stack : 0;
}

void mixed_leap(struct mixed_stack *mixed, uint64_t stack) {
    while (mixed->depth > 0 && top_of(mixed)->kind != MIXED_SCRIPT && top_of(mixed)->stack <= stack) {
        mixed->depth--;
    }
}

uint32_t mixed_push_script(struct mixed_stack *mixed, struct tree *tree, const struct batch *batch, uint32_t parent,
                           struct callee callee) {
    const struct mixed_frame *top = top_of(mixed);
    parent = parent != NONE ? parent : top->context;
    callee.kind = CONTEXT_MIXED_SCRIPT;
    callee.cells = 1;
    uint32_t context = tree_descend(tree, batch, parent, context_cells(parent), callee);
    mixed_push_context(mixed, context);
    return context;
}

void mixed_push_context(struct mixed_stack *mixed, uint32_t context) {
    push(mixed, (struct mixed_frame){top_of(mixed)->stack, context, top_of(mixed)->key, MIXED_SCRIPT});
}

void mixed_drop_scripts(struct mixed_stack *mixed) {
    for (uint32_t depth = mixed->depth; depth > 0; depth--) {
        mixed->depth = mixed->frames[depth].kind == MIXED_SCRIPT ? depth - 1 : mixed->depth;
    }
}

void mixed_enter_handler(struct mixed_stack *mixed, uint64_t stack) {
    push(mixed, (struct mixed_frame){stack, top_of(mixed)->context, 0, MIXED_SIGNAL, mixed->call});
    mixed->call = 0;
}

void mixed_leave_handler(struct mixed_stack *mixed) {
    uint32_t depth = mixed->depth;
    while (mixed->frames[depth].kind == MIXED_NATIVE) {
        depth--;
    }
    if (depth > 0 && mixed->frames[depth].kind == MIXED_SIGNAL) {
        mixed->call = mixed->frames[depth].interrupted_call;
        mixed->depth = depth - 1;
    }
}
