#pragma once

#include "lib/system.h"

/* The first line of a small file, such as those of /proc and /sys, without its newline. */
bool tally_read_line(const char *path, char *text, size_t size);
