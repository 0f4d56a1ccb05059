#include "engine/regime.h"

#include "engine/block.h"
#include "engine/link.h"
#include "engine/observe/log.h"

/* Tracing this many instructions takes as long as a tick's calls would save if they were inlined. */
enum { LAVISH_INSTRUCTIONS = 100000, INSTRUCTIONS_PER_TICK = 400, PATIENCE_GROWTH = 4 };

struct regime regime;

/* Since the regime began. */
static uint64_t traced_instructions, ticks;

static uint64_t patience = 1;

/* A landing's address must fit the lower half of its row. */
void regime_init(void) {
    regime.can_pair_calls = observers.count == 0 && (uintptr_t)cache.base + cache.size <= UINT32_MAX;
}

/* Traces of both kinds together would be right but slow: the processor's stack of returns would be out of step. */
static void begin(bool frugal) {
    regime.frugal = frugal;
    traced_instructions = ticks = 0;
    for (uint32_t block = 0; block < blocks.count && regime.can_pair_calls; block++) {
        link_drop_traces(block);
        block_get(block)->flags &= ~(BLOCK_WAS_HEAD | BLOCK_JUST_TRACED | BLOCK_LOOP);
    }
}

void regime_note_trace(unsigned instructions) {
    uint32_t chosen = ledger.settings.lavish_instructions;
    traced_instructions += instructions;
    if (!regime.frugal && traced_instructions >= (chosen != 0 ? chosen : LAVISH_INSTRUCTIONS)) {
        begin(true);
    }
}

void regime_note_tick(void) {
    if (regime.frugal && ++ticks * INSTRUCTIONS_PER_TICK >= patience * traced_instructions) {
        patience *= PATIENCE_GROWTH;
        begin(false);
    }
}
