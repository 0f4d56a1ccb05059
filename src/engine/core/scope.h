/* Which regions a thread is in, and so which bank it counts in.
 *
 * A thread is in those that it was started in, those entered on its home stack, and those entered on the stack that it
 * is running on. So a fiber's regions are suspended with it, and go with it to another thread.
 *
 * A `name` is a row of REGIONS with no parent. Callers hold the engine's lock, which may be let go meanwhile. */
#pragma once

#include "engine/core/thread.h"

/* One that has been entered and not yet left.
 *
 * A call of a host, which is a function that a chosen one was inlined into, has an entry too, though it is no region.
 * It gives its frame to the inlined copies, and keeps a deeper call of the host from leaving them. */
struct entry {
    uint32_t outer;  /* the entry before it on its stack, or NONE */
    uint32_t name;   /* NONE for a host */
    uint32_t hidden; /* the host's entry whose place this host's has taken, so that recursion keeps the list short */
    uint32_t around, row; /* of REGIONS: what it was last found to lie in, and itself in there */
    uint32_t holder;      /* see other_threads.h */
    bool is_repeat;       /* the thread was in that region already */
    uint32_t block;       /* a function's first; NONE for an inlined copy */
    uint64_t frame;       /* the stack pointer there; NO_FRAME for a marked region */
};

/* Gives a new thread its home stack. It starts in all that its parent is in; the first thread, in all that the program
 * before the exec was in. */
void scope_inherit(struct thread *child, const struct thread *parent);

/* The `region` of a bank, for a row of REGIONS or NONE. */
uint32_t scope_bank_region(uint32_t row);

void scope_enter_marker(struct thread *thread, uint32_t name);

/* Leaves the innermost marked region. False if there is none. */
bool scope_leave_marker(struct thread *thread);

/* At the function's first block. False if this is recursion, which enters nothing. */
bool scope_enter_function(struct thread *thread, uint32_t name, uint32_t block);

/* At a host's first block. */
void scope_enter_host(struct thread *thread, uint32_t block);

/* In the innermost host. False if the thread is in that region already. */
bool scope_enter_copy(struct thread *thread, uint32_t name);

/* The innermost entry of a function, a copy or a host on the stack, or NULL. */
const struct entry *scope_function(const struct stack *stack);
const struct entry *scope_function_around(const struct entry *entry);

/* Leaves that of the thread's present stack. */
void scope_leave_function(struct thread *thread);

/* While it is timed, a thread counts as if it were in a chosen function, whatever its stack. */
void scope_set_timed(struct thread *thread, bool is_timed);

/* Sets the scratch's `watched_frame` and `watched_entry` to those of the innermost function. */
void scope_watch(struct thread *thread);

/* Suspends the stack that the thread was on, unless that is its home. */
void scope_switch(struct thread *thread, struct stack *to);

/* What has been entered on the thread's home since `mark` was its innermost entry, was in truth on this empty stack. */
void scope_reassign(struct thread *thread, uint32_t mark, struct stack *stack);

/* The stack begins anew, in `ground`. It is the thread's present one, or a suspended one. */
void scope_reset(struct thread *thread, struct stack *stack, uint32_t ground);

/* The stack's contents have moved that far. Its `bottom` and `top` are still the old ones. */
void scope_shift(struct stack *stack, uint64_t distance);

/* The thread is ending. */
void scope_finish(struct thread *thread);

/* In a forked child: all other threads have gone. */
void scope_forked(struct thread *thread);
