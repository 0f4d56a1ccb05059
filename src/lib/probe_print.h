#pragma once

#include <tally/probe.h>

enum { TALLY_FIGURE_SIZE = 32 };

/* Three digits and a unit, such as "12.3 us" or "1.50 GB/s"; "-" for NaN. */
const char *tally_format_ns(char text[TALLY_FIGURE_SIZE], double ns);
const char *tally_format_rate(char text[TALLY_FIGURE_SIZE], double bytes_per_second);
