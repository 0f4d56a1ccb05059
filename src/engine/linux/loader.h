/* Does what the kernel does for execve: maps the program and its interpreter, and builds the first stack. */
#pragma once

#include "engine/linux/program.h"
#include "engine/thread.h"

/* A list of strings, back to back. */
struct strings {
    const char *bytes;
    size_t size;
};

struct launch {
    struct program program;
    const char *path;
    struct strings arguments, environment;
    const Elf64_auxv_t *auxiliary; /* the engine's own */
};

/* Leaves the thread's registers at the first instruction. */
void loader_load(struct thread *thread, const struct launch *launch);
