/* The options for repeatable runs, as rows of `engine_options`. Each but --no-repeatable turns such runs on. */
#pragma once

#include "cli/command.h"
#include "collect/exact.h"
#include "collect/processor.h"

/* Their field is a whole struct repeat_options. */
option_parser option_repeatable, option_not_repeatable, option_repeat_variable, option_repeat_seed, option_repeat_cpu,
    option_repeat_cores, option_repeat_schedule, option_repeat_real_files;

#define REPEAT_OPTION(name, argument, help, parser) \
    { name, 0, argument, help, parser, offsetof(struct exact_options, repeat) }

#define REPEAT_OPTION_ROWS                                                                                          \
    REPEAT_OPTION(                                                                                                  \
        "repeatable", NULL,                                                                                         \
        "fix the environment, layout, randomness, clocks, ids and CPU,\nso that counts repeat on any machine",      \
        option_repeatable),                                                                                         \
        REPEAT_OPTION("no-repeatable", NULL, "let the program see the machine as it is", option_not_repeatable),    \
        REPEAT_OPTION("env", "NAME[=VALUE]", "pass on or set a variable in a repeatable run; can be repeated",      \
                      option_repeat_variable),                                                                      \
        REPEAT_OPTION("seed", "N", "another randomness, schedule and layout for a repeatable run (0)",              \
                      option_repeat_seed),                                                                          \
        REPEAT_OPTION("cpu", "NAME",                                                                                \
                      "the CPU that it sees: " PROCESSOR_OLDER ", " PROCESSOR_NEWER                                 \
                      " (the default\nwith --repeatable) or native",                                                \
                      option_repeat_cpu),                                                                           \
        REPEAT_OPTION("cores", "N", "the number of cores that it sees (1 with --repeatable)", option_repeat_cores), \
        REPEAT_OPTION("real-files", NULL, "let it see the true paths and dates of its files",                       \
                      option_repeat_real_files),                                                                    \
        REPEAT_OPTION("schedule", "KIND",                                                                           \
                      "serial (the default): its threads and processes take turns, in\nan order that repeats; "     \
                      "parallel: they race, as they do bare",                                                       \
                      option_repeat_schedule)
