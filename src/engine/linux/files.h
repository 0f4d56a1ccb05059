/* Paths and descriptors. None of this needs the engine's lock. */
#pragma once

#include "engine/linux/syscall.h"

/* What /proc calls the file open as `fd`; empty if it does not say. Returns path->bytes. */
const char *files_path_of(int fd, struct text *path);

/* Whether `path` is this process's `entry` in /proc, by any of its usual names. */
bool files_is_own(const char *path, const char *entry);

/* What the program means by `path` from `folder`: itself, if the path would lead to the engine. */
const char *files_resolve(int folder, const char *path);

/* The flags of an openat or openat2. */
uint64_t files_open_flags(const struct syscall *call);
