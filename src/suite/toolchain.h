/* What, besides the user's code, made a count what it is. */
#pragma once

#include "profile/profile.h"

/* Sets the facts of tally's version, the compilers and the system's files, from the images, which must still exist. */
void toolchain_describe(struct profile *profile);
