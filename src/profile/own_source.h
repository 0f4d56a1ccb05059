/* Tells the user's own source from that of the system, toolchains and packages. */
#pragma once

#include "profile/profile.h"

/* stb_ds arrays of folders, files or globs, which overrule the usual folders. `not_own` overrules `own`. */
struct own_source_rules {
    const char **own, **not_own;
};

/* Optional; call it once the profile has all its files. */
void profile_set_own_source(struct profile *profile, const struct own_source_rules *rules);
/* For a source file of code in that image. It takes constant time after the first call. */
bool profile_is_own_source(const struct profile *profile, uint32_t image, uint32_t file);
/* Such as /usr/lib. */
bool path_is_in_system_folder(const char *path);
