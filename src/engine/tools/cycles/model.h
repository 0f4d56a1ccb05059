/* `--cycles`: one thread's modelled core, which follows the log after the simulated caches have.
 *
 * Each block takes the time to issue it. Whatever holds the core up adds to that, and is charged to its cause:
 *
 *     replay.c   follows the blocks, fetches their code, and predicts their branches
 *     loops.c    finds how fast a loop's chains and units let it turn
 *     memory.c   prices the first-level misses
 *     kernel.c   prices system calls and the first touch of each page
 *
 * Every figure depends only on the instructions that ran and the addresses that they touched. In particular, none may
 * depend on where a route or a batch ends. */
#pragma once

#include "engine/tools/cycles/code.h"
#include "engine/tools/cycles/loops.h"
#include "engine/tools/cycles/memory.h"
#include "engine/tools/cycles/predictor.h"

enum { ONE_REPEAT = 1 << 16 };

/* What a thread knows of a block. */
struct site {
    uint32_t hash;   /* of `order` */
    uint32_t streak; /* its last outcome, plus ONE_REPEAT for each time that it has repeated */
    uint16_t guess;  /* for the predictor */
    enum __attribute__((packed)) { NEVER_RAN, STEADY, VARYING } outcomes;
    uint8_t spare_ticks; /* less than a cycle, not charged yet */
    uint32_t order; /* among the blocks that the thread has run, from 1. Unlike an address, it survives relinking */
    uint32_t fetch_counter; /* 0 until it is needed. A large program has too many for `counters` */
    struct loop loop;
    uint64_t fetched[2]; /* what the model's `fetched` were after it came in */
    uint64_t chasing;    /* a set of its loads, each of which has led to its own next address */
};

/* What a thread knows of a route that ends one way. */
struct passage {
    uint64_t events;      /* the parts whose branches the model must look at */
    uint64_t valid_until; /* while `fetched[0]` is less, none of its code needs fetching. 0 before its first run */
    uint32_t runs;        /* that have not been charged their issue yet */
};

/* A table that grows. */
struct rows {
    void *start;
    size_t size;
};

enum { RECENT_ROUTES = 256, RETURNS = 1 << 10, KNOWN_COUNTERS = 1 << 15, MOST_UNCHARGED = 1 << 16 };

struct model {
    struct batch *batch;
    const struct log_record *record;
    const struct finding *finding; /* the next of the simulated caches' */
    /* Up to the start of that record's route: */
    uint64_t issued; /* the ticks of its blocks */
    uint64_t trail;
    /* Up to now, in ticks: */
    uint64_t waited;  /* for the results of loops */
    uint64_t stalled; /* for all else but code */

    uint64_t fetched[2]; /* all bytes of code that have come into the near cache, and the far one */
    struct rows sites, passages;
    uint32_t orders;
    uint32_t routes; /* that have run; the latest is in `recent` */
    uint32_t depth;  /* of calls */
    uint32_t uncharged_count, batches;
    uint64_t syscall_cycles, fault_cycles; /* for the next system call to end a batch */

    const struct summary *recent[RECENT_ROUTES];
    uint64_t returns[RETURNS];
    struct predictor predictor;
    struct known_counter {
        uint64_t key;
        uint32_t counter;
    } counters[KNOWN_COUNTERS];
    uintptr_t uncharged[MOST_UNCHARGED]; /* for each passage with `runs`: its summary, plus 1 if taken */
    struct loops loops;
    struct memory memory;
};

extern struct tool cycles_tool;

/* The number of the first of enum counts_cycles_event. */
extern unsigned cycles_first_event;

static inline struct site *model_site(const struct model *model, uint32_t block) {
    return (struct site *)model->sites.start + block;
}

/* In ticks, at the end of a part of the present route. */
static inline uint64_t model_now(const struct model *model, const struct part *part) {
    return model->issued + part->ticks + model->waited + model->stalled;
}

/* Stands for an event of an instruction of a block, and is not 0. */
static inline uint64_t model_key(const struct part *part, unsigned index, enum counts_cycles_event event) {
    return (uint64_t)part->number << 16 | index << 8 | (event + 1);
}

uint32_t model_find_counter(const struct model *model, uint64_t key);

/* Adds to an event of an instruction in the present route. */
static inline void model_charge(struct model *model, const struct part *part, unsigned index,
                                enum counts_cycles_event event, uint64_t amount) {
    uint64_t key = model_key(part, index, event);
    struct known_counter *known = &model->counters[(key * UINT64_C(0x9e3779b97f4a7c15) >> 40) % KNOWN_COUNTERS];
    if (__builtin_expect(known->key != key, false)) {
        *known = (struct known_counter){key, model_find_counter(model, key)};
    }
    batch_count(model->batch, (struct finding){model->record, part->first_step + index, known->counter, amount});
}

/* The same for cycles in which the core does nothing else. */
static inline __attribute__((always_inline)) void model_stall(struct model *model, const struct part *part,
                                                              unsigned index, enum counts_cycles_event cause,
                                                              uint64_t cycles) {
    if (cycles != 0) {
        model->stalled += cycles * TICKS;
        model_charge(model, part, index, cause, cycles);
    }
}

/* The last `count` blocks to run, up to a part of the present route, oldest first. At most RECENT_ROUTES. */
void model_recent_blocks(const struct model *model, const struct part *last, unsigned count,
                         const struct priced_block **blocks);
