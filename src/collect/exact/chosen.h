/* The functions that --only-in chooses: where they start or were inlined, for the engine, and whether each pattern's
 * ever ran. */
#pragma once

#include "base/error.h"
#include "collect/code_images.h"
#include "contract/protocol.h"

struct chosen_functions {
    const char **patterns;      /* stb_ds array, the caller's; NULL if there is no choice */
    struct choice *choices;     /* for each pattern */
    struct chosen_hooks *hooks; /* by image, since each new process asks again */
    struct chosen_row *rows;    /* by name, in the order of their numbers */
};

void chosen_open(struct chosen_functions *chosen, const char **patterns);
/* An stb_ds array for the image, which must be readable, with the image's own addresses. It lives until chosen_close.
 */
const struct counts_hook *chosen_hooks(struct chosen_functions *chosen, struct code_image *image);
/* How many patterns are for marked regions. */
size_t chosen_region_patterns(const struct chosen_functions *chosen);
/* Whether one of those matches a region that is being entered. */
bool chosen_takes_region(struct chosen_functions *chosen, const char *name);
/* NULL if there is no such row. */
const char *chosen_row_name(struct chosen_functions *chosen, uint32_t row);
bool chosen_has_row(struct chosen_functions *chosen, const char *name);
/* Fails if one of the patterns matches no function of the profile, and is not in the set of those that a script's
 * function matched. */
bool chosen_all_ran(struct chosen_functions *chosen, struct profile *profile, uint32_t in_scripts, struct error *error);
void chosen_close(struct chosen_functions *chosen);
