/* Paths and descriptors. None of this needs the engine's lock. */
#pragma once

#include "engine/linux/syscall.h"

/* What /proc calls the file open as `fd`; empty if it does not say. Returns path->bytes. */
const char *files_path_of(int fd, struct text *path);

/* Whether `path` is this process's `entry` in /proc, by any of its usual names. */
bool files_is_own(const char *path, const char *entry);

/* If `path` from `folder` would lead to the engine, makes it lead to the program, and returns true. The caller gives
 * `*borrowed` to files_give_back once it has used the path. */
bool files_resolve(int folder, struct text *path, int *borrowed);
void files_give_back(int borrowed);

/* The flags of an openat or openat2. */
uint64_t files_open_flags(const struct syscall *call);
