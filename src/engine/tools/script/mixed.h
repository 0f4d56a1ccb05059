/* With `--calls`, or in a JIT: one stack of the native functions and the script's, as they called each other. */
#pragma once

#include "engine/tools/script/spans.h"

struct mixed_frame {
    uint64_t stack; /* the stack pointer at its start; a script's frame has that of the interpreter's loop */
    uint32_t context;
    uint32_t key; /* of the native function that runs in it */
    enum { MIXED_NATIVE, MIXED_SCRIPT, MIXED_SIGNAL } kind;
    uint64_t interrupted_call; /* of a signal */
};

struct mixed_stack {
    struct mixed_frame *frames;
    uint32_t depth, capacity; /* `frames[depth]` is the top, and the first is the root */
    uint64_t call;            /* the stack pointer of one that is being made, or 0 */
};

/* For a new thread. The caller holds the engine's lock. */
void mixed_begin(struct mixed_stack *mixed, struct tree *tree);

/* The cell that a span's cost belongs in. Calls are counted only if the span `is_charged`. */
cell_t *mixed_begin_span(struct mixed_stack *mixed, struct tree *tree, const struct batch *batch,
                         const struct span_detail *span, bool is_charged);
/* For a span that ends in a call or a return. */
void mixed_end_span(struct mixed_stack *mixed, const struct log_record *record, const struct span_detail *span);

/* The stack pointer has been loaded with that. */
void mixed_leap(struct mixed_stack *mixed, uint64_t stack);

/* Returns its context. */
uint32_t mixed_push_script(struct mixed_stack *mixed, struct tree *tree, const struct batch *batch, uint32_t parent,
                           struct callee callee);

/* These two are for a stack that never has more than one of the script's frames. */
void mixed_push_context(struct mixed_stack *mixed, uint32_t context);
void mixed_drop_scripts(struct mixed_stack *mixed);

static inline void mixed_pop_to(struct mixed_stack *mixed, uint32_t depth) {
    mixed->depth = depth < mixed->depth ? depth : mixed->depth;
}

void mixed_enter_handler(struct mixed_stack *mixed, uint64_t stack);
void mixed_leave_handler(struct mixed_stack *mixed);

/* Makes room for a row at `depth`, in an array of that capacity. */
void *stack_grow(void *rows, uint32_t *capacity, uint32_t depth, size_t row_size);
