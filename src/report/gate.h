/* The CI gate: has anything risen by more than its limit allows? */
#pragma once

#include "report/diff.h"

struct threshold {
    char event[64];   /* empty for the first event; "any" for each */
    char limit[48];   /* as reports show it: "0.5%" or "+1000" */
    uint64_t amount;  /* for a percentage, it is amount / divisor of the old value */
    uint64_t divisor; /* 0 for an absolute amount */
};

/* Reads "[EVENT=]N%" or "[EVENT=]+N". */
bool threshold_parse(struct threshold *threshold, const char *text, struct error *error);
bool threshold_covers(const struct threshold *threshold, const char *event, bool is_first_event);
bool threshold_is_exceeded(const struct threshold *threshold, uint64_t before, uint64_t after);

struct gate_failure {
    const char *scope; /* "total", "region" or "opcode" */
    const char *name;  /* NULL for the total */
    const char *event, *limit;
    uint64_t amounts[SIDES];   /* an opcode's old amount is scaled to its new number of executions */
    const char *together_with; /* a region whose cost is in the amounts too, or NULL */
};

/* Starts zeroed but for the thresholds. */
struct gate {
    const struct threshold *thresholds; /* stb_ds arrays */
    struct gate_failure *failures;
    struct gate_failure *within_noise; /* over their limits, but the runs do not show that they rose */
    struct gate_failure *unmeasured;   /* over their limits by what may be noise, which was not measured */
    const char *problem;               /* why there is no verdict, or NULL */
    struct arena arena;
};

/* Fails if the profile is incomplete or empty, or of a program that failed. */
bool gate_check_run(const struct profile *profile, bool ignore_failure, struct error *error);
/* Tests the totals, each region, and each opcode's cost per execution. Profiles that are incomplete, of a program that
 * failed or that chose its work by the clock, regions that did not run, and `unmeasured` rises leave a `problem`.
 * Fails only on an unknown event. */
bool gate_judge(struct gate *gate, const struct diff *diff, bool ignore_failure, struct error *error);
/* Whether a profile's counts can vary, and it has too few runs to show by how much. */
bool gate_lacks_runs(const struct profile *profile);
void gate_free(struct gate *gate);
