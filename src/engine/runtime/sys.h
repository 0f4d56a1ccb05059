/* System calls without libc, whose errno is thread-local. Failures come back as -errno. The engine makes only calls
 * that Linux has on every processor. */
#pragma once

#include "engine/runtime/primitives.h"
#include "engine/runtime/state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Unlike /proc/self, this keeps its links when the main thread has ended. */
#define OWN_PROC "/proc/thread-self"

#define SYS_PADDED(number, a, b, c, d, e, f, ...) \
    sys_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool sys_failed(long result) {
    enum { LARGEST_ERRNO = 4095 };
    return result < 0 && result >= -LARGEST_ERRNO;
}

static inline int sys_open_to_read(const char *path) {
    return (int)sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

static inline long sys_stat(const char *path, struct stat *status) {
    return sys(SYS_newfstatat, AT_FDCWD, path, status, 0);
}

static inline long sys_access(const char *path, int mode) {
    return sys(SYS_faccessat, AT_FDCWD, path, mode);
}

/* Maps private memory there unless something else is. Old versions of gVisor take the flag for that as a hint. */
static inline long sys_map_if_free(uint64_t address, uint64_t size, int protection, int flags) {
    long start =
        sys(SYS_mmap, address, size, protection, flags | MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
    if (!sys_failed(start) && (uint64_t)start != address) {
        sys(SYS_munmap, start, size);
        return -EEXIST;
    }
    return start;
}

/* Returns the old mask. */
static inline uint64_t sys_set_signal_mask(uint64_t mask) {
    enum { SET_MASK = 2 };
    uint64_t old = 0;
    sys(SYS_rt_sigprocmask, SET_MASK, &mask, &old, sizeof mask);
    return old;
}
