#include "engine/jit/policy.h"

#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/jit/link.h"
#include "engine/record/ledger.h"

/* Tracing this many instructions takes as long as a tick's calls would save if they were inlined. */
enum { LARGE_PROGRAM = 100000, INSTRUCTIONS_PER_TICK = 400, PATIENCE_GROWTH = 4, SAVED_PATIENCE = 16 };

/* The dynamic linker's loops are hot before a program has shown its size. */
enum { START_OF_A_PROGRAM = 20000 };

/* A large program keeps inlining traces, up to a point, while most of its work is on few paths. */
enum { LARGEST_INLINED = 6 * LARGE_PROGRAM, FEW_PATHS = 1000, TELLING_RUNS = 1 << 24, ASKED_THREADS = 16 };

static uint64_t large_size(void) {
    return ledger.settings.large_program != 0 ? ledger.settings.large_program : LARGE_PROGRAM;
}

static bool is_large(void) {
    return jit.policy.traced_instructions >= large_size();
}

/* Whether it takes more than FEW_PATHS to make up three quarters of all runs so far. */
static bool work_is_spread(void) {
    const uint64_t *banks[ASKED_THREADS];
    unsigned threads = 0;
    for (struct thread *thread = core.threads; thread != NULL && threads < ASKED_THREADS; thread = thread->next) {
        if (thread->live) {
            banks[threads++] = thread_counters(thread);
        }
    }
    uint64_t runs_by_power[64] = {0}, paths_by_power[64] = {0}, all = 0;
    for (uint32_t i = 0; i < ledger.tables[TABLE_COUNTERS].count; i++) {
        int64_t runs = 0;
        for (unsigned thread = 0; thread < threads; thread++) {
            runs += (int64_t)banks[thread][i];
        }
        if (runs > 0 && LEDGER_ROWS(COUNTERS, counter)[i].event == COUNTS_RUNS) {
            runs_by_power[63 - __builtin_clzl(runs)] += runs;
            paths_by_power[63 - __builtin_clzl(runs)]++;
            all += runs;
        }
    }
    uint64_t runs = 0, paths = 0;
    for (unsigned power = 63; runs < all / 4 * 3; power--) {
        runs += runs_by_power[power];
        paths += paths_by_power[power];
    }
    return all >= TELLING_RUNS && paths > FEW_PATHS;
}

/* A return site's address must fit 32 bits. The settings for tests lead to inlining traces at once. */
void policy_init(void) {
    bool can_pair_calls = arch.pairs_calls && !log_is_on() && (uintptr_t)code_at(jit.size) <= UINT32_MAX;
    bool is_tested = ledger.settings.large_program != 0 || ledger.settings.trace_threshold != 0;
    jit.policy = (struct policy){can_pair_calls, .compact = can_pair_calls && !is_tested, .patience = 1};
}

bool policy_ticks_in_loops(void) {
    return policy_pairs_calls() && jit.policy.patience == 1 && !is_large();
}

static void drop_traces(void) {
    for (uint32_t block = 0; block < jit.blocks.count; block++) {
        link_drop_traces(block);
        block_get(block)->flags &= ~(BLOCK_WAS_HEAD | BLOCK_JUST_TRACED | BLOCK_LOOP);
    }
}

/* Traces of both kinds together would be right but slow: the processor's stack of returns would be out of step. */
static void begin(bool compact) {
    jit.policy.compact = compact;
    jit.policy.traced_instructions = jit.policy.ticks = 0;
    if (jit.policy.can_pair_calls) {
        drop_traces();
    }
}

void policy_test_fuel(void) {
    jit.policy.tests_fuel = true;
    jit.policy.traced_instructions = jit.policy.ticks = 0;
    drop_traces();
}

/* What earlier processes have traced is not held against this one, but a change that they had to take back is. */
void policy_archive(struct archive *archive) {
    uint64_t traced = jit.policy.compact ? jit.policy.traced_instructions : 0;
    uint64_t patience = jit.policy.patience < SAVED_PATIENCE ? jit.policy.patience : SAVED_PATIENCE;
    ARCHIVE_VALUE(archive, jit.policy.compact);
    ARCHIVE_VALUE(archive, jit.policy.tests_fuel);
    ARCHIVE_VALUE(archive, traced);
    ARCHIVE_VALUE(archive, patience);
    jit.policy.patience = patience;
    jit.policy.traced_instructions = traced;
}

void policy_note_trace(unsigned instructions) {
    uint64_t before = jit.policy.traced_instructions, traced = jit.policy.traced_instructions += instructions;
    if (jit.policy.compact || traced / large_size() == before / large_size()) {
        return;
    }
    if (ledger.settings.large_program != 0 || !jit.policy.can_pair_calls || traced >= LARGEST_INLINED ||
        work_is_spread()) {
        begin(true);
    }
}

void policy_note_tick(bool is_of_return) {
    struct policy *policy = &jit.policy;
    uint64_t traced = policy->traced_instructions + (policy_ticks_in_loops() ? START_OF_A_PROGRAM : 0);
    policy->ticks += is_of_return || policy_ticks_in_loops();
    if (policy->compact && policy->ticks * INSTRUCTIONS_PER_TICK >= policy->patience * traced) {
        policy->patience *= PATIENCE_GROWTH;
        if (ledger.settings.large_program != 0 || !work_is_spread()) {
            begin(false);
        }
    }
}
