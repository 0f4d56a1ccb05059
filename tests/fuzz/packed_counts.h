/* A counts file is terabytes of holes, so the fuzzer's input packs it: a byte of flags, a byte of bank capacity, then
 * for each table a 16-bit length and that many bytes, then the banks. With FLAG_BASE, the input also serves as
 * its saved translations. */
#pragma once

#include "../unit/synthetic_counts.h"

enum { FLAG_INSTRUCTIONS = 1, FLAG_SEALED = 2, FLAG_ONLY_IN = 4, FLAG_CALLS = 8, FLAG_BASE = 16, FLAG_SCRIPT = 32 };

static const size_t row_sizes[TABLE_COUNT] = {
#define X(NAME, type) sizeof(type),
    COUNTS_TABLES(X)
#undef X
};
