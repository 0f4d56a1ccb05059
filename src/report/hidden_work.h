/* Changes that a count of instructions hides: exact events that each take the time of many instructions. */
#pragma once

#include "report/diff.h"

/* For a headline on instructions: "atomics rose from 12 to 5,000,012"; or NULL if no such event has jumped by
 * enough to outweigh the change in instructions, in the whole run or in a region. */
const char *hidden_work_text(const struct diff *diff, struct arena *arena);
