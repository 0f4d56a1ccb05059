/* The names that Valgrind gives to files and to functions. */
#pragma once

#include "symbols/image.h"
#include "valgrind/valgrind.h"

/* What the name of a process's file can depend on. */
struct name_context {
    uint32_t pid, sequence;
    const char *folder;
    char *const *environment; /* ends in NULL */
};

/* Expands %p, %n, %q{VARIABLE} and %%, and makes the path absolute. The caller frees it. */
char *name_of_file(const char *pattern, const struct name_context *context, struct error *error);

/* The caller frees it. */
char *name_of_function(const struct valgrind_options *options, const struct image *image,
                       const struct function *function);

/* Adds the flags that the options ask for to the image's HOOK_FUNCTION rows, in the stb_ds array `hooks`. */
void names_flag_bounds(const struct valgrind_options *options, struct image *image, uint64_t bias,
                       struct counts_hook *hooks);
