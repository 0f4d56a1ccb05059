/* The functions that --only-in chooses: where they start, for the engine, and whether each pattern's ever ran. */
#pragma once

#include "base/error.h"
#include "collect/code_images.h"

struct chosen_start {
    uint64_t address; /* in the image */
    uint32_t row;     /* the number of the name that it is reported by */
};

struct chosen_functions {
    const char **patterns;        /* stb_ds array, the caller's; NULL if there is no choice */
    struct choice *choices;       /* for each pattern */
    struct chosen_starts *starts; /* by image, since each new process asks again */
    struct chosen_row *rows;      /* by name, in the order of their numbers */
};

void chosen_open(struct chosen_functions *chosen, const char **patterns);
/* An stb_ds array for the image, which must be readable. It lives until chosen_close. */
const struct chosen_start *chosen_starts(struct chosen_functions *chosen, struct code_image *image);
/* NULL if there is no such row. */
const char *chosen_row_name(struct chosen_functions *chosen, uint32_t row);
bool chosen_has_row(struct chosen_functions *chosen, const char *name);
/* Fails if one of the patterns matches no function of the profile. */
bool chosen_all_ran(struct chosen_functions *chosen, struct profile *profile, struct error *error);
void chosen_close(struct chosen_functions *chosen);
