/* Goroutines. Go's runtime passes them from thread to thread, and copies their stacks to grow and shrink them. Hooks in
 * the runtime show both. What it does on its own stack for a goroutine, such as allocating, counts as the goroutine's;
 * its scheduler does not. */
#include "engine/core/state.h"
#include "engine/jit/watch.h"
#include "engine/runtime/guest.h"
#include "engine/tools/stacks/stacks.h"

/* The runtime's `gobuf` and `g` begin so, in every version since 1.9. */
struct gobuf {
    uint64_t sp, pc, goroutine;
};

struct goroutine {
    uint64_t bottom, top;
    uint64_t unused[5];
    struct gobuf saved;
};

enum { FIRST_FRAME = 64 }; /* one that has never run has used less of its stack */

static struct { struct map by_address, by_top; } go;

static struct stack *stack_of(uint64_t goroutine) {
    uint32_t *number = map_place(&go.by_address, goroutine);
    if (*number == NONE) {
        *number = stacks_add();
        stacks_at(*number)->goroutine = goroutine;
    }
    return stacks_at(*number);
}

/* Brings the stack's bounds up to date, and its frames to this thread. */
static void follow(struct thread *thread, struct stack *stack, const struct goroutine *now, uint64_t sp) {
    uint64_t distance = now->top - stack->top;
    stacks_carry(thread, stack, sp - distance, distance);
    if (distance != 0) {
        scope_shift(stack, distance);
        *map_place(&go.by_top, now->top) = stacks_number(stack);
    }
    stack->bottom = now->bottom;
    stack->top = now->top;
}

static void resume(struct thread *thread, uint64_t goroutine, uint64_t sp) {
    struct goroutine now;
    if (!guest_read(&now, goroutine, sizeof now) || sp < now.bottom || sp > now.top) {
        return;
    }
    struct stack *stack = stack_of(goroutine);
    follow(thread, stack, &now, sp);
    if (stack != thread->stack) {
        scope_switch(thread, stack);
    }
    stacks_unwind(thread, sp); /* after a panic */
}

void go_arrive(struct thread *thread) {
    if (thread->stack->goroutine == 0) {
        resume(thread, thread->cpu.registers.r[arch.go.goroutine], stack_pointer(&thread->cpu.registers));
    }
}

/* gogo(*gobuf) is written in assembly, so its argument is on the stack. */
static void at_gogo(struct thread *thread) {
    uint64_t address = 0;
    struct gobuf buffer;
    if (guest_read(&address, stack_pointer(&thread->cpu.registers) + sizeof address, sizeof address) &&
        guest_read(&buffer, address, sizeof buffer)) {
        resume(thread, buffer.goroutine, buffer.sp);
        if (arch.call_pushes == 0 && buffer.sp == thread->scratch->watched_frame) {
            watch_address(buffer.pc); /* which may be in the function, or in its caller */
        }
    }
}

/* The old stack is freed last, and may serve another goroutine before this one runs again. */
static void at_stackfree(struct thread *thread, uint64_t top) {
    struct stack *stack = stacks_at(map_get(&go.by_top, top));
    struct goroutine now;
    if (stack != NULL && stack->top == top && guest_read(&now, stack->goroutine, sizeof now) && now.top != top &&
        now.saved.sp >= now.bottom && now.saved.sp <= now.top) {
        follow(thread, stack, &now, now.saved.sp);
    }
}

static void at_runqput(struct thread *thread, uint64_t goroutine) {
    struct goroutine now;
    uint32_t row = counts_bank_marker(thread->bank->region);
    if (thread->stack->goroutine != 0 && row != NONE && guest_read(&now, goroutine, sizeof now) &&
        now.top - now.saved.sp < FIRST_FRAME) {
        scope_reset(thread, stack_of(goroutine), row);
    }
}

void go_visit(struct thread *thread, enum counts_stack_hook hook) {
    uint64_t second_argument = thread->cpu.registers.r[arch.go.second_argument];
    if (hook == STACK_GO_RESUME) {
        at_gogo(thread);
    } else if (hook == STACK_GO_FREE) {
        at_stackfree(thread, second_argument);
    } else if (hook == STACK_GO_QUEUE) {
        at_runqput(thread, second_argument);
    } else if (hook == STACK_GO_SCHEDULE) {
        tools_notice(thread, SCHEDULER_ENTERED);
        scope_switch(thread, &thread->home);
    } else if (hook == STACK_GO_THREAD) {
        scope_reset(thread, &thread->home, core.first_ground);
    } else if (thread->stack->goroutine != 0) {
        scope_reset(thread, thread->stack, NONE);
    }
}
