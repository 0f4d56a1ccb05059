#include "profile/statistics.h"

#include "base/memory.h"

#include <math.h>
#include <sys/param.h>

struct moments {
    double count, mean, variance_of_mean;
};

static struct moments moments_of(const uint64_t *runs) {
    double count = (double)arrlenu(runs), sum = 0, squares = 0;
    for (size_t i = 0; i < arrlenu(runs); i++) {
        sum += (double)runs[i];
    }
    for (size_t i = 0; i < arrlenu(runs); i++) {
        squares += pow((double)runs[i] - sum / count, 2);
    }
    return (struct moments){count, sum / count, count > 1 ? squares / (count - 1) / count : NAN};
}

/* The 97.5th percentile of Student's t. From five degrees of freedom on, a series in 1/n is within 0.1%. */
static double student(double degrees) {
    static const double few[] = {12.706, 4.303, 3.182, 2.776};
    if (degrees < 5) {
        return few[degrees < 1 ? 0 : (int)degrees - 1];
    }
    return 1.95996 + (2.37227 + (2.8225 + 2.5558 / degrees) / degrees) / degrees;
}

static double margin(double variance, double degrees) {
    return variance > 0 ? student(degrees) * sqrt(variance) : variance;
}

struct estimate statistics_mean(const uint64_t *runs) {
    struct moments sample = moments_of(runs);
    return (struct estimate){sample.mean, margin(sample.variance_of_mean, sample.count - 1)};
}

struct estimate statistics_difference(const uint64_t *before, const uint64_t *after) {
    struct moments a = moments_of(before), b = moments_of(after);
    double variance = a.variance_of_mean + b.variance_of_mean;
    double degrees =
        pow(variance, 2) / (pow(a.variance_of_mean, 2) / (a.count - 1) + pow(b.variance_of_mean, 2) / (b.count - 1));
    return (struct estimate){b.mean - a.mean, margin(variance, degrees + 1e-9)}; /* lest 4 be taken for 3.999 */
}

struct range statistics_range(const uint64_t *runs) {
    struct range range = {UINT64_MAX, 0};
    for (size_t i = 0; i < arrlenu(runs); i++) {
        range = (struct range){MIN(range.least, runs[i]), MAX(range.most, runs[i])};
    }
    return range;
}

uint64_t statistics_median(const uint64_t *runs) {
    uint64_t median = UINT64_MAX;
    for (size_t i = 0; i < arrlenu(runs); i++) {
        size_t up_to_it = 0;
        for (size_t other = 0; other < arrlenu(runs); other++) {
            up_to_it += runs[other] <= runs[i];
        }
        median = 2 * up_to_it >= arrlenu(runs) ? MIN(median, runs[i]) : median;
    }
    return median;
}

bool statistics_lie_apart(const uint64_t *before, const uint64_t *after) {
    enum { FEWEST_RUNS = 5 };
    struct range a = statistics_range(before), b = statistics_range(after);
    uint64_t gap = a.most < b.least ? b.least - a.most : b.most < a.least ? a.least - b.most : 0;
    return MIN(arrlenu(before), arrlenu(after)) >= FEWEST_RUNS && gap > MIN(a.most - a.least, b.most - b.least);
}

bool statistics_counts_differ(const uint64_t *before, const uint64_t *after) {
    struct estimate difference = statistics_difference(before, after);
    return fabs(difference.value) > 2 * difference.margin || statistics_lie_apart(before, after);
}
