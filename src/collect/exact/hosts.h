/* Hooks for the functions that chosen ones were inlined into. */
#pragma once

#include "contract/protocol.h"
#include "symbols/image.h"

/* A row of an stb_ds map. */
struct chosen_copy {
    const char *key; /* the address of an inlined call's symbol */
    uint32_t value;  /* the number of the name that it is reported by */
};

/* `hosts` is an stb_ds array, which may name a piece twice, and gets sorted. `starts` has the hooks of the chosen
 * functions, in rising order. The caller frees the stb_ds array. */
struct counts_hook *hosts_hooks(struct image *image, struct host_piece *hosts, struct chosen_copy *copies,
                                const struct counts_hook *starts);
