/* One job of a suite: the work that is done in its process, and the answer that comes back. */
#pragma once

#include "suite/run.h"
#include "suite/trial.h"

struct task {
    const struct target *target;
    struct item item;  /* with no name for the target as a whole */
    const char *name;  /* the benchmark's whole name */
    uint64_t position; /* see struct benchmark */
    unsigned depth;    /* 0 for a target, 1 for what that lists, and so on */
    bool is_wanted;    /* by the filters, itself rather than only something under it */
    bool has_own_heap;
    struct entry_settings settings;
};

/* All that it points to is in the bytes that it was read from. */
struct answer {
    enum outcome outcome;
    const char *message;
    const char *profile; /* NULL if the task listed items */
    size_t profile_size;
    struct item *items; /* stb_ds array */
    bool has_own_heap;
};

/* Changes the working directory and the environment, and frees nothing: its process ends with it. */
void task_work(const struct task *task, const struct run_options *options, const struct scratch *scratch, FILE *answer);
void answer_read(struct answer *answer, const char *bytes, size_t size);
