/* Whether a profile's counts would come out the same again, and whether they measure a fixed amount of work. */
#pragma once

#include "profile/profile.h"

/* Remarks of kind REMARK_VARIES that are told apart from the rest. Saved profiles hold these texts. */
#define VARIES_THREADS "the order in which threads run"
#define VARIES_TIMERS "when timers and timeouts go off, which is in real time"
#define VARIES_OUTSIDE "when a wait for the outside ends, such as a terminal, the network or another program"
#define VARIES_UNSCHEDULED "how fast an uncounted child runs, outside the schedule"
#define VARIES_FOLDER "the path of the working directory, which the program asked for"

/* What is known of how the amount of work depends on the clock. Without this fact, nothing is. */
#define FACT_CLOCK "clock"
#define CLOCK_WATCHED "watched" /* the program saw its work take time, and was not tested further */
#define CLOCK_HARMLESS "harmless"
#define CLOCK_SETS_WORK "sets the work" /* with a faster clock, it did less */

enum { MANY_CLOCK_READINGS = 100 };

/* Threads that spin or steal work can move a total by a fifth. The other sources change a few system calls. */
enum { NOISE_OF_RACES = 50, NOISE_OF_OTHERS = 5 };

enum { NOISE_RUNS = 5 }; /* that it takes to measure it */

/* Whether some process had more than one, that took part in what was counted or ran beside it. */
bool profile_had_threads(const struct profile *profile);

/* The largest change, in percent, that the noise in one such run is likely to explain. 0 if its counts repeat. */
unsigned profile_likely_noise(const struct profile *profile);

/* The same with the luck of its schedule, which any edit to a program with threads draws anew. */
unsigned profile_likely_luck(const struct profile *profile);

bool profile_clock_is(const struct profile *profile, const char *value);

/* The name of a benchmark harness whose loop ran, and which asks the clock unless told not to; or NULL. */
const char *profile_known_harness(const struct profile *profile);

/* Who chose the amount of work by the clock: "the program", if a test showed it; or else a known harness whose loop
 * ran. NULL if there is no sign of either. */
const char *profile_timed_harness(const struct profile *profile);

/* Whether the new run read the clock less often, as a timed loop does around slower code, and no test has cleared it.
 */
bool profiles_suggest_timed_loop(const struct profile *old, const struct profile *new);
