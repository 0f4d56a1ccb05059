/* System calls without libc, whose errno lives behind the program's fs. Failures come back as -errno. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

enum { PAGE = 4096 };

/* Unlike /proc/self, this keeps its links when the main thread has ended. */
#define OWN_PROC "/proc/thread-self"

/* In x86_64/switch.S. */
long sys_call(long number, long a, long b, long c, long d, long e, long f);

#define SYS_PADDED(number, a, b, c, d, e, f, ...) \
    sys_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define sys(...) SYS_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool sys_failed(long result) {
    return (unsigned long)result > -4096UL;
}

static inline uint64_t page_down(uint64_t address) {
    return address & -(uint64_t)PAGE;
}

static inline uint64_t page_up(uint64_t address) {
    return page_down(address + PAGE - 1);
}
