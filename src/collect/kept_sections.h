/* Keeps the system's debug information, decompressed, in the store. glibc's alone would take a third of a short run. */
#pragma once

#include "symbols/image.h"

extern const struct section_keeper kept_sections;
