/* The caller's world: this machine and this user's date, cores and memory, taken once so that several runs share them,
 * and a random stream that nobody else can compute. */
#pragma once

#include "collect/exact/repeat.h"

/* Fills in `options->callers`, from the seed and `commands` too. Makes the user's private seed if there is none. */
bool callers_world_open(struct repeat_options *options, struct error *error);

/* Later runs begin at what is now the real date. */
void callers_world_set_date(struct repeat_options *options);
