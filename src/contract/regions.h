/* Regions: parts of a run with counts of their own. A thread counts in one bank for each combination that it is in. */
#pragma once

#include "contract/base.h"
#include "contract/events.h"

enum counts_region_kind {
    REGION_MARKED,    /* costs what the banks of it and of the regions inside it hold */
    REGION_CHOSEN,    /* the same for one chosen function; its name is the value of its hook, in decimal */
    REGION_FUNCTIONS, /* all of those: the banks with BANK_IN_FUNCTION, and no others, are to be reported */
    REGION_SUMMED,    /* costs `events` */
    REGION_KIND_COUNT
};

/* One name may have several rows, under different parents. No region lies inside one of the same kind and name. */
struct counts_region {
    uint32_t kind;
    uint32_t parent; /* an earlier row, or COUNTS_NONE */
    struct counts_text name;
    uint64_t entries;
    uint64_t peak_heap; /* of a row with no parent: the most bytes that blocks taken under its name have held */
    uint64_t events[EVENT_LIMIT]; /* of a marked or chosen one: what other threads did while it was open */
};

enum counts_bank_flag { BANK_IN_FUNCTION = 1, BANK_TOGGLED = 2, BANK_FLAGS = 3 };

/* A bank's `region` combines its innermost marked or chosen region, which may be COUNTS_NONE, with a set of flags. */
static inline uint32_t counts_bank_region(uint32_t marker, unsigned flags) {
    return ((marker + 1) << 2 | flags) - 1;
}

static inline uint32_t counts_bank_marker(uint32_t region) {
    return ((region + 1) >> 2) - 1;
}

static inline unsigned counts_bank_flags(uint32_t region) {
    return (region + 1) & BANK_FLAGS;
}
