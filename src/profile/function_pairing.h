/* How the functions of two profiles correspond, where their stable names are not enough. */
#pragma once

#include "profile/names.h"

struct function_pairing {
    struct paired_name *names;
    bool has_joins; /* else every name is its own */
};

/* Functions that one build merged and the other did not get one name, as do those of a script that has moved. */
struct function_pairing functions_pair(const struct profile *const profiles[2], const struct image_pairing *images,
                                       struct arena *arena);
/* The name in both profiles for a stable name of the image with that key. */
const char *function_pairing_name(const struct function_pairing *pairing, const char *image, const char *name);
void function_pairing_free(struct function_pairing *pairing);
