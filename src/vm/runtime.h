/* How to find an interpreter in a binary. Known runtimes are the rows of runtimes.c; flags describe any other.
 *
 * Symbols are given as comma-separated globs (see symbol_matches). Any field may be NULL. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Code outside the interpreter loop, by the name of the function that it is in. The first group to match wins. */
struct runtime_group {
    const char *name;
    const char *functions;
    const char *table; /* an array in the binary that points to more of them */
};

/* Opcode names for a runtime that keeps none in its binary, for a dispatch table with as many rows. */
struct runtime_names {
    unsigned count;
    const char *names; /* separated by spaces */
};

struct runtime {
    const char *name;
    const char *marker; /* an exported function, by which even a stripped build is known */
    const char *table;  /* the array of handlers' addresses; without one, the largest jump table of `loop` */
    const char *loop;   /* the interpreter's functions, besides those that handlers are in */
    const char *prefix; /* of the handlers' labels or functions, or the opcodes' enumerators; also comma-separated */

    const char *names;        /* an array by opcode, of pointers to names or of structures that begin with one */
    const char *name_offsets; /* makes `names` a block of strings, with this array of offsets into it */
    const struct runtime_names *name_lists; /* ends in {0} */

    /* An opcode is executed when it is dispatched to. Compilers and authors also end one handler by jumping or falling
     * into another, to share code; only for these opcodes is that an execution too. */
    const char *fused;

    const struct runtime_group *groups; /* ends in {0} */
    const char *jit_marker;             /* a function of builds that compile everything and interpret nothing */
    const char *jit_advice;
    const char *stripped_advice; /* where to get a build with symbols */
    bool has_reductions;
};

/* Ends in {0}. */
extern const struct runtime runtimes[];
