/* What several runs say about an event. `runs` are stb_ds arrays. All intervals are of 95% confidence. */
#pragma once

#include <stdint.h>

/* The true value is within `margin` of `value`. The margin is NaN with fewer than two runs. */
struct estimate {
    double value, margin;
};

struct estimate statistics_mean(const uint64_t *runs);
/* The mean of `after` less that of `before`, by Welch's method. It is more than noise if it exceeds its margin. */
struct estimate statistics_difference(const uint64_t *before, const uint64_t *after);
