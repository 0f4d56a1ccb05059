/* The functions that --only-in chooses: where they start, for the engine, and whether each pattern's ever ran. */
#pragma once

#include "base/error.h"
#include "collect/code_images.h"

struct chosen_functions {
    const char **patterns;        /* stb_ds array, the caller's; NULL if there is no choice */
    struct choice *choices;       /* for each pattern */
    struct chosen_starts *starts; /* by image, since each new process asks again */
};

void chosen_open(struct chosen_functions *chosen, const char **patterns);
/* An stb_ds array of addresses in the image, which must be readable. It lives until chosen_close. */
const uint64_t *chosen_starts(struct chosen_functions *chosen, struct code_image *image);
/* Fails if one of the patterns matches no function of the profile. */
bool chosen_all_ran(struct chosen_functions *chosen, struct profile *profile, struct error *error);
void chosen_close(struct chosen_functions *chosen);
