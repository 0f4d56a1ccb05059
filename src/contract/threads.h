/* Who ran the code. Each thread counts in banks of counters that no other thread touches meanwhile. */
#pragma once

#include "contract/events.h"

/* A vfork child is a thread with a pid of its own. After an exec the same pid and tid go on in the next file. */
struct counts_thread {
    uint32_t pid, tid, parent_pid;
    uint32_t unused;
    char name[16];
};

/* One thread at a time owns a bank; when it ends, the bank passes to a later thread with its counts in it.
 *
 * A row with `amounts` is a deposit: counts that were taken out of a bank so that it could serve another region. It has
 * no counters of its own. The other rows have those of the file, in their order. */
struct counts_bank {
    uint32_t thread; /* the last owner: it made all counts that no share claims */
    uint32_t region; /* see counts_bank_region; COUNTS_NONE outside all regions */
    uint32_t first_amount, amounts;
};

/* One counter of a deposit. */
struct __attribute__((packed, aligned(4))) counts_amount {
    uint32_t counter;
    uint64_t amount;
};

/* What an earlier owner added to a bank. */
struct counts_share {
    uint32_t thread, bank;
    uint64_t events[EVENT_LIMIT];
};
