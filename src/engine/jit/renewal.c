#include "engine/jit/renewal.h"

#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/jit/block.h"
#include "engine/record/collector.h"
#include "engine/record/path.h"

#include <string.h>

/* A generated block takes about 400 bytes, with all that is made from it. */
enum { USUAL_BLOCKS = 300000, LOOKS = 64, ONE_SAMPLE_IN = 64, ROOM_PER_LIVE_BLOCK = 4 };

static bool tools_allow_it(void) {
    for (struct tool *const *tool = core.tools; *tool != NULL; tool++) {
        if ((*tool)->keeps_code_numbers) {
            return false;
        }
    }
    return !log_is_on() && !ledger.detached;
}

/* Code that comes back after a renewal is alive, and a program that has so much of it needs more room. */
void renewal_note_block(uint64_t content) {
    struct renewal *renewal = &jit.renewal;
    uint32_t chosen = ledger.settings.renewal_blocks;
    if ((content >> 32) % ONE_SAMPLE_IN == 0) {
        renewal->returned += map_get(&renewal->earlier_samples, content) != NONE ? ONE_SAMPLE_IN : 0;
        *map_place(&renewal->samples, content) = 0;
    }
    uint64_t room = chosen != 0 ? chosen : USUAL_BLOCKS + (uint64_t)ROOM_PER_LIVE_BLOCK * renewal->returned;
    if (++renewal->generated % (1 + (chosen != 0 ? chosen : USUAL_BLOCKS) / LOOKS) == 0) {
        bool is_nearly_full = ledger.tables[TABLE_COUNTERS].count >= ledger.bank_capacity / 4 * 3;
        renewal->is_due = (renewal->generated >= room || is_nearly_full) && tools_allow_it();
    }
}

/* A thread that waits in the kernel needs the block of its call, should a signal make it start that again. */
struct waiting_call {
    uint32_t *block;
    struct counts_block row;
    uint8_t code[MAX_INSTRUCTION + 1];
};

static void note_waiting_calls(struct array *calls) {
    calls->count = 0;
    for (const struct thread *thread = core.threads; thread != NULL; thread = thread->next) {
        uint32_t block = thread->live ? thread->scratch->syscall_block : NONE;
        if (block >= ledger.base_rows[TABLE_BLOCKS] && block < jit.blocks.count &&
            block_row(block)->ending == ENDING_SYSCALL) {
            struct waiting_call *call = ARRAY_PUSH(calls, struct waiting_call);
            *call = (struct waiting_call){&thread->scratch->syscall_block, *block_row(block)};
            memcpy(call->code, block_bytes(&call->row), call->row.size + 1);
        }
    }
}

void renewal_run(void) {
    bool is_due = jit.renewal.is_due && tools_allow_it() && !ledger_is_being_copied();
    jit.renewal.is_due = false;
    if (!is_due) {
        return;
    }
    banks_before_renewal();
    if (!collector_fold()) {
        return;
    }
    struct array *calls = &jit.renewal.waiting_calls;
    note_waiting_calls(calls);
    banks_renew();
    ledger_renew();
    paths_renew();
    blocks_renew();
    for (uint32_t i = 0; i < calls->count; i++) {
        const struct waiting_call *call = ARRAY_AT(calls, struct waiting_call, i);
        *call->block = block_add(call->row, call->code);
        *ARRAY_PUSH(&jit.blocks, struct block) = RETIRED_BLOCK;
    }
    map_clear(&jit.renewal.earlier_samples);
    jit.renewal = (struct renewal){.earlier_samples = jit.renewal.samples, .waiting_calls = *calls};
    jit.saved.images.count = 0;
}
