/* Finds the instructions of an interpreter from which `--script` learns what it is running: see contract/script.h. */
#pragma once

#include "contract/script.h"
#include "vm/vm.h"

struct probe {
    uint64_t address;
    union counts_probe what;
};

/* An stb_ds array, or NULL after an error. One with a `status` of VM_ABSENT means that the image has no interpreter
 * that needs probes. */
struct probe *probes_find(struct image *image, struct error *error);
