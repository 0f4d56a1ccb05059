/* What the commands that make or read a suite's results share. */
#pragma once

#include "cli/outputs.h"
#include "suite/verdict.h"

/* The target of each is a `const char *`, or an stb_ds array of them. */
extern const struct option_row benchmark_options[]; /* --benchmark */
extern const struct option_row accept_options[];    /* --accept */

/* --format, --columns and --top, for a command that has no other views. The target is a `struct outputs`. */
extern const struct option_row suite_view_options[];

/* A saved profile, or with a name that of one benchmark in a suite's results. */
struct profile *saved_profile_load(const char *path, const char *benchmark, bool with_instructions,
                                   struct error *error);

/* Stands in for outputs_prepare, and refuses the options that need one profile. */
bool suite_outputs_prepare(struct outputs *outputs, const struct invocation *invocation, struct error *error);
/* If -o was given. */
bool suite_outputs_save(const struct outputs *outputs, struct results *results, struct error *error);
bool suite_outputs_show(const struct outputs *outputs, const struct results *results, struct error *error);
/* Judges the verdicts, shows and frees them, and sets the exit status. */
bool suite_outputs_gate(const struct outputs *outputs, struct verdicts *verdicts, struct invocation *invocation,
                        struct error *error);
