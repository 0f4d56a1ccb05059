/* The program's memory, where any address may be bad. Each call returns false instead of faulting, provided that
 * SIGSEGV and SIGBUS are not blocked. */
#pragma once

#include "engine/runtime/state.h"
#include "engine/runtime/text.h"

/* What lies around an address that can be executed. */
struct code_area {
    uint64_t end;
    uint32_t mapping; /* its row in the ledger */
    bool is_volatile; /* its bytes can change with no system call about it */
};

/* What only the layer that follows the memory map can do. Callers hold the engine's lock. In the other direction, that
 * layer says "this range has changed" with block_retire_range. */
struct guest_memory {
    /* False if the address cannot be executed. */
    bool (*find_code)(uint64_t address, struct code_area *area);
    /* Whether that is code from a file, which changes only by a system call. */
    bool (*is_steady_code)(uint64_t address);
    /* Tries to have the next write to volatile code noticed. Being `hot` brings the range closer to that. */
    bool (*guard)(struct range range, bool hot);
    /* The engine itself is about to write to the range. */
    void (*unguard)(struct range range);
};

bool guest_read(void *to, uint64_t address, size_t size);

/* Also reads what can only be executed. */
bool guest_read_code(void *to, uint64_t address, size_t size);

/* The caller does not hold the engine's lock, and the `_locked` form's does. */
bool guest_write(uint64_t address, const void *from, size_t size);
bool guest_write_locked(uint64_t address, const void *from, size_t size);

/* Returns the size with the NUL, or 0 if the string is unreadable or does not fit. */
size_t guest_read_string(char *to, uint64_t address, size_t capacity);
bool guest_read_text(struct text *text, uint64_t address);
