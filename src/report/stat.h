#pragma once

#include "report/report.h"

/* The totals of `tally stat`, with their confidence intervals and the ratios between them. */
report_builder report_stat;

/* An event's total as a cell, in a unit that suits it. */
struct cell report_amount(const struct profile_event *event, struct arena *arena);

/* The ratios that the profile's totals allow, as members of the current object. */
void report_json_ratios(struct json *json, const struct profile *profile);
