/* What several runs say about an event. `runs` are stb_ds arrays. All intervals are of 95% confidence. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The true value is within `margin` of `value`. The margin is NaN with fewer than two runs. */
struct estimate {
    double value, margin;
};

struct estimate statistics_mean(const uint64_t *runs);
/* The mean of `after` less that of `before`, by Welch's method. It is more than noise if it exceeds its margin. */
struct estimate statistics_difference(const uint64_t *before, const uint64_t *after);

/* These need at least one run. Of two in the middle, the median is the smaller. */
struct range {
    uint64_t least, most;
};
struct range statistics_range(const uint64_t *runs);
uint64_t statistics_median(const uint64_t *runs);

/* Whether the two ranges lie further apart than the narrower one is wide. One wild run can hide any change from Welch's
 * test, but not from this. It takes five runs of each. */
bool statistics_lie_apart(const uint64_t *before, const uint64_t *after);
/* The test for failing a gate on exact counts. It is much stricter than one at 95%, since a gate tests many rows on
 * every change, and the noise of racing threads is far from normal. */
bool statistics_counts_differ(const uint64_t *before, const uint64_t *after);
