/* The sampling collector: interrupts a program running bare, and notes where it was.
 *
 * A source (sample/perf.c, or failing that sample/timer.c) tells the recorder about tasks, mappings and samples in the
 * order that they happened. The recorder turns addresses into sites, which become the profile's rows. Samples are
 * summed as they arrive, so memory follows the code that ran and not the length of the run. */
#pragma once

#include "base/error.h"
#include "profile/profile.h"

#include <sys/types.h>

enum { SAMPLE_MAX_FREQUENCY = 100000, SAMPLE_MAX_STACK_KIB = 63 };

/* Zero is the default for each. */
struct sample_options {
    const char **events; /* stb_ds array of lists */
    uint64_t frequency;  /* samples a second, of each running thread */
    uint64_t period;     /* events for each sample, in place of a frequency */
    uint64_t stack_kib;  /* how much of the stack to copy, with `calls` */
    bool calls;
    bool timer;        /* use it even where perf_event works */
    bool instructions; /* record the samples, code and source line of each instruction */
    double seconds;    /* for sample_process(): when to stop */
};

/* A program that fails or is killed still gives a profile. */
struct profile *sample_program(char *const *command, const struct sample_options *options, struct error *error);
/* Samples a running process and its descendants until it ends, the time is up, or tally is asked to finish. */
struct profile *sample_process(pid_t pid, const struct sample_options *options, struct error *error);
