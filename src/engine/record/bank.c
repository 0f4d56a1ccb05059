#include "engine/record/bank.h"

#include "engine/record/path.h"
#include "engine/runtime/lock.h"

#include <string.h>

enum {
    FIRST_REGIONS = 16, /* which need not earn their banks */
    TURNS_TO_EARN = 16,
    MOST_BANKS = 4000, /* beyond those of threads; far from the kernel's usual limit on mappings */
};

/* The engine's side of a row of BANKS with amounts. */
struct deposit {
    uint32_t row;
    uint32_t earlier; /* of the same thread and region, or NONE */
};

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
    struct counts_bank first = {NONE, region != BANK_SPARE ? region : NONE};
    uint32_t row = counted ? ledger_map_bank(scratch->counters, first) : NONE;
    *ARRAY_PUSH(&ledger.banks, struct bank) = (struct bank){scratch, region, row, .is_spare = region == BANK_SPARE};
    return ledger.banks.count - 1;
}

bool bank_is_earned(uint32_t region) {
    uint32_t *turns = map_place(&ledger.turns, region);
    if (*turns == NONE) {
        *turns = ledger.turns.count <= FIRST_REGIONS ? TURNS_TO_EARN : 0;
    }
    *turns += *turns <= TURNS_TO_EARN;
    return region == NONE || (*turns > TURNS_TO_EARN && ledger.banks.count < MOST_BANKS);
}

static struct counts_bank *row_of(const struct bank *bank) {
    return &LEDGER_ROWS(BANKS, bank)[bank->row];
}

/* Reading counters gives them memory, so this waits until another thread wants the bank. */
static void credit_last_owner(struct bank *bank) {
    struct counts_share share = {bank->row != NONE ? row_of(bank)->thread : NONE, bank->row};
    bank_add_own_events(bank, share.events);
    if (share.thread != NONE && !bank->is_spare) {
        ledger_append(TABLE_SHARES, &share, 1);
    }
    memcpy(bank->claimed, bank->events, sizeof bank->claimed);
}

uint32_t bank_take(uint32_t region, bool counted, const struct scratch *model) {
    ASSERT_LOCKED();
    uint32_t *first = first_free(region, counted);
    uint32_t bank = *first;
    if (bank == NONE) {
        return create(region, counted, model);
    }
    *first = bank_at(bank)->next;
    credit_last_owner(bank_at(bank));
    return bank;
}

void bank_record_owner(const struct bank *bank, uint32_t thread) {
    if (bank->row != NONE) {
        row_of(bank)->thread = thread;
    }
}

const uint64_t *bank_events(struct bank *bank) {
    if (bank->has_changed || bank->is_in_use) {
        memcpy(bank->events, bank->folded, sizeof bank->events);
        path_add_events(bank->scratch->counters, bank->events);
        bank->has_changed = false;
    }
    return bank->events;
}

void bank_add_own_events(struct bank *bank, uint64_t events[EVENT_LIMIT]) {
    const uint64_t *all = bank_events(bank);
    for (int i = 0; i < EVENT_LIMIT; i++) {
        events[i] += all[i] - bank->claimed[i];
    }
}

/* A counter that an earlier deposit has goes there, so that coming back to a region takes no more memory. */
static void move_to_deposits(const struct bank *bank) {
    uint64_t *counters = bank->scratch->counters;
    struct counts_bank row = {row_of(bank)->thread, bank->region, ledger.tables[TABLE_AMOUNTS].count};
    uint32_t *last = map_place(&ledger.last_deposits, (uint64_t)row.thread << 32 | row.region);
    for (uint32_t next = *last; next != NONE; next = ARRAY_AT(&ledger.deposits, struct deposit, next)->earlier) {
        const struct counts_bank *old =
            &LEDGER_ROWS(BANKS, bank)[ARRAY_AT(&ledger.deposits, struct deposit, next)->row];
        struct counts_amount *amounts = LEDGER_ROWS(AMOUNTS, amount) + old->first_amount;
        for (uint32_t i = 0; i < old->amounts; i++) {
            amounts[i].amount += counters[amounts[i].counter];
            counters[amounts[i].counter] = 0;
        }
    }
    for (uint32_t i = 0, end = ledger.tables[TABLE_COUNTERS].count; i < end; i++) {
        if (counters[i] != 0) {
            ledger_append(TABLE_AMOUNTS, &(struct counts_amount){i, counters[i]}, 1);
            counters[i] = 0;
            row.amounts++;
        }
    }
    if (row.amounts != 0) {
        *ARRAY_PUSH(&ledger.deposits, struct deposit) = (struct deposit){ledger_append(TABLE_BANKS, &row, 1), *last};
        *last = ledger.deposits.count - 1;
    }
}

