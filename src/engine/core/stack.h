/* A stack of the program's, with the regions that were entered on it. Each thread has its own, its home, and runs on
 * others while it runs a fiber or a goroutine. */
#pragma once

#include "engine/runtime/array.h"

#include <stdbool.h>

struct stack {
    /* scope.c keeps these. */
    uint32_t innermost;    /* its latest entry, or NONE */
    uint32_t markers;      /* how many of its entries are marked regions */
    uint32_t ground;       /* the row of REGIONS that it was started in, or NONE */
    struct thread *runner; /* NULL while it is suspended */

    /* The tool `stacks` keeps these. */
    uint64_t bottom, top; /* if `bottom` is 0, `top` is only the highest that it has been seen at */
    uint64_t left_at;     /* the stack pointer when it was last suspended */
    uint64_t goroutine;   /* the address of Go's own record, or 0 */
    struct thread *last_runner;
};

#define EMPTY_STACK ((struct stack){.innermost = NONE, .ground = NONE})
