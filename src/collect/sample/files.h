/* From a mapping that the kernel reports to the image that it is of. */
#pragma once

#include "collect/code_images.h"
#include "collect/procfs.h"

/* NULL if the code is in no file, as a JIT's. `time` is when it was mapped, by CLOCK_MONOTONIC. */
struct code_image *image_of_mapping(struct code_images *images, pid_t pid, const struct code_mapping *mapping,
                                    uint64_t time);
/* A JIT announces its jitdump by mapping it. */
bool is_jitdump(const struct code_mapping *mapping);
bool is_deleted(const struct code_mapping *mapping);
