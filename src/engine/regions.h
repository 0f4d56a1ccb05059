/* Regions: marked by the program through client requests, or a function with all that it calls.
 * Each combination of regions that a thread is in has a bank of its own, so nothing is spent on blocks inside.
 * Callers hold the engine's lock. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct thread;

/* SLOT_REGION_FRAME while the thread is outside the chosen functions; inside, it is rsp on entering. */
#define OUTSIDE_FUNCTION UINT64_MAX

enum { MAX_REGION_DEPTH = 256 };

struct thread_regions {
    uint32_t depth;                   /* of marked regions */
    uint32_t outer[MAX_REGION_DEPTH]; /* for each, the row of the one around it */
};

void regions_init(void);

/* Carries out the client request at `address`, whose words rax points at. */
void regions_request(struct thread *thread, uint64_t address);

/* The flags that a new block needs for its part in finding the end of a chosen function. May retire the blocks that it
 * leads to. */
unsigned regions_block_flags(uint32_t block, bool loads_rsp);

/* Whether a thread that has come to `block` is entering or leaving a chosen function; and acting on that. */
bool regions_at_boundary(const struct thread *thread, uint32_t block);
void regions_cross_boundary(struct thread *thread, uint32_t block);

/* An indirect branch may have unwound the stack past a chosen function. */
void regions_check_unwound(struct thread *thread);

/* So may a signal's handler, by changing the saved registers. The caller does not hold the lock. */
void regions_after_sigreturn(struct thread *thread);

void regions_forked(void);
