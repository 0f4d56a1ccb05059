/* Rows among a profile's regions that have a meaning by their name. */
#pragma once

#include "profile/profile.h"

/* Follows a region's name, in the row of what other threads did while it was open. Saved profiles hold this text. */
#define OTHER_THREADS " (other threads)"

bool region_is_of_other_threads(const char *row);

/* Whether the totals and functions leave out what those threads did, as they do with --only-in. */
bool profile_omits_other_threads(const struct profile *profile);

/* For such a row, the name of its region, which lives in the arena; or else NULL. */
const char *region_served_by(const char *row, struct arena *arena);
