/* How to get names for code that has none. */
#pragma once

#include "profile/profile.h"

/* Adds a note for each image whose nameless code is costly. `lacks_names` says which of the images could have more. */
void name_hints_add(struct profile *profile, const bool *lacks_names);
