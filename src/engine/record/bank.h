/* Banks of counters. A thread counts in another for each combination of regions that it is in, so code inside a region
 * is the same as outside. A bank outlives its thread, and serves a later one.
 *
 * A bank takes two mappings, and a page for each counter that is alone on one. So most regions share a thread's spare
 * bank, which is emptied into a deposit when the next one needs it. Those that come back often earn their own. */
#pragma once

#include "engine/arch/arch.h"
#include "engine/record/ledger.h"

struct bank {
    struct scratch *scratch;       /* with the counters */
    uint32_t region;               /* see counts_bank_region */
    uint32_t row;                  /* in the BANKS table; NONE if its counts go nowhere */
    uint32_t next;                 /* of the same thread, or of the free ones */
    uint64_t claimed[EVENT_LIMIT]; /* the events that earlier owners made, less those that this one has deposited */
    uint64_t events[EVENT_LIMIT];  /* in the counters, when they were last read */
    uint64_t folded[EVENT_LIMIT];  /* the part of those that a renewal has taken out */
    bool is_spare;
    bool is_in_use, has_changed; /* the second: it has been in use since they were read */
};

/* Banks are numbered up to ledger.banks.count, and never move. */
static inline struct bank *bank_at(uint32_t bank) {
    return ARRAY_AT(&ledger.banks, struct bank, bank);
}

/* The `region` of a spare bank that serves none. */
#define BANK_SPARE (NONE - 1)

/* Whether a thread that has no bank for the region is to take one, rather than use its spare. */
bool bank_is_earned(uint32_t region);

/* The number of a bank with no owner. A new one gets the return sites of `model`, unless that is NULL. */
uint32_t bank_take(uint32_t region, bool counted, const struct scratch *model);

/* `thread` is a row of THREADS, or NONE. */
void bank_record_owner(const struct bank *bank, uint32_t thread);

/* The events in its counters. */
const uint64_t *bank_events(struct bank *bank);

/* Adds what the present owner has counted, with its deposits. */
void bank_add_own_events(struct bank *bank, uint64_t events[EVENT_LIMIT]);

/* Empties a spare bank, which then serves `region`. Only its owner may, after reading its log. */
void bank_deposit(struct bank *bank, uint32_t region);

/* The same while its owner goes on counting. The counters keep what they have, so a second deposit, for the new region,
 * takes that away again. */
void bank_hand_over(struct bank *bank, uint32_t region);

void bank_release(uint32_t number);

/* Around the fold of a renewal, while no thread counts. The second sets all counters to 0, and keeps their events. */
void banks_before_renewal(void);
void banks_renew(void);

/* In a forked child: unmaps all banks. */
void banks_forget(void);

/* Whether the report leaves out what is counted there, as it does outside the functions of --only-in. */
static inline bool bank_is_left_out(const struct bank *bank) {
    return ledger.settings.only_in_functions && !(counts_bank_flags(bank->region) & BANK_IN_FUNCTION);
}
