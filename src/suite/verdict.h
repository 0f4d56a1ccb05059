/* Two runs of a suite side by side, with each benchmark gated by itself. */
#pragma once

#include "suite/results.h"

/* With the name in JSON and in tables, and whether it fails the gate unless it is accepted. */
#define VERDICTS(X)                                                               \
    X(SAME, "same", false)                                                        \
    X(CHANGED, "changed", false)                                                  \
    X(NOISE, "noise", false) /* over a limit, but not clear of the noise */       \
    X(NEW, "new", false)                                                          \
    X(SKIPPED, "skipped", false)                                                  \
    X(OVER_LIMIT, "over limit", true)                                             \
    X(VANISHED, "vanished", true)                                                 \
    X(FAILED, "failed", true)                                                     \
    X(TIMED_OUT, "timed out", true)                                               \
    X(NO_BASELINE, "no baseline", true) /* the old version failed or timed out */ \
    X(NOT_COMPARABLE, "not comparable", true)

enum verdict_kind {
#define X(NAME, name, fails) VERDICT_##NAME,
    VERDICTS(X)
#undef X
        VERDICT_COUNT
};

extern const char *const verdict_names[VERDICT_COUNT];

/* Amounts are per iteration. */
struct rise {
    const char *event, *limit;
    const char *part; /* a region of the benchmark, or NULL for all of it */
    double amounts[SIDES];
};

/* A line or a function that a rise is in. */
struct culprit {
    const char *name; /* of the file or the function */
    uint64_t line;
    const char *function; /* that the line is in, or NULL */
    double change;
};

struct verdict {
    const char *name;
    const struct benchmark *sides[SIDES]; /* NULL where there is none */
    enum verdict_kind kind;
    const char *message; /* why there is nothing to compare, or why it rose; or NULL */
    bool is_accepted;
    struct rise *rises;                /* stb_ds arrays */
    struct culprit *lines, *functions; /* for the first rise, largest first */
    bool lacks_calls;                  /* most of it is on no line of the user's, and there is no call graph */
};

/* Starts zeroed but for the first four fields. */
struct verdicts {
    const struct results *sides[SIDES];
    const struct threshold *limits; /* stb_ds arrays, from the command line */
    const char **accepted;
    bool has_only_these_limits; /* and not those of the suite and its benchmarks */

    struct verdict *list; /* stb_ds arrays */
    const char **warnings;
    const char **events; /* that some limit names, the first event first */
    bool is_gated;       /* some benchmark has a limit */
    struct arena arena;
};

/* For each event, a benchmark's own limit comes before that of the command line, and that before the suite's. Fails on
 * a limit for an event that was not measured. */
bool verdicts_judge(struct verdicts *verdicts, struct error *error);
void verdicts_free(struct verdicts *verdicts);

/* For two profiles of one benchmark, which are to be compared as they are. */
bool verdict_check_iterations(struct profile *const profiles[SIDES], struct error *error);

bool verdict_fails(const struct verdicts *verdicts, const struct verdict *verdict);
size_t verdicts_count_failures(const struct verdicts *verdicts);
/* The limits that hold for all benchmarks but those with their own. An stb_ds array. */
struct threshold *verdicts_usual_limits(const struct verdicts *verdicts);
