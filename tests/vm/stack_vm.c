/* A stack machine in three dispatch styles: -DCOMPUTED_GOTO, -DSWITCH or -DTAIL_CALLS.
 *
 * Usage: stack_vm TURNS [THREADS]. Prints its own tally of the opcodes that it dispatched. With -DFREESTANDING it needs
 * no C library, and is only good for listing. -DCHECKED makes `add` dearer. */
#include <stddef.h>

#define OPCODES(X) \
    X(nop) X(push) X(pop) X(load) X(store) X(add) X(less) X(jump_if) X(unary) X(spin) X(collect) X(nested) X(halt)

enum opcode {
    NO_OPCODE,
#define X(name) OP_##name,
    OPCODES(X)
#undef X
        OPCODE_COUNT
};

struct machine {
    const unsigned char *code;
    long variables[4], stack[16], heap[32];
    unsigned long executed[OPCODE_COUNT];
};

#define X(name) #name,
const char *const opcode_names[OPCODE_COUNT] = {"none", OPCODES(X)};
#undef X

#define OUT_OF_LINE __attribute__((noinline))

long interpret(struct machine *machine, const unsigned char *pc, long *sp);

OUT_OF_LINE void gc_sweep(struct machine *machine) {
    for (volatile long *cell = machine->heap; cell < machine->heap + 32; cell++) {
        *cell = 0;
    }
}

/* Runs the interpreter from inside a handler, and has work left to do afterwards. */
OUT_OF_LINE long builtin_apply(struct machine *machine, long *sp) {
    static const unsigned char callback[] = {OP_push, 5, OP_halt};
    long result = interpret(machine, callback, sp);
    gc_sweep(machine);
    return result;
}

#if defined(COMPUTED_GOTO)
#define HANDLER(name) op_##name:
#define DISPATCH()                   \
    do {                             \
        machine->executed[*pc]++;    \
        goto *dispatch_table[*pc++]; \
    } while (0)
#define X(name) [OP_##name] = &&op_##name,
OUT_OF_LINE long interpret(struct machine *machine, const unsigned char *pc, long *sp) {
    static const void *const dispatch_table[OPCODE_COUNT] = {OPCODES(X)};
    DISPATCH();
#include "stack_vm_handlers.h"
}

#elif defined(SWITCH)
#define HANDLER(name) case OP_##name:
#define DISPATCH() continue
OUT_OF_LINE long interpret(struct machine *machine, const unsigned char *pc, long *sp) {
    for (;;) {
        machine->executed[*pc]++;
        switch ((enum opcode) * pc++) {
#include "stack_vm_handlers.h"
        default:
            return -1;
        }
    }
}

#else
typedef long handler(struct machine *machine, const unsigned char *pc, long *sp);
extern handler *const dispatch_table[OPCODE_COUNT];
#define HANDLER(name) static long op_##name(struct machine *machine, const unsigned char *pc, long *sp)
#define DISPATCH() return machine->executed[*pc]++, dispatch_table[*pc](machine, pc + 1, sp)
#include "stack_vm_handlers.h"
#define X(name) [OP_##name] = op_##name,
handler *const dispatch_table[OPCODE_COUNT] = {OPCODES(X)};

OUT_OF_LINE long interpret(struct machine *machine, const unsigned char *pc, long *sp) {
    DISPATCH();
}
#endif
#undef X

#ifndef FREESTANDING
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { COUNTER, LIMIT, MOST_THREADS = 8 };

// clang-format off
static const unsigned char program[] = {
    OP_nop, OP_nop, OP_nop,
    OP_load, COUNTER, OP_unary, 2, OP_unary, 5, OP_pop,
    OP_push, 3, OP_spin, OP_pop,
    OP_collect,
    OP_nested, OP_pop,
    OP_load, COUNTER, OP_push, 1, OP_add, OP_store, COUNTER,
    OP_load, COUNTER, OP_load, LIMIT, OP_less, OP_jump_if, 0,
    OP_load, COUNTER, OP_halt,
};
// clang-format on

static void *run(void *argument) {
    struct machine *machine = argument;
    interpret(machine, machine->code, machine->stack);
    gc_sweep(machine);
    return NULL;
}

int main(int argc, char **argv) {
    static struct machine machines[MOST_THREADS];
    pthread_t threads[MOST_THREADS];
    int count = argc > 2 ? atoi(argv[2]) : 1;
    for (int i = 0; i < count; i++) {
        machines[i] = (struct machine){.code = program, .variables[LIMIT] = atol(argv[1]) + i};
        if (i > 0) {
            pthread_create(&threads[i], NULL, run, &machines[i]);
        }
    }
    run(&machines[0]);
    for (int i = 1; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
    for (int opcode = 1; opcode < OPCODE_COUNT; opcode++) {
        unsigned long executed = 0;
        for (int i = 0; i < count; i++) {
            executed += machines[i].executed[opcode];
        }
        printf("%s %lu\n", opcode_names[opcode], executed);
    }
    return 0;
}
#endif
