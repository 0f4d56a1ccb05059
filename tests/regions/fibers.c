/* `fibers SWITCH PLACE ORDER`: two tasks and a hub take turns, 30 times. Only task_a spins, 100 rounds in each turn,
 * and it does so in a region. SWITCH is ucontext or bare; PLACE of the stacks is heap or frame; ORDER is hub, ring or
 * threads. */
#include "spin.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <tally/region.h>
#include <ucontext.h>

enum { TURNS = 30, ROUNDS = 100, STACK = 1 << 16 };
enum { A, B, HUB };

static ucontext_t contexts[3];
static void *pointers[3];
static int is_bare, is_ring;

void bare_switch(void **from, void *to);
__asm__(".type bare_switch, @function; bare_switch:\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret\n"
        ".size bare_switch, . - bare_switch");

static NOT_INLINED void pass(int from, int to) {
    is_bare ? bare_switch(&pointers[from], pointers[to]) : (void)swapcontext(&contexts[from], &contexts[to]);
}

static NOT_INLINED void throw_from_afar(jmp_buf catcher) {
    volatile char distance[8192];
    distance[0] = 0;
    _longjmp(catcher, 1 + distance[0]);
}

static NOT_INLINED void task_a(void) {
    jmp_buf catcher;
    tally_begin("a");
    for (;;) {
        if (_setjmp(catcher) == 0) {
            throw_from_afar(catcher);
        }
        spin(ROUNDS);
        pass(A, is_ring ? B : HUB);
    }
}

static NOT_INLINED void task_b(void) {
    for (;;) {
        idle(ROUNDS);
        pass(B, HUB);
    }
}

static void make(int fiber, char *stack, void task(void)) {
    if (is_bare) {
        void **top = (void **)(stack + STACK);
        top[-2] = (void *)task;
        pointers[fiber] = top - 8;
        return;
    }
    getcontext(&contexts[fiber]);
    contexts[fiber].uc_stack = (stack_t){stack, 0, STACK};
    makecontext(&contexts[fiber], task, 0);
}

static NOT_INLINED void *turn(void *unused) {
    pass(HUB, A);
    idle(ROUNDS);
    if (!is_ring) {
        pass(HUB, B);
    }
    return unused;
}

int main(int argc, char **argv) {
    _Alignas(16) char in_frame[2 * STACK];
    char *stacks = strcmp(argv[argc - 2], "frame") == 0 ? in_frame : malloc(sizeof in_frame);
    is_bare = strcmp(argv[1], "bare") == 0;
    is_ring = strcmp(argv[3], "ring") == 0;
    make(A, stacks + STACK, task_a);
    make(B, stacks, task_b);
    for (int i = 0; i < TURNS; i++) {
        pthread_t thread;
        if (i % 2 != 0 && strcmp(argv[3], "threads") == 0) {
            pthread_create(&thread, NULL, turn, NULL);
            pthread_join(thread, NULL);
        } else {
            turn(NULL);
        }
    }
    exit(0);
}
