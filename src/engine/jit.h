/* Notes when a JIT names its code, so that the collector can tell which name an address had at which time.
 * Code that gets a new name is retired: even with the same bytes at the same address, it is other code.
 * Callers hold the engine's lock, except where said. */
#pragma once

#include <stdint.h>

/* The GDB JIT interface of an image: where its descriptor is, and that its register function has been called. */
void jit_add_descriptor(uint32_t mapping, uint64_t address);
void jit_registered(uint32_t mapping);

/* Perf maps and jitdump files are known by their names. */
void jit_file_opened(const char *path, int fd);

/* Called without the lock. */
void jit_file_written(int fd);
