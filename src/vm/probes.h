/* Finds the instructions of an interpreter from which `--script` learns what it is running: see contract/probes.h. */
#pragma once

#include "contract/probes.h"
#include "vm/vm.h"

struct probe {
    uint64_t address;
    union counts_probe what;
};

/* The `status` of an error for an interpreter that `--script` knows no version of. */
enum { PROBES_OTHER_RUNTIME = VM_ABSENT - 1 };

/* An stb_ds array, or NULL after an error. One with a `status` of VM_ABSENT means that the image has no interpreter
 * that needs probes. */
struct probe *probes_find(struct image *image, struct error *error);
/* Only the first, quick part of that: whether it is a known version of a known runtime. */
bool probes_are_known(struct image *image, struct error *error);
