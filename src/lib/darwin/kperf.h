#pragma once

#include "lib/source.h"

extern const struct tally_backend tally_kperf_backend;
