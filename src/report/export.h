/* Profiles in other tools' formats. --columns chooses the events. */
#pragma once

#include "report/report.h"

typedef bool profile_exporter(const struct profile *profile, const struct report_options *options, FILE *out,
                              struct error *error);

/* For KCachegrind and callgrind_annotate. */
profile_exporter export_callgrind;
/* pprof's protocol buffer, not compressed. */
profile_exporter export_pprof;
/* One stack and the amount of one event on each line, for flame graphs. */
profile_exporter export_folded;