void bank_deposit(struct bank *bank, uint32_t region) {
    if (bank->region != BANK_SPARE) {
        const uint64_t *events = bank_events(bank);
        for (int i = 0; i < EVENT_LIMIT; i++) {
            ledger.deposited[counts_bank_flags(bank->region)][i] += events[i];
            bank->claimed[i] -= events[i];
        }
        memset(bank->events, 0, sizeof bank->events);
        if (bank->row != NONE) {
            move_to_deposits(bank);
        } else {
            memset(bank->scratch->counters, 0, ledger.tables[TABLE_COUNTERS].count * sizeof(uint64_t));
        }
    }
    bank->region = region;
    if (bank->row != NONE) {
        row_of(bank)->region = region != BANK_SPARE ? region : NONE;
    }
}

void bank_hand_over(struct bank *bank, uint32_t region) {
    if (bank->row != NONE) {
        struct counts_bank kept = {row_of(bank)->thread, bank->region, ledger.tables[TABLE_AMOUNTS].count};
        for (uint32_t i = 0, end = ledger.tables[TABLE_COUNTERS].count; i < end; i++) {
            struct counts_amount amount = {i, __atomic_load_n(&bank->scratch->counters[i], __ATOMIC_RELAXED)};
            if (amount.amount != 0) {
                ledger_append(TABLE_AMOUNTS, &amount, 1);
                kept.amounts++;
            }
        }
        struct counts_bank rows[] = {kept, {kept.thread, region, kept.first_amount + kept.amounts, kept.amounts}};
        for (uint32_t i = 0; i < kept.amounts; i++) {
            struct counts_amount amount = LEDGER_ROWS(AMOUNTS, amount)[kept.first_amount + i];
            ledger_append(TABLE_AMOUNTS, &(struct counts_amount){amount.counter, -amount.amount}, 1);
        }
        ledger_append(TABLE_BANKS, rows, kept.amounts != 0 ? COUNT_OF(rows) : 0);
        row_of(bank)->region = region;
    }
    bank->region = region;
}

void bank_release(uint32_t number) {
    struct bank *bank = bank_at(number);
    bank->has_changed |= bank->is_in_use;
    bank->is_in_use = false;
    bank->scratch->in_cache = false;
    uint32_t *first = first_free(bank->region, bank->row != NONE);
    bank->next = *first;
    *first = number;
}

/* The collector will credit what it folds to a bank's row, and that of a spare changes its region. */
void banks_before_renewal(void) {
    for (uint32_t i = 0; i < ledger.banks.count; i++) {
        if (bank_at(i)->is_spare) {
            bank_deposit(bank_at(i), bank_at(i)->region);
        }
    }
}

void banks_renew(void) {
    for (uint32_t i = 0; i < ledger.banks.count; i++) {
        struct bank *bank = bank_at(i);
        memcpy(bank->folded, bank_events(bank), sizeof bank->folded);
        for (uint32_t counter = 0; counter < ledger.tables[TABLE_COUNTERS].count; counter++) {
            if (bank->scratch->counters[counter] != 0) {
                bank->scratch->counters[counter] = 0;
            }
        }
    }
    for (uint32_t i = 0; i < ledger.tables[TABLE_AMOUNTS].count; i++) {
        LEDGER_ROWS(AMOUNTS, amount)[i].amount = 0;
    }
    map_clear(&ledger.last_deposits);
}

void banks_forget(void) {
    while (ledger.banks.count > 0) {
        char *counters = (char *)bank_at(--ledger.banks.count)->scratch->counters;
        free_pages(counters - runtime.page_size, runtime.page_size + counter_bytes());
    }
    map_clear(&ledger.free_banks);
    map_clear(&ledger.last_deposits);
    ledger.deposits.count = 0;
    memset(ledger.deposited, 0, sizeof ledger.deposited);
}
