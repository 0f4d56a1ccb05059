/* Shared by the two halves of the perf_event source: perf.c opens events, records.c reads them. */
#pragma once

#include "collect/sample/ring.h"
#include "collect/sample/source.h"
#include "lib/events.h"

#include <poll.h>

/* What every record carries. With stacks, a sample adds the kernel's callers, the registers and the stack. */
#define SAMPLE_FIELDS (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define SAMPLE_STACK_FIELDS (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

/* An event on one thread and one CPU, with all that inherit it. */
struct sample_descriptor {
    uint64_t key; /* its id */
    int fd;
    int cpu;
    uint32_t event; /* PROFILE_NONE for the one that reports tasks and mappings */
};

struct sample_cpu {
    int number;
    int fd;         /* the ring's owner, or -1 */
    uint64_t lacks; /* a set of 1 << the events that its kind of core does not have */
    struct ring ring;
    const struct perf_event_header *next;
};

struct sample_perf {
    struct sample_source source;
    struct sample_target target;
    struct tally_events events;
    struct sample_cpu *cpus;               /* stb_ds array */
    struct pollfd *watched;                /* stb_ds array: one for each CPU, and one more */
    struct sample_descriptor *descriptors; /* stb_ds map */
    bool kernel_counts_losses;
    bool lacks_memory; /* that may be locked */
    uint64_t lost, throttles;
};

/* Gives the recorder, in order, every record from before `time`. */
void sample_perf_drain(struct sample_perf *perf, uint64_t time);
