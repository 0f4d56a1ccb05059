/* How to get the benchmarks out of one kind of program. Each harness is a file of harness/ and a row of HARNESSES. */
#pragma once

#include "suite/trial.h"

/* In the order that they are tried. The last takes any program. */
#define HARNESSES(X) \
    X(google)        \
    X(catch2)        \
    X(criterion)     \
    X(go)            \
    X(pytest)        \
    X(region)        \
    X(command)       \
    /* end */

struct harness {
    const char *name; /* as users give it */

    /* It is that of programs that define or import a symbol which holds this text, and of commands that this accepts.
     * Either may be NULL. */
    const char *symbol;
    bool (*recognises)(const char *const *words);

    /* For a command such as `go test`, which builds programs and then runs them: builds them, and adds a target for
     * each. It adds none if the command is not such a one. May be NULL. */
    bool (*build)(const struct target *target, struct targets *targets, struct error *error);

    /* Does one of three things: lists items, skips the benchmark, or sets `*profile` to that of `trial->iterations`
     * iterations. It is called again with the same trial where noise has to be measured. */
    bool (*run)(struct trial *trial, struct profile **profile, struct error *error);

    const char *const *env; /* NAME=VALUE, up to a NULL; or NULL */
    bool shares_heap;       /* its benchmarks use a heap that the others have been at */
    bool follows_calls;     /* its runs are short enough to have a call graph unasked */
    bool fails_on_output;   /* it says there why a run failed */
    bool runs_whole;        /* every run is that of the whole command, and so needs its `setup` */
};

#define X(name) extern const struct harness name##_harness;
HARNESSES(X)
#undef X

/* Counts the command, and adds an item for each region that it marks. */
struct profile *regions_list(struct trial *trial, struct error *error);

/* The error suggests one. */
const struct harness *harness_find(const char *name, struct error *error);
/* `path` is that of the command's program, or NULL. */
const struct harness *harness_recognise(const char *const *words, const char *path);
/* Whether it defines or imports one that holds the text. */
bool program_has_symbol(const char *path, const char *text);
