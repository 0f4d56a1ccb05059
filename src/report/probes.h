#pragma once

#include "report/document.h"
#include "report/json.h"

#include <tally/probe.h>

struct probes_report {
    int pid;
    const tally_probe_stats *rows; /* stb_ds array */
    bool has_unlisted;
    bool uses_counter;   /* the clock is the processor's, not the kernel's */
    const int *children; /* stb_ds array: the ids of those that have probes of their own */
};

void probes_build(const struct probes_report *report, struct document *document);
/* The same figures as plain numbers, under their names in JSON. */
void probes_build_data(const struct probes_report *report, struct document *document);
/* `subject` is a struct probes_report. */
void probes_write_json(struct json *json, const void *subject);
