/* The collector's side of --calls: tells the engine where functions begin and end, and reads its calling contexts. */
#pragma once

#include "collect/exact/places.h"

struct fold;

/* Appends the image's HOOK_FUNCTION rows to the stb_ds array `hooks`. */
void calls_add_bounds(struct image *image, uint64_t bias, struct counts_hook **hooks);

/* Comes after the file's costs are in the profile's functions. */
void calls_fold(struct fold *fold, struct places *places);

/* Comes after the last file. Whatever a function cost beyond its contexts goes to a root of its own. */
void calls_close(struct fold *fold);
