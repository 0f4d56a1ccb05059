/* Names that a JIT gives its code: through GDB's interface, a perf map or a jitdump. The collector reads the names.
 * This tool dates them with notes, and starts new blocks where a name changes. Callers hold the engine's lock. */
#pragma once

#include "engine/linux/syscall.h"

extern struct tool jit_names_tool;

/* Code in that range has a new name from now on. */
void jit_names_change(uint64_t start, uint64_t size);

/* gdb.c: the HOOK_JIT_DESCRIPTOR of a mapping, and a call of its HOOK_JIT_REGISTER. */
void gdb_add_descriptor(uint32_t mapping, uint64_t address);
void gdb_registered(uint32_t mapping);

/* name_files.c: watches the program open and write them. Runs without the lock. */
syscall_filter name_files_filter;
