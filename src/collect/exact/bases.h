/* The files of saved translations that a run's processes use, as bases of their counts files: see contract/saved.h.
 * One thread adds them, and the other reads their tables and takes them away. */
#pragma once

#include "contract/saved.h"

#include <pthread.h>
#include <stddef.h>

struct counts_base {
    struct counts_saved header;
    int fd;
    bool is_offered; /* a new process may yet get it */
    /* The rest belongs to the thread that folds. */
    void *tables[COUNTS_SAVED_TABLES];
    size_t rooms[COUNTS_SAVED_TABLES];
    bool is_checked;
    struct memo *memo;
};

/* All zero is an empty list. */
struct bases {
    pthread_mutex_t lock;
    struct counts_base **all; /* stb_ds array */
};

/* Takes over `fd`, which must not change any more. NULL if it is no such file. */
struct counts_base *bases_add(struct bases *bases, int fd, bool is_offered);
/* The caller must not touch it again. */
void bases_withdraw(struct bases *bases, struct counts_base *base);

/* Or NULL. */
struct counts_base *bases_find(struct bases *bases, uint64_t id);
/* An stb_ds array of those that are not offered. */
struct counts_base **bases_withdrawn(struct bases *bases);
void bases_remove(struct bases *bases, struct counts_base *base);

/* One of its tables, followed by room to make it `size` bytes long; or NULL. Good until the next call. */
void *base_table(struct counts_base *base, int index, size_t size);
