/* What all of libtally's headers share: the version, errors and the tick counter. */
#ifndef TALLY_BASE_H
#define TALLY_BASE_H

#include <stddef.h>
#include <stdint.h>

#define TALLY_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* One line that says what failed, why, and what to do. Wherever one is asked for, NULL will do. */
typedef struct tally_error {
    char message[256];
} tally_error;

/* The library's version, such as "0.1.0". */
TALLY_API const char *tally_version(void);

/* Ticks are time, never cycles: they come at a fixed rate whatever the processor does. They are the processor's
 * time-stamp counter where that is steady on all CPUs. Elsewhere, or with TALLY_CLOCK=monotonic in the environment,
 * they are nanoseconds of the system's monotonic clock. */
TALLY_API uint64_t tally_ticks(void);

/* Where ticks come from: "tsc", "cntvct" or "monotonic". */
TALLY_API const char *tally_ticks_source(void);

/* On x86-64 the first call of either of these takes 5 ms, to calibrate against the system's clock. */
TALLY_API double tally_ticks_per_second(void);
TALLY_API double tally_ticks_to_ns(uint64_t ticks);

#ifdef __cplusplus
}
#endif

#endif
