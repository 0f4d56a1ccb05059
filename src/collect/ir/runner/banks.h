/* The counters of the running program. */
#pragma once

#include "base/error.h"
#include "collect/ir/runner/instrument.h"

/* Fills the file and maps it. Returns its header. */
struct ir_header *banks_create(int fd, const struct inventory *inventory, struct error *error);

/* The calling thread's. Keeps errno. */
uint64_t *banks_current(void);
