/* The kernel's functions, from /proc/kallsyms. */
#pragma once

#include "profile/profile.h"

struct kernel_symbols;

/* Whether this user is shown the addresses. */
bool kernel_symbols_visible(void);
/* Finds the function's row in the profile, or adds it. Reads the symbols into `*symbols` if that is NULL. */
uint32_t kernel_function_row(struct kernel_symbols **symbols, struct profile *profile, uint64_t address);
void kernel_symbols_free(struct kernel_symbols *symbols);
