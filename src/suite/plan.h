/* What a suite is to run, from tally.yaml or from a command line. docs/suites.md describes the file. */
#pragma once

#include "base/arena.h"
#include "report/gate.h"

#define PLAN_FILE "tally.yaml"

enum heap { HEAP_USUAL, HEAP_STEADY, HEAP_SYSTEM };

/* What may be given for one entry, or for all. Zero where nothing is; lists are stb_ds arrays. */
struct entry_settings {
    const char **env; /* NAME=VALUE, or NAME to pass one on */
    uint64_t timeout_ms, iterations;
    enum heap heap;
};

struct entry {
    const char *name;   /* or NULL */
    const char *run;    /* a line for a shell */
    char *const *words; /* in its place, from tally's command line; or NULL */
    const char *setup, *input, *harness;
    const char **only_in;
    bool skips_children;
    struct threshold *limits;
    struct entry_settings settings;
    unsigned line; /* in the file */
};

struct named_limits {
    const char *pattern;
    struct threshold *limits;
};

/* An event that a limit names. Which events exist is known only once something has been counted. */
struct event_mention {
    const char *event;
    unsigned line;
};

/* Starts zeroed. */
struct plan {
    const char *path; /* as messages show it; NULL if there is no file */
    const char *build;
    struct entry *entries;
    struct entry_settings settings;
    struct threshold *limits;
    struct named_limits *limits_for;
    const char **accepted;
    struct event_mention *mentions;
    struct arena arena;
};

/* `label` stands for the path in messages. Free the plan even if these fail. */
bool plan_load(struct plan *plan, const char *path, const char *label, struct error *error);
bool plan_parse(struct plan *plan, const char *text, size_t size, const char *label, struct error *error);
void plan_free(struct plan *plan);

/* Fails, with the line, if a command uses a variable that has no value. */
bool plan_check_variables(const struct plan *plan, struct error *error);

/* Reads "90", "90s", "1.5m" or "2h". */
bool plan_parse_timeout(uint64_t *milliseconds, const char *text, struct error *error);
bool plan_parse_iterations(uint64_t *iterations, const char *text, struct error *error);
bool plan_parse_heap(enum heap *heap, const char *text, struct error *error);
