#include "engine/jit/journal.h"

#include "engine/jit/block.h"
#include "engine/jit/link.h"
#include "engine/jit/translate.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/limit.h"
#include "engine/runtime/sys.h"

#include <sys/mman.h>

enum { ENTRIES = (32 << 10) - 1, KIND_BITS = 3 };

/* It is filled once. By then children that are alike have shown all that they run. */
struct journal {
    uint64_t count; /* may be more than there was room for */
    uint64_t entries[ENTRIES];
};

void journal_note(enum journal_kind kind, uint64_t value) {
    struct journal *journal = jit.journal.shared;
    if (journal != NULL && ledger.header->forked && journal->count < ENTRIES &&
        (kind == JOURNAL_SIDE_EXIT || runtime.guest->is_steady_code(value))) {
        uint64_t place = __atomic_fetch_add(&journal->count, 1, __ATOMIC_RELAXED);
        if (place < ENTRIES) {
            __atomic_store_n(&journal->entries[place], value << KIND_BITS | kind, __ATOMIC_RELAXED);
        }
    }
}

/* Or NONE. Generated code would not be the same in the next child, and its blocks are dated by when they are read. */
static uint32_t translated_block(uint64_t address) {
    struct fetch_failure failure;
    uint32_t block = runtime.guest->is_steady_code(address) ? block_fetch(address, &failure) : NONE;
    if (block == NONE || (block_get(block)->flags & BLOCK_ENTERED_BY_ENGINE)) {
        return NONE;
    }
    if (link_entry(block) == NULL) {
        translate_block(block);
    }
    return block;
}

static void follow_branch(uint32_t block, bool taken) {
    enum counts_ending ending = block_row(block)->ending;
    if (taken && ending != ENDING_JUMP && ending != ENDING_CONDITIONAL && ending != ENDING_CALL) {
        return;
    }
    struct instruction last = block_last_instruction(block);
    uint32_t next = translated_block(taken ? instruction_target(&last) : instruction_end(&last));
    if (next != NONE) {
        block_get(block)->successors[taken] = next;
    }
}

static void replay(enum journal_kind kind, uint64_t value) {
    if (kind == JOURNAL_SIDE_EXIT) {
        const struct exit *exit = value != 0 && value < jit.space.exits.count ? exit_get(value) : NULL;
        if (exit != NULL && (exit->kind == EXIT_SIDE || exit->kind == EXIT_MISS) &&
            link_entry(path_head(exit->path)) != NULL) {
            translate_side_exit(value);
        }
        return;
    }
    uint32_t block = translated_block(value);
    if (block == NONE || code_cache_needs_flush()) {
        return;
    }
    if (kind == JOURNAL_INDIRECT) {
        link_publish(block);
    } else if (kind == JOURNAL_NOT_TAKEN || kind == JOURNAL_TAKEN) {
        follow_branch(block, kind == JOURNAL_TAKEN);
    }
}

void journal_read(void) {
    const struct journal *journal = jit.journal.shared;
    uint64_t count = journal != NULL ? __atomic_load_n(&journal->count, __ATOMIC_RELAXED) : 0;
    count = count < ENTRIES ? count : ENTRIES;
    if (jit.journal.read >= count) {
        return;
    }
    for (; jit.journal.read < count && !code_cache_needs_flush(); jit.journal.read++) {
        uint64_t entry = __atomic_load_n(&journal->entries[jit.journal.read], __ATOMIC_RELAXED);
        replay(entry & ((1 << KIND_BITS) - 1), entry >> KIND_BITS);
    }
    link_known_exits(1);
}

/* A child that forks has run most of what is new in the journal, or has no use for it. */
void journal_before_fork(void) {
    if (ledger.header->forked || ledger.detached) {
        return;
    }
    if (jit.journal.shared == NULL) {
        limit_charge(sizeof(struct journal));
        long pages = sys(SYS_mmap, pages_next_address(sizeof(struct journal)), sizeof(struct journal),
                         PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
        jit.journal.shared = sys_failed(pages) ? NULL : (struct journal *)pages;
    }
    journal_read();
}
