/* The program's memory, where any address may be bad. Each call returns false instead of faulting. */
#pragma once

#include "engine/util/text.h"

bool guest_read(void *to, uint64_t address, size_t size);

/* Also reads what can only be executed. */
bool guest_read_code(void *to, uint64_t address, size_t size);

/* The caller does not hold the engine's lock, and the `_locked` form's does. */
bool guest_write(uint64_t address, const void *from, size_t size);
bool guest_write_locked(uint64_t address, const void *from, size_t size);

/* Returns the size with the NUL, or 0 if the string is unreadable or does not fit. */
size_t guest_read_string(char *to, uint64_t address, size_t capacity);
bool guest_read_text(struct text *text, uint64_t address);
