/* Named regions, and a program's own exact counts, under `tally count`. Header only: there is nothing to link.
 *
 *     tally_begin("parse");
 *     parse(input);
 *     tally_end();
 *
 * Regions nest and belong to the thread that began them. Bare, a marker is a few instructions that change nothing.
 * On processors other than x86-64 and AArch64, or with TALLY_NO_REGIONS defined, it is no code at all. */
#ifndef TALLY_REGION_H
#define TALLY_REGION_H

#include <stdint.h>

enum tally_request_code {
    TALLY_REQUEST_BEGIN = 0x54410001,
    TALLY_REQUEST_END = 0x54410002,
    TALLY_REQUEST_READ = 0x54410003
};

/* Indexes into what tally_read() fills. Later versions only append. */
enum tally_exact_event {
    TALLY_EXACT_INSTRUCTIONS,
    TALLY_EXACT_LOADS,
    TALLY_EXACT_STORES,
    TALLY_EXACT_PREFETCHES,
    TALLY_EXACT_BRANCHES,
    TALLY_EXACT_CONDITIONAL_BRANCHES,
    TALLY_EXACT_CALLS,
    TALLY_EXACT_RETURNS,
    TALLY_EXACT_INDIRECT_BRANCHES,
    TALLY_EXACT_SYSCALLS,
    TALLY_EXACT_REP_ITERATIONS,
    TALLY_EXACT_ATOMICS,
    TALLY_EXACT_DIVISIONS,
    TALLY_EXACT_EVENTS
};

/* Always inlined, so that a region holds no call or return of its markers even at -O0. */
#define TALLY_MARKER static __inline__ __attribute__((always_inline, unused))

/* Valgrind's client request: four rotations that add up to none, then a move of a register to itself.
 * These five instructions are executed, and counted, like any others. Returns 0 when nothing answers. */
TALLY_MARKER uint64_t tally_request(uint64_t code, const void *pointer, uint64_t number) {
    uint64_t result = 0;
#if defined(__x86_64__) && !defined(TALLY_NO_REGIONS)
    uint64_t words[6]; /* no request of tally's reads the last three */
    words[0] = code;
    words[1] = (uintptr_t)pointer;
    words[2] = number;
    __asm__ __volatile__("{rolq $3, %%rdi|rol rdi, 3}\n\t"
                         "{rolq $13, %%rdi|rol rdi, 13}\n\t"
                         "{rolq $61, %%rdi|rol rdi, 61}\n\t"
                         "{rolq $51, %%rdi|rol rdi, 51}\n\t"
                         ".byte 0x48, 0x87, 0xdb" /* xchg rbx, rbx */
                         : "+d"(result)
                         : "a"(words)
                         : "cc", "memory");
#elif defined(__aarch64__) && !defined(TALLY_NO_REGIONS)
    uint64_t words[6];
    words[0] = code;
    words[1] = (uintptr_t)pointer;
    words[2] = number;
    {
        register uint64_t answer __asm__("x3") = 0;
        register uint64_t *question __asm__("x4") = words;
        __asm__ __volatile__("ror x12, x12, #3\n\t"
                             "ror x12, x12, #13\n\t"
                             "ror x12, x12, #51\n\t"
                             "ror x12, x12, #61\n\t"
                             "orr x10, x10, x10"
                             : "+r"(answer)
                             : "r"(question)
                             : "memory");
        result = answer;
    }
#else
    (void)code, (void)pointer, (void)number;
#endif
    return result;
}

/* Begins a region. The name is copied. Returns 1 under tally, else 0. */
TALLY_MARKER int tally_begin(const char *name) {
    return (int)tally_request(TALLY_REQUEST_BEGIN, name, 0);
}

/* Ends this thread's innermost region. Returns 1 under tally, else 0. */
TALLY_MARKER int tally_end(void) {
    return (int)tally_request(TALLY_REQUEST_END, 0, 0);
}

/* Fills `counts` with what this thread has executed since it started. Returns how many it wrote: 0 when bare. */
TALLY_MARKER int tally_read(uint64_t counts[TALLY_EXACT_EVENTS]) {
    return (int)tally_request(TALLY_REQUEST_READ, counts, TALLY_EXACT_EVENTS);
}

TALLY_MARKER void tally_region_leave(const int *begun) {
    (void)begun;
    tally_end();
}

/* A region that lasts to the end of the enclosing block, however that is left (but for longjmp). */
#define TALLY_REGION(name) TALLY_REGION_NUMBERED(name, __COUNTER__)
#define TALLY_REGION_NUMBERED(name, number) TALLY_REGION_PASTED(name, number)
#define TALLY_REGION_PASTED(name, number) \
    const int tally_region_##number __attribute__((cleanup(tally_region_leave), unused)) = tally_begin(name)

#endif
