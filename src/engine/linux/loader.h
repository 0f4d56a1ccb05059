/* Does what the kernel does for execve: maps the program and its interpreter, and builds the first stack. */
#pragma once

#include "engine/core/thread.h"
#include "engine/linux/program.h"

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

/* Where the program begins. */
struct entry {
    uint64_t pc, stack;
};

/* The caller holds the engine's lock. */
struct entry loader_load(struct thread *thread, struct launch *launch);
