/* Banks of counters. A thread owns one for each combination of regions that it has been in, so code inside a region is
 * the same as outside. A bank outlives its thread, and serves a later one. */
#pragma once

#include "engine/arch/arch.h"
#include "engine/record/ledger.h"

struct bank {
    struct scratch *scratch;       /* with the counters */
    uint32_t region;               /* see counts_bank_region */
    uint32_t row;                  /* in the BANKS table; NONE if its counts go nowhere */
    uint32_t next;                 /* of the same thread, or of the free ones */
    uint64_t claimed[EVENT_LIMIT]; /* the events that earlier owners made */
};

/* Banks are numbered up to ledger.banks.count, and never move. */
static inline struct bank *bank_at(uint32_t bank) {
    return ARRAY_AT(&ledger.banks, struct bank, bank);
}

/* The number of a bank with no owner. A new one gets the return sites of `model`, unless that is NULL. */
uint32_t bank_take(uint32_t region, bool counted, const struct scratch *model);

/* `thread` is a row of THREADS, or NONE. */
void bank_record_owner(const struct bank *bank, uint32_t thread);

/* Adds what the present owner has counted. */
void bank_add_own_events(const struct bank *bank, uint64_t events[EVENT_LIMIT]);

/* Credits the owner with that, and frees the bank. */
void bank_release(uint32_t number, uint32_t thread);

/* In a forked child: unmaps all banks. */
void banks_forget(void);

/* Whether the report leaves out what is counted there, as it does outside the functions of --only-in. */
static inline bool bank_is_left_out(const struct bank *bank) {
    return ledger.settings.only_in_functions && !(counts_bank_flags(bank->region) & BANK_IN_FUNCTION);
}
