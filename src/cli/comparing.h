/* What `diff` and `compare` share: the gate's options, and all that follows once there are profiles. */
#pragma once

#include "cli/outputs.h"
#include "report/comparison.h"

/* Starts zeroed. */
struct comparing {
    struct outputs outputs;
    struct threshold *thresholds; /* stb_ds arrays */
    bool ignore_failure;
    struct profile **profiles; /* the first is the old one; freed by comparing_free() */
    const char **labels;
    const char *doubt; /* why the runs cannot support a verdict, or NULL */
    bool as_list;      /* the JSON is a list of comparisons, not one */
    /* Optional: runs a profile's command once more with --calls, to explain a failed gate. NULL if it cannot.
     * `whole` lifts --only-in. */
    struct profile *(*count_calls)(void *state, size_t index, bool whole);
    void *state;
    struct profile **with_calls; /* stb_ds array: what it gave, two for each profile */
};

extern const struct option_row gate_options[];

#define COMPARING_OPTIONS(comparing)                                    \
    {gate_options, comparing}, {view_options, &(comparing)->outputs}, { \
        basic_output_options, &(comparing)->outputs                     \
    }

bool comparing_prepare(struct comparing *comparing, const struct invocation *invocation, struct error *error);
/* Compares each profile with the first, writes the outputs, and sets the exit status. */
bool comparing_finish(struct comparing *comparing, struct invocation *invocation, struct error *error);
void comparing_free(struct comparing *comparing);
