#pragma once

#include "report/report.h"

/* The totals of `tally stat`, with their confidence intervals and the ratios between them. */
report_builder report_stat;

/* The ratios that the profile's totals allow, as members of the current object. */
void report_json_ratios(struct json *json, const struct profile *profile);
