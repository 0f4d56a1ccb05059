/* The options of every command that runs a program under the engine. Their target is a `struct exact_options`. */
#pragma once

#include "cli/command.h"
#include "collect/exact.h"

enum { USUAL_CONTEXTS = 400000 }; /* for --calls */

extern const struct option_row engine_options[];

/* Frees what they stored. */
void engine_options_free(struct exact_options *options);
