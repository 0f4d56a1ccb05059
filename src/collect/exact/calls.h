/* The collector's side of --calls: from the engine's calling contexts to the profile's. */
#pragma once

#include "collect/exact/places.h"

struct fold;

/* What the fold keeps from one table of contexts to the next. */
struct call_fold {
    uint32_t limit; /* of the profile's contexts; 0 if there are none */
    bool is_tight;  /* they may not all fit, so the profile's corrections hold whole inclusive costs until the end */
    bool is_cut;    /* some did not */
    struct by_pair *arcs_by_ends;
    struct arc *arcs; /* stb_ds array */
};

/* Unless `is_last`, the process will have more contexts. */
void calls_fold(struct fold *fold, struct places *places, bool is_last);

/* Comes after the last file. Whatever a function cost beyond its contexts goes to a root of its own. */
void calls_close(struct fold *fold);
