#include "engine/jit/policy.h"

#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/jit/link.h"

/* Tracing this many instructions takes as long as a tick's calls would save if they were inlined. */
enum { LARGE_PROGRAM = 100000, INSTRUCTIONS_PER_TICK = 400, PATIENCE_GROWTH = 4, SAVED_PATIENCE = 16 };

/* A return site's address must fit 32 bits. */
void policy_init(void) {
    jit.policy = (struct policy){.can_pair_calls =
                                     arch.pairs_calls && !log_is_on() && (uintptr_t)code_at(jit.size) <= UINT32_MAX,
                                 .patience = 1};
}

/* Traces of both kinds together would be right but slow: the processor's stack of returns would be out of step. */
static void begin(bool compact) {
    jit.policy.compact = compact;
    jit.policy.traced_instructions = jit.policy.ticks = 0;
    for (uint32_t block = 0; block < jit.blocks.count && jit.policy.can_pair_calls; block++) {
        link_drop_traces(block);
        block_get(block)->flags &= ~(BLOCK_WAS_HEAD | BLOCK_JUST_TRACED | BLOCK_LOOP);
    }
}

/* What earlier processes have traced is not held against this one, but a change that they had to take back is. */
void policy_archive(struct archive *archive) {
    uint64_t traced = jit.policy.compact ? jit.policy.traced_instructions : 0;
    uint64_t patience = jit.policy.patience < SAVED_PATIENCE ? jit.policy.patience * PATIENCE_GROWTH : SAVED_PATIENCE;
    patience = jit.policy.compact ? patience : 1;
    ARCHIVE_VALUE(archive, jit.policy.compact);
    ARCHIVE_VALUE(archive, traced);
    ARCHIVE_VALUE(archive, patience);
    jit.policy.patience = patience;
    jit.policy.traced_instructions = traced;
}

void policy_note_trace(unsigned instructions) {
    uint32_t chosen = ledger.settings.large_program;
    jit.policy.traced_instructions += instructions;
    if (!jit.policy.compact && jit.policy.traced_instructions >= (chosen != 0 ? chosen : LARGE_PROGRAM)) {
        begin(true);
    }
}

void policy_note_tick(void) {
    struct policy *policy = &jit.policy;
    if (policy->compact && ++policy->ticks * INSTRUCTIONS_PER_TICK >= policy->patience * policy->traced_instructions) {
        policy->patience *= PATIENCE_GROWTH;
        begin(false);
    }
}
