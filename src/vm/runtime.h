/* How to find an interpreter in a binary. Known runtimes are the rows of runtimes.c; flags describe any other.
 *
 * Symbols are given as comma-separated globs (see symbol_matches). Any field may be NULL. */
#pragma once

#include "contract/probes.h"
#include "vm/binary.h"

#include <stdbool.h>
#include <stdint.h>

/* Code outside the interpreter loop, by the name of the function that it is in. The first group to match wins. */
struct runtime_group {
    const char *name;
    const char *functions;
    const char *table; /* an array in the binary that points to more of them */
};

/* Opcode names for a runtime that keeps none in its binary: for one version, or else for a dispatch table with as many
 * rows. */
struct runtime_names {
    unsigned count;
    const char *names; /* separated by spaces; "N:NAME" is that of opcode N, and those after it follow on */
    const char *version;
};

struct runtime_version {
    const char *version; /* as `read_version` gives it */
    enum counts_runtime runtime;
};

/* Registers that a runtime's source reserves on one processor. */
struct runtime_registers {
    unsigned machine; /* EM_* */
    uint8_t counter, frame;
};

/* What `--script` needs to find its probes. The engine's tools/script/ has the layout of compiled functions. */
struct runtime_script {
    const struct runtime_version *versions; /* ends in {0} */
    const char *known;                      /* the same, for people */

    /* Handlers have the address of their instruction in a fixed register; or they fetch `fetch_width` bytes from it; or
     * else they all store it in their frame. */
    const struct runtime_registers *registers; /* ends in {0} */
    unsigned fetch_width;
    unsigned counter_in_frame; /* the offset at which a frame keeps it */

    /* For a runtime with tasks: opcodes by what they may do, and the functions that pick a task and end one. */
    const char *tail_calls, *calls, *returns;
    const char *schedule, *end_task;

    /* How code comes and goes. */
    const char *symbol;          /* for PROBE_SYMBOL */
    unsigned destructor_in_type; /* if that is the type of compiled functions: where it points to their destructor */
    const char *load;            /* compiles, and leaves the result on a stack */
    const char *loaded;          /* is given new code */
};

enum { VERSION_SIZE = 40 };

/* As "3.11", with anything else that changes the runtime's layouts. These leave an unknown version as it is. */
void read_python_version(struct binary *binary, char version[VERSION_SIZE]);
void read_ruby_version(struct binary *binary, char version[VERSION_SIZE]);
void read_beam_version(struct binary *binary, char version[VERSION_SIZE]);
void read_lua_version(struct binary *binary, char version[VERSION_SIZE]);

extern const struct runtime_names python_names[];

struct handler;
/* From the rows of the table to rows with their opcodes. Both are stb_ds arrays. */
struct handler *number_php_handlers(const struct binary *binary, const struct handler *handlers);

struct runtime {
    const char *name;
    const char *marker; /* an exported function, by which even a stripped build is known */
    const char *table;  /* the array of handlers' addresses; without one, the largest jump table of `loop` */
    const char *loop;   /* the interpreter's functions, besides those that handlers are in */
    const char *prefix; /* of the handlers' labels or functions, or the opcodes' enumerators; also comma-separated */
    bool has_reductions;
    bool calls_handlers;  /* the loop does, and they return to it */
    bool loop_is_largest; /* of the functions: that finds a loop with a `switch` in a stripped build */

    const char *names;         /* an array by opcode, of pointers to names or of structures that begin with one */
    const char *name_offsets;  /* makes `names` a block of strings, with this array of offsets into it */
    const char *name_function; /* exported, and refers to `names` in its first instructions */
    /* For a table that is not by opcode. */
    struct handler *(*number_handlers)(const struct binary *binary, const struct handler *handlers);
    const struct runtime_names *name_lists; /* ends in {0} */

    /* An opcode is executed when it is dispatched to. Compilers and authors also end one handler by jumping or falling
     * into another, to share code; only for these opcodes is that an execution too. */
    const char *fused;

    const struct runtime_group *groups; /* ends in {0} */
    const char *jit_marker;             /* a function of builds that compile everything and interpret nothing */
    const char *jit_advice;
    const char *stripped_advice;            /* where to get a build with symbols */
    const char *launcher, *behind_launcher; /* a script that starts it, and a glob for it from that script's folder */

    void (*read_version)(struct binary *binary, char version[VERSION_SIZE]);
    const struct runtime_script *script;
};

/* Ends in {0}. */
extern const struct runtime runtimes[];
