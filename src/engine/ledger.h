/* The engine's side of the counts file. It is mapped, never open: mremap reaches the parts not yet mapped.
 * Callers hold the engine's lock. */
#pragma once

#include "engine/counts.h"
#include "engine/util/array.h"

#include <stdbool.h>

struct ledger {
    struct counts_header *header;
    struct counts_settings settings; /* a copy that the program cannot spoil */
    struct array tables[TABLE_COUNT];
    uint32_t bank_capacity;
    uint32_t pid;
    bool detached; /* a forked child whose counts go nowhere */
};

extern struct ledger ledger;

#define LEDGER_ROWS(table, type) ((struct counts_##type *)ledger.tables[TABLE_##table].rows)

/* Maps the file that the engine was launched with, and closes it. */
void ledger_open(int fd);

/* Appends rows, then shows them to the collector. Returns the number of the first. */
uint32_t ledger_append(enum counts_table table, const void *rows, size_t count);

struct counts_text ledger_add_text(const void *bytes, size_t size);
struct counts_text ledger_add_string(const char *string);
char *ledger_text(struct counts_text text);

struct counts_note *ledger_note(enum counts_note_kind kind, uint64_t value, struct counts_text text);

/* Maps the file's next bank over `address`, takes the page after it too, and returns the bank's number. */
uint32_t ledger_map_bank(void *address, struct counts_bank row);

/* A new, empty file with this one's settings, or -errno. */
int ledger_create(void);

/* In a forked child, which still shares its parent's file: moves to a copy with no threads and no banks. */
void ledger_fork(void);

/* Ends the process with a message for the user, followed by the text of `error` unless that is 0. */
_Noreturn void ledger_fail(int status, int error, const char *format, ...) __attribute__((format(printf, 3, 4)));
