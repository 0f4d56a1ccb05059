/* Counters for the calling thread: open, read, subtract.
 *
 *     tally_counters *counters = tally_counters_open("cycles,instructions", &error);
 *     tally_reading before, after;
 *     tally_counters_read(counters, &before);
 *     work();
 *     tally_counters_read(counters, &after);
 *     tally_count cycles = tally_counters_subtract(counters, 0, &before, &after);
 */
#ifndef TALLY_COUNTERS_H
#define TALLY_COUNTERS_H

#include "base.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { TALLY_MAX_EVENTS = 32 };

typedef enum tally_source {
    TALLY_SOURCE_NONE,     /* not measured */
    TALLY_SOURCE_EXACT,    /* by `tally count`, which is running this program */
    TALLY_SOURCE_HARDWARE, /* by the processor */
    TALLY_SOURCE_KERNEL    /* by the operating system */
} tally_source;

enum tally_mode { TALLY_MODE_USER = 1, TALLY_MODE_KERNEL = 2 };

typedef struct tally_counters tally_counters;

/* Raw values at one moment. Only the difference of two readings has a meaning. */
typedef struct tally_reading {
    struct tally_raw {
        uint64_t value, enabled_ns, running_ns;
    } events[TALLY_MAX_EVENTS];
} tally_reading;

/* Its strings last as long as the counters. */
typedef struct tally_count {
    const char *event; /* as it was named */
    const char *why;   /* if the source is TALLY_SOURCE_NONE, the cause and what to do; else NULL */
    uint64_t value;    /* an estimate for the whole span if `share` is below 1; meaningless without a source */
    double share;      /* how much of the span was counted: below 1 when events took turns on too few counters */
    tally_source source;
    unsigned modes; /* whose work is in it: TALLY_MODE_USER, TALLY_MODE_KERNEL or both */
} tally_count;

/* Starts counting a comma-separated list of events, each with an optional ":u", ":k" or ":uk" for user and kernel
 * mode. An event that cannot be counted here is no error: its counts have no source, and say why.
 * Returns NULL for an unknown name, more than TALLY_MAX_EVENTS names, or lack of memory. */
TALLY_API tally_counters *tally_counters_open(const char *events, tally_error *error);

/* Accepts NULL. Any thread may close. */
TALLY_API void tally_counters_close(tally_counters *counters);

TALLY_API size_t tally_counters_size(const tally_counters *counters);

/* Returns 0 or a negative errno: -EPERM in any thread but the one that opened the counters, a forked child included.
 * Allocates nothing and takes no lock. */
TALLY_API int tally_counters_read(tally_counters *counters, tally_reading *reading);

/* What the event at `index` of the list counted between two readings. */
TALLY_API tally_count tally_counters_subtract(const tally_counters *counters, size_t index, const tally_reading *before,
                                              const tally_reading *after);

/* Whether the hardware's counters can be read at this moment without a system call. */
TALLY_API int tally_counters_in_user_space(const tally_counters *counters);

/* The known events, from index 0 until NULL. */
TALLY_API const char *tally_event_name(size_t index);

/* "exact", "hardware", "kernel" or "none". */
TALLY_API const char *tally_source_name(tally_source source);

#ifdef __cplusplus
}
#endif

#endif
