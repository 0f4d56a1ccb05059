/* libtally needs libc alone, and so includes nothing of tally's but include/tally and this folder. Every symbol starts
 * with tally_, the hidden ones too, because the static library shares its user's namespace.
 *
 * This is what linux/ and darwin/ each provide, beside their sources of counts. */
#pragma once

#include <tally/base.h>

#include <stdbool.h>

#define TALLY_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Whether the operating system keeps its own time by the processor's tick counter, having checked it. */
bool tally_system_trusts_counter(void);
/* Whether it has found that the counter agrees between CPUs, even if it prefers another clock. */
bool tally_system_counter_is_synchronised(void);

/* The calling thread's CPU number; and where the kernel keeps it up to date, or NULL. */
uint32_t tally_system_cpu(void);
const volatile uint32_t *tally_system_cpu_address(void);

/* A file of zeros with no name on disk, which only this user can open from outside. Returns -1 if there is none. */
int tally_system_shared_file(const char *name, size_t size);
