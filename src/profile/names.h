/* Names that stay the same from one build of a program to the next. */
#pragma once

#include "profile/profile.h"

/* Cuts off, in place, what compilers add to a function's name: Rust's hashes, suffixes such as ".isra.0" or ".3", and
 * the tier, line and column of JavaScript. */
void name_make_stable(char *name);
/* The path at the end of a stable name from Node.js or Python, as in "py::work:/src/app.py"; or NULL. */
const char *name_script(const char *name);
/* For a function that the profile knows only by address, such as "libgc.so.1+0xf020", returns the "+0x" part; else
 * NULL. */
const char *name_offset(const char *name, const char *image);

/* How the images of two profiles correspond. Images with the same key are versions of each other. */
struct image_pairing {
    const char **keys[2]; /* for each image of each profile */
    bool *same_build[2];  /* whether its counterpart has the same code at the same addresses */
};

/* Pairs by name; then by name without versions and hashes; then main programs, dearest first. */
struct image_pairing images_pair(const struct profile *const profiles[2], struct arena *arena);

/* V8 writes "KIND:TIERname SCRIPT:LINE:COLUMN". Returns the size of "KIND:", or 0 for any other name. */
size_t name_javascript_kind(const char *name);
