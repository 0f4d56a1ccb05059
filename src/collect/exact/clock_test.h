/* Does the clock set how much work a program does? A loop that runs until its time is up does less when time passes
 * faster. Chores such as a progress bar do more. */
#pragma once

#include "collect/exact/repeat.h"
#include "profile/select.h"

struct clock_test {
    struct profile **usual;                 /* stb_ds array of the runs so far */
    const struct repeat_findings *findings; /* of one of them */
    const struct selection *selection;
    struct repeat_options *options; /* which the test changes around each of its runs */
    /* Runs the program unseen. `*run` is NULL if it did not end as usual. Failing ends the test. */
    bool (*run)(void *context, struct profile **run, struct error *error);
    void *context;
};

/* Whether the runs so far give reason for a test. */
bool clock_test_is_needed(const struct clock_test *test);

/* Sets `*verdict` to a value of FACT_CLOCK. */
bool clock_test_run(const struct clock_test *test, const char **verdict, struct error *error);
