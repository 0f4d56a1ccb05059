/* Reads one of the calling thread's hardware counters with no system call. See struct perf_event_mmap_page. */
#pragma once

#include <tally/counters.h>
#include <tally/probe.h>

#include <linux/perf_event.h>
#include <stdbool.h>

#ifdef __x86_64__

enum { TALLY_USER_READ_CONFIG1 = 0 };

static inline uint64_t tally_read_pmc(uint32_t counter) {
    uint32_t low, high;
    /* rdpmc waits for nothing by itself, and would miss the instructions still in flight. */
    __asm__ volatile("lfence; rdpmc" : "=a"(low), "=d"(high) : "c"(counter) : "memory");
    return (uint64_t)high << 32 | low;
}

#else

/* Arm's PMU driver lets a thread read only the events that asked for it. */
enum { TALLY_USER_READ_CONFIG1 = 1 << 1 };

static inline uint64_t tally_read_pmc(uint32_t counter) {
    enum { CYCLE_COUNTER = 31 };
    uint64_t value = 0;
    tally_fence();
    /* The register is part of the instruction, and the indirect way through PMSELR_EL0 is closed to user mode. */
    switch (counter) {
        /* clang-format off */
#define X(n) case n: __asm__ volatile("mrs %0, pmevcntr" #n "_el0" : "=r"(value) : : "memory"); break;
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
    X(16) X(17) X(18) X(19) X(20) X(21) X(22) X(23) X(24) X(25) X(26) X(27) X(28) X(29) X(30)
#undef X
            /* clang-format on */
            case CYCLE_COUNTER : __asm__ volatile("mrs %0, pmccntr_el0"
                                                  : "=r"(value)
                                                  :
                                                  : "memory");
    }
    return value;
}

#endif

/* The kernel starts a counter at minus its period, so the register is a signed number of `width` bits. */
static inline uint64_t tally_sign_extend(uint64_t value, unsigned width) {
    unsigned spare = (64 - width) & 63;
    return (uint64_t)((int64_t)(value << spare) >> spare);
}

/* Nanoseconds since the kernel last wrote the page's times. */
static inline uint64_t tally_page_age(const volatile struct perf_event_mmap_page *page, uint64_t ticks) {
    if (page->cap_user_time_short) {
        ticks = page->time_cycles + ((ticks - page->time_cycles) & page->time_mask);
    }
    return page->time_offset + (uint64_t)((unsigned __int128)ticks * page->time_mult >> page->time_shift);
}

/* Returns false if only the kernel can answer now: reading is not allowed, the event is waiting for a counter, or
 * it has waited before and the page has no clock to scale by. */
static inline bool tally_read_in_user_space(const volatile struct perf_event_mmap_page *page, struct tally_raw *raw) {
    uint32_t sequence;
    do {
        sequence = page->lock;
        uint32_t index = page->index;
        raw->enabled_ns = page->time_enabled;
        raw->running_ns = page->time_running;
        if (!page->cap_user_rdpmc || index == 0 || (!page->cap_user_time && raw->enabled_ns != raw->running_ns)) {
            return false;
        }
        if (page->cap_user_time) {
            tally_mark now = {0};
            tally_mark_read_counter(&now);
            uint64_t age = tally_page_age(page, tally_mark_ticks(now));
            raw->enabled_ns += age;
            raw->running_ns += age;
        }
        raw->value = (uint64_t)page->offset + tally_sign_extend(tally_read_pmc(index - 1), page->pmc_width);
    } while (page->lock != sequence);
    return true;
}
