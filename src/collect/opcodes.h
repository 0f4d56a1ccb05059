/* The exact collector, with costs by opcode and by part of the runtime. */
#pragma once

#include "collect/exact.h"
#include "vm/runtime.h"

struct opcodes_options {
    struct exact_options exact;
    struct runtime runtime; /* the user's description, if any */
    const char **groups;    /* stb_ds array of "NAME=GLOB,...", which come before the runtime's own */
};

/* Fails if the command ran no interpreter that could be looked into. */
struct profile *opcodes_collect(char *const *command, const struct opcodes_options *options, struct error *error);
