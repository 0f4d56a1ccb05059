/* Where BEAM keeps its count of reductions: in a field of each run queue. */
#pragma once

#include "vm/vm.h"

/* The total is the sum of the 64-bit words at `*queues + i * stride + offset`, for i below `*count + extra`. */
struct reductions {
    uint64_t queues, count; /* the addresses of a pointer, and of a number that fits 32 bits */
    unsigned extra, stride, offset;
};

/* False if this build's code does not have the expected shape. */
bool reductions_locate(struct vm *vm, struct reductions *reductions);
