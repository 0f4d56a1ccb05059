#include "profile/regions.h"

#include <string.h>

bool region_is_of_other_threads(const char *row) {
    size_t length = strlen(row);
    return length > strlen(OTHER_THREADS) && strcmp(row + length - strlen(OTHER_THREADS), OTHER_THREADS) == 0;
}

const char *region_served_by(const char *row, struct arena *arena) {
    int length = (int)(strlen(row) - strlen(OTHER_THREADS));
    return region_is_of_other_threads(row) ? arena_format(arena, "%.*s", length, row) : NULL;
}

bool profile_omits_other_threads(const struct profile *profile) {
    const char *scope = profile_fact(profile, FACT_SCOPE);
    return scope != NULL && strcmp(scope, SCOPE_EVERYTHING) != 0;
}
