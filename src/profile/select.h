/* Narrowing a profile to some images and functions, and summing functions into named groups.
 *
 * Patterns are shell globs. An image matches by name or by path. */
#pragma once

#include "base/error.h"
#include "profile/own_source.h"

#define CHOSEN_REGION "(the selected functions and all that they call)"

/* stb_ds arrays of patterns. */
struct selection {
    const char **only_images, **exclude_images;
    const char **only_functions, **exclude_functions;
    const char **groups; /* each "NAME=PATTERN,PATTERN...", of functions or images */
    struct own_source_rules own_source;
    bool inlined; /* inlined functions are functions, for the patterns and in the profile that results */
};

/* Whether it leaves anything out. */
bool selection_filters(const struct selection *selection);
void selection_free(struct selection *selection);
/* Fails unless `group` has the form of an item of `groups`. */
bool selection_check_group(const char *group, struct error *error);

/* Adds the cost of the functions that the filters keep. */
void selection_sum(const struct selection *selection, const struct profile *profile, uint64_t *sum);

/* Whether profile_select will add CHOSEN_REGION. */
bool selection_adds_region(const struct selection *selection, const struct profile *profile);
/* Adds the cost of that region, if so. */
void selection_sum_within(const struct selection *selection, const struct profile *profile, uint64_t *sum);

/* Gives what is left out a cost of zero, drops the lists that cannot be split by function, and sums the groups. Fails,
 * and changes nothing, if nothing would be left.
 *
 * The call graph keeps its inclusive costs. If the selection chooses functions, rather than only excluding some, the
 * region CHOSEN_REGION gets all that ran within them, so that a gate sees it; the contexts sum to that. */
bool profile_select(struct profile *profile, const struct selection *selection, struct error *error);

/* Replaces the profile's groups. A function goes to the first that matches it, or else to "other". */
void profile_sum_groups(struct profile *profile, const char *const *groups, size_t count);

/* A pattern also matches the text that it spells, since C++ names and "[jit]" look like globs. */
bool pattern_matches(const char *pattern, const char *text);
/* A name also matches without its parameters, return type, template arguments or ABI tag, and without what a compiler
 * added to it, as in "parse.isra.0". */
bool function_name_matches(const char *pattern, const char *name);
/* By its name or one of its aliases. */
bool function_matches(const char *pattern, const struct profile_function *function);
