/* The summaries of `tally opcodes` and `tally ir`. */
#pragma once

#include "report/report.h"

report_builder report_opcodes;
report_builder report_ir;

/* The members "per_opcode" and "per_reduction", where the profile counted those. `cost` is NULL for the totals. */
void report_json_averages(struct json *json, const struct profile *profile, const uint64_t *cost);
/* A copy of the pairs, of which there must be some, commonest first. Free it. */
struct profile_opcode_pair *opcode_pairs_sorted(const struct profile *profile);
