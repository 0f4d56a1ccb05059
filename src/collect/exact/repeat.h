/* The collector's part in a repeatable run: its environment and home folder, the engines' shared memory, and the
 * report.
 */
#pragma once

#include "base/error.h"
#include "collect/launch.h"
#include "engine/counts.h"
#include "profile/profile.h"

enum repeat_cpu { REPEAT_CPU_V3, REPEAT_CPU_V2, REPEAT_CPU_NATIVE, REPEAT_CPU_COUNT };

extern const char *const repeat_cpu_names[REPEAT_CPU_COUNT];

/* Zero is the default for each. */
struct repeat_options {
    bool enabled;
    enum repeat_cpu cpu;
    uint32_t cores;
    uint64_t seed;
    const char **variables; /* stb_ds array: NAME=VALUE to set one, NAME to pass on tally's */
};

struct repeat {
    const struct repeat_options *options; /* NULL if the run is not repeatable */
    char **environment;                   /* an stb_ds array that ends in NULL */
    void *memory;
    char *home;
    uint32_t variations; /* of all counts files so far */
};

/* If the options ask for it, fills in `settings->repeat` and replaces `*environment`; of that, only what a collector
 * has added to tally's own is kept. The token must be set. Call repeat_close whatever the result. */
bool repeat_open(struct repeat *repeat, const struct repeat_options *options, const struct program *program,
                 char *const **environment, struct counts_settings *settings, struct error *error);
void repeat_close(struct repeat *repeat);

/* Sets the profile's facts and remarks, if the run was repeatable. */
void repeat_describe(const struct repeat *repeat, struct profile *profile);
