#pragma once

#include "cli/command.h"
#include "collect/stat.h"

/* For a struct stat_options. */
extern const struct option_row stat_options[];
