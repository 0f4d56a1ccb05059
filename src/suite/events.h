/* Which events a suite's runs measure. */
#pragma once

#include "collect/exact.h"
#include "suite/plan.h"

/* Turns on what the limits need, those of the plan and these. Fails on a limit for an event that there is not, and if
 * no program can be counted with these options. It takes a short run. */
bool suite_choose_events(struct exact_options *engine, const struct plan *plan, const struct threshold *limits,
                         struct error *error);
