#include "lib/ticks.h"

#include "lib/system.h"

#include <tally/probe.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

uint64_t tally_clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return tally_timespec_ns(now);
}

static uint64_t read_counter(void) {
    tally_mark mark = {0};
    tally_mark_read_counter(&mark);
    return tally_mark_ticks(mark);
}

static double counter_rate;

#ifdef __x86_64__

#include <cpuid.h>

#define COUNTER_NAME "tsc"

/* It must keep one rate, and agree between CPUs, since a span can end on another. Hypervisors often hide the
 * processor's promise of the first, so the kernel's word counts too. */
static bool counter_is_reliable(void) {
    enum { POWER_LEAF = 0x80000007, INVARIANT_TSC = 1 << 8 };
    unsigned eax, ebx, ecx, edx;
    bool is_invariant = __get_cpuid(POWER_LEAF, &eax, &ebx, &ecx, &edx) && (edx & INVARIANT_TSC);
    return is_invariant ? tally_system_counter_is_synchronised() : tally_system_trusts_counter();
}

struct moment {
    uint64_t ticks, ns;
};

/* Both clocks at once. The tightest of several tries is one that no interrupt came into. */
static struct moment take_moment(void) {
    struct moment best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 16; attempt++) {
        uint64_t before = read_counter();
        uint64_t ns = tally_clock_ns(CLOCK_MONOTONIC_RAW);
        uint64_t width = read_counter() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct moment){before + width / 2, ns};
        }
    }
    return best;
}

static void find_counter_rate(void) {
    enum { CALIBRATION_NS = 5000000 };
    struct moment first = take_moment(), last;
    do {
        nanosleep(&(struct timespec){.tv_nsec = CALIBRATION_NS}, NULL);
        last = take_moment();
    } while (last.ns - first.ns < CALIBRATION_NS / 2); /* a signal can cut the sleep short */
    counter_rate = (double)(last.ticks - first.ticks) * 1e9 / (double)(last.ns - first.ns);
}

#else

#define COUNTER_NAME "cntvct"

/* The architecture requires it. */
static bool counter_is_reliable(void) {
    return true;
}

static void find_counter_rate(void) {
    uint64_t rate;
    __asm__ volatile("mrs %0, cntfrq_el0" : "=r"(rate));
    counter_rate = (double)rate;
}

#endif

double tally_counter_per_second(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_counter_rate);
    return counter_rate;
}

static bool use_counter;

static void choose_clock(void) {
    const char *wanted = getenv("TALLY_CLOCK");
    use_counter = (wanted == NULL || strcmp(wanted, "monotonic") != 0) && counter_is_reliable();
}

bool tally_ticks_use_counter(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_clock);
    return use_counter;
}

uint64_t tally_ticks(void) {
    return tally_ticks_use_counter() ? read_counter() : tally_clock_ns(CLOCK_MONOTONIC_RAW);
}

const char *tally_ticks_source(void) {
    return tally_ticks_use_counter() ? COUNTER_NAME : "monotonic";
}

double tally_ticks_per_second(void) {
    return tally_ticks_use_counter() ? tally_counter_per_second() : 1e9;
}

double tally_ticks_to_ns(uint64_t ticks) {
    return (double)ticks * (1e9 / tally_ticks_per_second());
}
