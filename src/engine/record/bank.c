#include "engine/record/bank.h"

#include "engine/record/path.h"
#include "engine/runtime/lock.h"

#include <string.h>

static size_t counter_bytes(void) {
    return ledger.bank_capacity * sizeof(uint64_t);
}

static uint32_t *first_free(uint32_t region, bool counted) {
    return map_place(&ledger.free_banks, (uint64_t)region << 1 | counted);
}

/* A private page that ends in the scratch, and then the counters. The page after those is the ledger's. */
static uint32_t create(uint32_t region, bool counted, const struct scratch *model) {
    char *pages = allocate_sparse_pages(counter_bytes() + 2 * runtime.page_size);
    struct scratch *scratch = (struct scratch *)(pages + runtime.page_size) - 1;
    scratch->self = scratch->counters;
    if (model != NULL) {
        memcpy(scratch->return_sites, model->return_sites, sizeof scratch->return_sites);
    }
    uint32_t row = counted ? ledger_map_bank(scratch->counters, (struct counts_bank){NONE, region}) : NONE;
    *ARRAY_PUSH(&ledger.banks, struct bank) = (struct bank){scratch, region, row};
    return ledger.banks.count - 1;
}

uint32_t bank_take(uint32_t region, bool counted, const struct scratch *model) {
    ASSERT_LOCKED();
    uint32_t *first = first_free(region, counted);
    uint32_t bank = *first;
    if (bank == NONE) {
        return create(region, counted, model);
    }
    *first = bank_at(bank)->next;
    return bank;
}

void bank_record_owner(const struct bank *bank, uint32_t thread) {
    if (bank->row != NONE) {
        LEDGER_ROWS(BANKS, bank)[bank->row].thread = thread;
    }
}

void bank_add_own_events(const struct bank *bank, uint64_t events[EVENT_LIMIT]) {
    path_add_events(bank->scratch->counters, events);
    for (int i = 0; i < EVENT_LIMIT; i++) {
        events[i] -= bank->claimed[i];
    }
}

void bank_release(uint32_t number, uint32_t thread) {
    struct bank *bank = bank_at(number);
    if (bank->row != NONE && thread != NONE) {
        struct counts_share share = {thread, bank->row};
        bank_add_own_events(bank, share.events);
        ledger_append(TABLE_SHARES, &share, 1);
        for (int i = 0; i < EVENT_LIMIT; i++) {
            bank->claimed[i] += share.events[i];
        }
    }
    bank->scratch->in_cache = false;
    uint32_t *first = first_free(bank->region, bank->row != NONE);
    bank->next = *first;
    *first = number;
}

void banks_forget(void) {
    while (ledger.banks.count > 0) {
        char *counters = (char *)bank_at(--ledger.banks.count)->scratch->counters;
        free_pages(counters - runtime.page_size, runtime.page_size + counter_bytes());
    }
    map_clear(&ledger.free_banks);
}
