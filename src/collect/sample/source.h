/* Where samples come from. */
#pragma once

#include "collect/sample.h"
#include "collect/sample/recorder.h"

/* `options` has its defaults filled in. */
struct sample_target {
    pid_t pid;
    bool is_running; /* else it is about to exec, and is sampled from then on */
    const struct sample_options *options;
    struct profile *profile;
    struct recorder *recorder;
};

struct sample_source {
    /* Waits a short while, or until `fd` is readable, and gives the recorder what there is. */
    void (*pump)(struct sample_source *source, int fd);
    /* Gives it the rest, adds its remarks to the profile, and frees the source. */
    void (*finish)(struct sample_source *source);
};

/* Each adds its events to the profile if it succeeds. `denied` tells that perf_event itself is out of reach. */
struct sample_source *sample_perf_open(const struct sample_target *target, bool *denied, struct error *error);
struct sample_source *sample_timer_open(const struct sample_target *target, struct error *error);
