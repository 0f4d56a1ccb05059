/* A suite's results, and the file that holds them: an SQLite database with a profile for each benchmark.
 *
 * Profiles stay on disk until one is asked for, so memory does not grow with the suite. */
#pragma once

#include "base/output.h"
#include "report/gate.h"

#define OUTCOMES(X)           \
    X(MEASURED, "measured")   \
    X(FAILED, "failed")       \
    X(TIMED_OUT, "timed out") \
    X(SKIPPED, "skipped") /* by its own wish */

enum outcome {
#define X(NAME, name) OUTCOME_##NAME,
    OUTCOMES(X)
#undef X
        OUTCOME_COUNT
};

extern const char *const outcome_names[OUTCOME_COUNT];

/* Facts of a benchmark's profile, besides the usual ones. */
#define FACT_ITERATIONS "iterations" /* that its costs are the sum of */
#define FACT_COMPILER "compiler"
#define FACT_HEAP "heap"
#define FACT_TALLY "tally"
#define FACT_SYSTEM_FILE "system file " /* then its name; the value is its build-id */

/* The image of the steady heap. */
#define HEAP_LIBRARY "tally-heap.so"

struct amount {
    const char *event;
    enum profile_source source;
    uint64_t total, spread; /* of all iterations */
};

struct benchmark {
    const char *name, *harness;
    enum outcome outcome;
    const char *message;      /* why it was not measured, in one or more lines; else NULL */
    uint64_t position;        /* orders it as the suite does, whenever it ran */
    struct threshold *limits; /* stb_ds array: its own */

    /* results_add sets these. */
    uint64_t iterations;
    struct amount *amounts; /* stb_ds array */
    int64_t row;
};

/* Starts zeroed. Lists are stb_ds arrays. */
struct results {
    const char *label;
    struct benchmark *benchmarks;
    struct threshold *limits;
    const char **accepted;  /* patterns of benchmarks that may go unmeasured */
    const char *commit;     /* that was checked out, or NULL */
    bool has_changes;       /* tracked files differed from that commit */
    uint64_t shard, shards; /* 1 to N, and N; or 0 */
    const char **warnings;  /* of all the profiles */
    /* Never saved: the patterns that chose the benchmarks, and the names that were left to other shards. */
    const char **filters, **left_to_others;

    /* Private. */
    struct sqlite3 *database;
    struct benchmark_index *index;
    struct arena arena;
};

extern const struct output_kind results_output;

/* Free the results even if these fail. */
bool results_create(struct results *results, const char *label, struct error *error);
bool results_load(struct results *results, const char *path, struct error *error);
void results_free(struct results *results);
/* Whether the file is one of results, rather than a profile or anything else. */
bool results_are_in(const char *path);
/* Errors of the stream are left for its owner to find. */
bool results_write(struct results *results, FILE *out, struct error *error);

/* Copies the benchmark, whose name must be new. `profile` is what profile_write wrote, if it was measured. */
bool results_add(struct results *results, const struct benchmark *benchmark, const void *profile, size_t size,
                 struct error *error);
/* Adds the benchmarks of saved results, up to a NULL. Fails if they are shards, and one is missing. */
bool results_join(struct results *results, char *const *paths, struct error *error);
/* Puts the benchmarks in the suite's order. */
void results_sort(struct results *results);
/* Or NULL. Good until the benchmarks next change. */
const struct benchmark *results_find(const struct results *results, const char *name);
/* Of a benchmark that was measured. The caller frees it. */
struct profile *results_profile(const struct results *results, const struct benchmark *benchmark,
                                bool with_instructions, struct error *error);
/* The same by name, from a file. */
struct profile *results_load_profile(const char *path, const char *name, bool with_instructions, struct error *error);

/* A pattern is a glob, and also matches all that lies under a name: "parse" matches "parse/large". */
bool benchmark_name_matches(const char *const *patterns, const char *name);
/* Whether it crashed or timed out. It may be NULL. */
bool benchmark_is_broken(const struct benchmark *benchmark);
/* Or NULL. */
const struct amount *benchmark_amount(const struct benchmark *benchmark, const char *event);
/* NaN if it has no such amount, or is NULL. */
double benchmark_per_iteration(const struct benchmark *benchmark, const char *event);
/* Whether the fact says something that can move a count without any change to the code. */
bool fact_is_setting(const char *key);

/* The limits as one text, such as "instructions=1% loads=+5", and back onto the end of an stb_ds array. */
const char *limits_text(const struct threshold *limits, struct arena *arena);
bool limits_parse(struct threshold **limits, const char *text, struct error *error);
