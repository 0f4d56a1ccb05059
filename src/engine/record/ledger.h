/* The ledger: the engine's side of the counts file. It is mapped, never open: mremap reaches the parts not yet mapped.
 * All in this folder needs the engine's lock, but for reading rows that exist. */
#pragma once

#include "contract/file.h"
#include "contract/weights.h"
#include "engine/runtime/map.h"

/* Rows of COUNTERS that are set aside, so that code which runs together counts in the same cache lines. Until used,
 * they stand for nothing. All zero is an empty pool. */
struct counter_pool {
    uint32_t next, end;
};

/* What this folder keeps for the process. */
struct ledger {
    struct counts_lifeline lifelines[COUNTS_SOCKETS]; /* collector.c */
    struct counts_header *header;
    struct counts_settings settings; /* a copy that the program cannot spoil */
    struct array tables[TABLE_COUNT];
    uint64_t base_id; /* see base.h; 0 if there is none */
    uint32_t base_rows[TABLE_COUNT];
    uint64_t copied_by_forks;   /* bytes of other rows, since the base was made */
    uint32_t sums[TABLE_COUNT]; /* of the bytes that have been written past the base */
    uint32_t renewals;          /* so far */
    uint32_t bank_capacity;
    uint32_t pid;
    bool detached;   /* a forked child whose counts go nowhere */
    void *next_bank; /* one mapped page at the start of the first unused bank */

    /* path.c */
    struct paths {
        struct array of_blocks;    /* for each block, the path that is only that block, or NONE */
        struct array run_counters; /* for each path, its counter of whole runs, or NONE */
        struct map by_parts, special_counters;
        struct counter_pool unpooled; /* where pools come from */
    } paths;
    struct array weights; /* of paths, as far as they have been needed */

    struct array banks;    /* bank.c */
    struct map free_banks; /* the first of a list, by region */
    uint32_t mapped_banks;
    struct map turns; /* by region: how often it has been given a spare bank */
    struct array deposits;
    struct map last_deposits;                        /* by thread and region */
    uint64_t deposited[BANK_FLAGS + 1][EVENT_LIMIT]; /* by the flags of the region */

    /* region.c */
    struct map regions, inner_regions; /* rows by their name, and by their parent and their name's row */
    struct array region_states;
};

extern struct ledger ledger;

#define LEDGER_ROWS(table, type) ((struct counts_##type *)ledger.tables[TABLE_##table].rows)

/* Maps the file that the engine was launched with, and closes it. Failures are reported through it from then on. */
void ledger_open(int fd);

/* Appends rows, then shows them to the collector. Returns the number of the first. */
uint32_t ledger_append(enum counts_table table, const void *rows, size_t count);

/* Writes rows that are there, and still zero. */
void ledger_fill(enum counts_table table, uint32_t row, const void *rows, size_t count);

/* Whether the tables that can be saved show no stray write of the program's. */
bool ledger_code_is_intact(void);

struct counts_text ledger_add_text(const void *bytes, size_t size);
struct counts_text ledger_add_string(const char *string);
char *ledger_text(struct counts_text text);

struct counts_note *ledger_note(enum counts_note_kind kind, uint64_t value, struct counts_text text);

/* Tells the user, unless `*warned` is set; and sets that. */
void ledger_warn_once(bool *warned, const char *text);

/* Adds an event to those that are counted, and returns its number. Only a tool's `start` may do so. */
unsigned ledger_add_event(const char *name);

/* Maps the file's next bank over `address`, takes the page after it too, and returns the bank's number. */
uint32_t ledger_map_bank(void *address, struct counts_bank row);

/* Takes a table's first rows from a file, where they start at `offset`. The table has these rows already, or none. */
void ledger_share_rows(enum counts_table table, uint32_t rows, int fd, uint64_t offset);

/* A new memfd that can be sealed and has no limit on its size, or -errno. Needs no lock. */
int ledger_create_memory_file(const char *name);

/* A new, empty file with this one's settings, or -errno. Needs no lock. */
int ledger_create(void);

/* Comes with 1 before a fork, and with -1 if that fails. The child reads the tables until it has its own file. */
void ledger_expect_copy(int change);
bool ledger_is_being_copied(void);

/* Leaves only the rows of its base. */
void ledger_cut(enum counts_table table);

/* Once the collector has folded the counters, and they are 0: cuts the tables of code back to their base. */
void ledger_renew(void);

/* In a forked child, which still shares its parent's file: moves to a copy with no threads and no banks. */
void ledger_fork(void);
