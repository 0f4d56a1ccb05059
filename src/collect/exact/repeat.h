/* The collector's part in a repeatable run: its settings and home folder, the engines' shared memory, and the report.
 */
#pragma once

#include "base/error.h"
#include "collect/exact/footprint.h"
#include "collect/launch.h"
#include "contract/settings.h"
#include "profile/profile.h"

enum repeat_cpu { REPEAT_CPU_NEWER, REPEAT_CPU_OLDER, REPEAT_CPU_NATIVE, REPEAT_CPU_COUNT };

extern const char *const repeat_cpu_names[REPEAT_CPU_COUNT];

/* The portable world is the same on every machine. The caller's is this machine's, held still. */
enum repeat_world { WORLD_USUAL, WORLD_PORTABLE, WORLD_CALLERS };

enum repeat_schedule { SCHEDULE_SERIAL, SCHEDULE_PARALLEL };

/* What only the caller's world has. See callers_world.h. */
struct callers_world {
    uint64_t secret[2];
    uint64_t stream; /* names the random stream, and is no secret */
    uint64_t date_ns, memory_bytes;
    uint32_t cores;
};

/* What a run has shown of itself, besides its profile. */
struct repeat_findings {
    struct footprint footprint;
    bool read_clock_often;
    bool waits_pace_work; /* a timer went off, or a wait ran out while something else could run */
};

/* Zero is the default for each. */
struct repeat_options {
    bool enabled;
    enum repeat_world world; /* the usual one is the portable one */
    enum repeat_cpu cpu;
    bool cpu_is_given;
    uint32_t cores;
    uint64_t seed;
    enum repeat_schedule schedule;
    bool shows_real_files;
    const char **variables; /* stb_ds array: NAME=VALUE to set one, NAME to pass on tally's */
    /* For a command that makes several runs: */
    struct callers_world callers;
    const char **commands;                   /* stb_ds array: the words of all, so that all get one environment */
    uint32_t clock_shift, wait_shift, order; /* see struct counts_repeat */
    struct repeat_findings *findings;        /* zeroed, to be filled in */
};

struct repeat {
    const struct repeat_options *options; /* NULL if the run is not repeatable */
    char **environment;                   /* an stb_ds array that ends in NULL */
    struct program program;               /* as it is to see itself; its arguments are such an array too */
    struct counts_repeat_log *log;
    const struct counts_schedule_log *schedule_log; /* NULL if threads race */
    const void *claims;                             /* or NULL */
    int claims_segment;
    char *home;
    uint32_t variations; /* of all counts files so far */
};

/* If the options ask for it, fills in `settings->repeat` and replaces `*program` and `*environment`. The token must be
 * set. Call repeat_close whatever the result. */
bool repeat_open(struct repeat *repeat, const struct repeat_options *options, const struct program **program,
                 char *const **environment, struct counts_settings *settings, struct error *error);
void repeat_close(struct repeat *repeat);

/* Sets the profile's facts and remarks, and the findings, if the run was repeatable. */
void repeat_describe(const struct repeat *repeat, struct profile *profile);
