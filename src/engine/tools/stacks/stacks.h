/* Between the files of this folder. */
#pragma once

#include "engine/core/scope.h"
#include "engine/core/tool.h"

/* ---- stacks.c ---- */

/* Stacks other than homes are numbered, and never move. */
uint32_t stacks_add(void);
uint32_t stacks_number(const struct stack *stack);
/* NULL for NONE. */
struct stack *stacks_at(uint32_t number);

static inline bool stack_is_known_to_hold(const struct stack *stack, uint64_t address) {
    return stack->bottom != 0 && address >= stack->bottom && address <= stack->top;
}

/* Leaves the functions of the thread's present stack that a stack pointer of `sp` has left. */
void stacks_unwind(struct thread *thread, uint64_t sp);

/* Tells tools that the frames from `sp` up are now this thread's, and lie `distance` further on. */
void stacks_carry(struct thread *thread, struct stack *stack, uint64_t sp, uint64_t distance);

/* ---- fibers.c: stacks that are known only from where the stack pointer goes ---- */

/* The thread has loaded its stack pointer, which was `from`. */
void fibers_leap(struct thread *thread, uint64_t from, uint64_t to);

/* The stack that the thread is on, as far as `sp` alone shows. */
struct stack *fibers_locate(struct thread *thread, uint64_t sp);

/* The same, but it also takes an unknown place for a fiber that was started before stacks were followed. */
void fibers_arrive(struct thread *thread, uint64_t sp);

/* At the start of makecontext. */
void fibers_make(struct thread *thread);

/* What the tool keeps for each thread. */
struct leaper {
    uint64_t from;        /* the stack pointer before a leap that is under way, or 0 */
    uint64_t address;     /* of the block that makes it */
    bool ends_anywhere;   /* that block */
    uint64_t interrupted; /* `from`, while a signal's handler runs */
};

struct leaper *leaper_of(const struct thread *thread);

/* ---- go.c ---- */

/* At a hook of Go's runtime. */
void go_visit(struct thread *thread, enum counts_stack_hook hook);

/* Finds the goroutine of a thread that was running it before stacks were followed. */
void go_arrive(struct thread *thread);
