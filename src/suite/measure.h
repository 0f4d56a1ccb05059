/* From a trial to the profile that a suite keeps. */
#pragma once

#include "suite/trial.h"

/* Runs the trial's harness, `runs` times or, with 0, as often as the noise calls for. `*profile` stays NULL if the
 * trial listed items or was skipped. */
bool measure(struct trial *trial, uint64_t runs, struct profile **profile, struct error *error);
