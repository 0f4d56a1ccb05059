/* For `cargo bench` and `go test`, which build programs and then run them. Each can run them through another program.
 * They get a script that only notes how each would have been run, and so all their own options keep their meaning. */
#pragma once

#include "suite/target.h"

/* Writes the script, to be run by `sh`, and returns its path; or NULL. With `keeps_programs` it copies each. */
const char *runner_create(struct targets *targets, bool keeps_programs, struct error *error);

/* Runs the command, bare, with these variables unless they are set. Appends to the stb_ds array a copy of `parent`
 * for each program, with the words, folder and variables that it got. */
bool runner_collect(struct targets *targets, const char *script, const struct target *parent, const char *const *words,
                    const char *const *defaults, struct target **found, struct error *error);
