/* The functions that a page names. Tables, frames and code refer to them by number, and the script makes links of
 * those. Functions with the same name and image name are one. */
#pragma once

#include "report/json.h"

#include <stdint.h>

struct page_function {
    const char *name, *image;
    char *shown;     /* printable and shortened */
    uint32_t next;   /* a namesake in another image, or PROFILE_NONE */
    uint32_t number; /* on the page, from 1; 0 while nothing there refers to it */
};

struct page_functions;

struct page_functions *page_functions_new(void) __attribute__((returns_nonnull));
/* Add them all before the first is sought. */
void page_functions_add(struct page_functions *functions, const char *name, const char *image);
/* The one in that image, or failing that a namesake if it has no other; or NULL. `functions` and `image` may be NULL.
 */
const struct page_function *page_functions_find(struct page_functions *functions, const char *name, const char *image);
/* Writes those that were found, for assets/functions.js, and frees all. */
void page_functions_finish(struct page_functions *functions, FILE *out);
