/* The runtime: what the engine has in place of libc, which would touch the program's vector registers and thread-local
 * storage. All of it may be called from any thread and from the engine's signal handler, without the lock.
 *
 * This is what it keeps for the process. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

/* The addresses from `start` up to `end`. */
struct range {
    uint64_t start, end;
};

/* A limit on memory that the program has set for itself. */
struct memory_limit {
    bool set;
    struct rlimit wanted;
};

enum { MEMORY_LIMITS = 2 };

struct runtime {
    /* main sets these before all else. */
    uint64_t page_size;
    uint64_t arrays_start;       /* of the addresses for arrays */
    struct range pages;          /* the addresses for other memory */
    void (*enter_library)(void); /* makes libc usable, at the cost of the program's state */

    void (*report_failure)(int status, const char *message); /* NULL while failures go to stderr */
    const struct guest_memory *guest;
    bool is_traced;       /* see linux/tracers.h */
    bool was_traced;      /* now or at any earlier time */
    bool ticks_may_fault; /* some thread has forbidden itself the processor's counter */
    uint32_t lock;
    const struct lock_rescue *rescue; /* or NULL */
    uint64_t arrays_used, pages_used; /* bytes of those addresses */
    uint64_t charged;                 /* bytes that the engine has mapped */
    struct memory_limit memory_limits[MEMORY_LIMITS];
};

extern struct runtime runtime;

static inline uint64_t page_down(uint64_t address) {
    return address & -runtime.page_size;
}

static inline uint64_t page_up(uint64_t address) {
    return page_down(address + runtime.page_size - 1);
}
