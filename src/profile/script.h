/* The costs of scripts are a profile of their own, within that of the run, with the same events and totals.
 *
 * Its images are source files, and its functions are the script's. A function's address is its first line, and each of
 * its lines is one instruction with no code. What native code does counts as the line's own cost.
 *
 * With a call graph there is a third profile, of mixed stacks. It has the functions of both, and their contexts. */
#pragma once

#include "profile/profile.h"

/* The one function, and its image, for what ran outside any script. */
#define OUTSIDE_SCRIPTS "(outside any script)"
#define NO_SCRIPT "(no script)"

/* An empty one, with the command and the row events of `whole`. */
struct profile *profile_new_script(const struct profile *whole);
struct profile *profile_new_mixed(const struct profile *whole);
bool profile_is_of_scripts(const struct profile *profile);

/* The profile whose contexts make the best stacks. */
static inline const struct profile *profile_with_stacks(const struct profile *profile) {
    return profile->mixed != NULL                                 ? profile->mixed
           : profile->script != NULL && profile->contexts == NULL ? profile->script
                                                                  : profile;
}

/* Whether the user's own lines are in its scripts, rather than in machine code. */
bool profile_has_own_scripts(const struct profile *profile);

/* A script's function also matches by the last parts of its name, as `save` matches `Store.save`. */
bool script_function_matches(const char *pattern, const char *name);
