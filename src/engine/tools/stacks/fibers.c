/* Tells a switch of stacks from unwinding, for any library of fibers. Their stacks may lie side by side in the heap, so
 * it goes by where a leap lands:
 *
 * - near where a fiber was suspended, it resumes that fiber;
 * - between where it began and the top of the present stack, it unwinds;
 * - anywhere else, it goes home or starts a fiber, whose top that is. */
#include "engine/core/log.h"
#include "engine/linux/maps.h"
#include "engine/runtime/guest.h"
#include "engine/tools/stacks/stacks.h"

#include <ucontext.h>

enum {
    NEAR = 256,           /* a switch pushes and pops no more than this */
    SPAN = 1 << 10,       /* one made of setjmp and longjmp resumes up to this much higher */
    SAME_STACK = 4 << 10, /* no stack runs with less room than this below it */
};

static struct {
    struct map by_place, by_top;
    struct map rises; /* by where a leap up a home stack began: one more than its innermost entry then */
} fibers;

/* ---- Suspended fibers ---- */

/* For all places at which a stack that was left at `sp` may resume. */
static void note_around(struct map *map, uint64_t sp, uint32_t value) {
    for (uint64_t place = (sp - NEAR) / SPAN; place <= (sp + SPAN) / SPAN; place++) {
        *map_place(map, place) = value;
    }
}

static void suspend_at(struct stack *stack, uint64_t sp) {
    stack->left_at = sp;
    note_around(&fibers.by_place, sp, stacks_number(stack));
}

static bool resumes(const struct stack *stack, uint64_t sp) {
    return sp >= stack->left_at - NEAR && sp <= stack->left_at + SPAN && sp <= stack->top + NEAR;
}

static struct stack *find_suspended(const struct thread *thread, uint64_t sp) {
    struct stack *stack = stacks_at(map_get(&fibers.by_place, sp / SPAN));
    return stack != NULL && stack != thread->stack && resumes(stack, sp) ? stack : NULL;
}

/* Memory that served one fiber may serve the next. */
static struct stack *begin(struct thread *thread, uint64_t bottom, uint64_t top) {
    uint32_t *number = map_place(&fibers.by_top, top);
    if (*number == NONE || stacks_at(*number)->runner != NULL) {
        *number = stacks_add();
    }
    struct stack *stack = stacks_at(*number);
    scope_reset(thread, stack, NONE);
    stack->bottom = bottom;
    stack->top = top;
    stack->last_runner = NULL;
    return stack;
}

/* Only this shows a fiber whose stack is an array on another stack for what it is, when it first runs. */
void fibers_make(struct thread *thread) {
    stack_t given;
    uint64_t context = thread->cpu.registers.r[arch.arguments[0]];
    if (guest_read(&given, context + offsetof(ucontext_t, uc_stack), sizeof given) && given.ss_size > SPAN) {
        uint64_t top = (uintptr_t)given.ss_sp + given.ss_size;
        suspend_at(begin(thread, (uintptr_t)given.ss_sp, top), top);
    }
}

/* ---- Home ---- */

/* NULL if the program made the stack of memory that holds other things too. */
static const struct area *home_area(struct thread *thread) {
    for (const struct area *area = maps_from(0); thread->home.top == 0 && area != NULL;
         area = area->next) { /* the first thread's */
        thread->home.top = area->flags & AREA_GROWS ? area->end : 0;
    }
    const struct area *area = maps_find(thread->home.top - 1);
    return area != NULL && (area->flags & AREA_STACK) ? area : NULL;
}

static bool is_home(struct thread *thread, uint64_t sp) {
    const struct area *area = home_area(thread);
    return sp <= thread->home.top && sp >= (area != NULL ? area->start : thread->home.left_at - NEAR);
}

static bool may_hold(const struct stack *stack, uint64_t sp) {
    return stack->bottom != 0 ? stack_is_known_to_hold(stack, sp)
                              : sp <= stack->top && maps_find(sp) == maps_find(stack->top - 1);
}

struct stack *fibers_locate(struct thread *thread, uint64_t sp) {
    struct stack *stack = thread->stack;
    bool is_fiber = stack != &thread->home && stack->goroutine == 0;
    return is_fiber && !may_hold(stack, sp) && is_home(thread, sp) ? &thread->home : stack;
}

static bool is_in_handler(const struct thread *thread, uint64_t sp) {
    return signals_on_stack(&linux_thread(thread)->signals.stack, sp);
}

void fibers_arrive(struct thread *thread, uint64_t sp) {
    if (thread->stack == &thread->home && home_area(thread) != NULL && !is_home(thread, sp) &&
        !is_in_handler(thread, sp)) {
        struct stack *stack = begin(thread, 0, sp);
        stack->last_runner = thread;
        scope_switch(thread, stack);
    }
}

/* ---- Leaps ---- */

static struct stack *destination(struct thread *thread, uint64_t from, uint64_t to) {
    struct stack *home = &thread->home;
    struct stack *suspended = find_suspended(thread, to);
    if (suspended != NULL) {
        bool starts_again = to > suspended->left_at + NEAR && to >= suspended->top - sizeof(uint64_t);
        return starts_again ? begin(thread, suspended->bottom, suspended->top) : suspended;
    }
    bool at_home = is_home(thread, to);
    if (to >= from - SAME_STACK && may_hold(thread->stack, to)) {
        if (thread->stack == home && to > from + SPAN) {
            note_around(&fibers.rises, from, home->innermost + 1);
        }
        return thread->stack;
    }
    if (at_home && thread->stack == home) {
        /* Nothing lives below a stack pointer. So the thread was not at home, but on an array in one of its frames. */
        if (home_area(thread) != NULL && is_home(thread, from)) {
            uint32_t rise = map_get(&fibers.rises, to / SPAN);
            uint32_t earlier = ledger.settings.only_in_functions ? home->innermost : NONE; /* markers come late */
            scope_reassign(thread, rise != NONE ? rise - 1 : earlier, begin(thread, 0, from + SPAN));
        }
        return home;
    }
    return at_home ? home : begin(thread, 0, to);
}

void fibers_leap(struct thread *thread, uint64_t from, uint64_t to) {
    if (thread->stack->goroutine != 0 || is_in_handler(thread, from) || is_in_handler(thread, to)) {
        return;
    }
    struct stack *stack = thread->stack;
    if (stack == &thread->home) {
        stack->left_at = home_area(thread) == NULL || is_home(thread, from) ? from : stack->left_at;
    } else if (stack->bottom == 0 && from > stack->top) {
        stack->top = from;
    }
    struct stack *next = destination(thread, from, to);
    if (next == thread->stack) {
        return;
    }
    if (thread->stack != &thread->home) {
        suspend_at(thread->stack, from);
    }
    if (next != &thread->home) {
        stacks_carry(thread, next, to, 0);
    }
    log_drain(thread); /* before another thread takes over the frames that it has made */
    scope_switch(thread, next);
}
