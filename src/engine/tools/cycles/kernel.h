/* What the kernel does for the program, at fixed prices: system calls, and the first touch of each page. */
#pragma once

#include "engine/linux/syscall.h"

struct model;

void kernel_start(void);

/* Prices the calls that cost more than the least. */
syscall_filter kernel_filter;

/* The cycles of the fault, if the process has not touched that page since it was mapped. */
unsigned kernel_touch_page(struct model *model, uint64_t number);
