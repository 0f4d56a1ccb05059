/* `--script`: where an interpreter shows what it is running, and what each function and line of the script cost. */
#pragma once

#include "contract/base.h"
#include "contract/calls.h"

/* Each has its own layout of compiled functions. */
enum counts_runtime {
    RUNTIME_PYTHON_3_11,
    RUNTIME_PYTHON_3_12,
    RUNTIME_PYTHON_3_13,
    RUNTIME_PYTHON_3_14,
    RUNTIME_LUA_5_4,
    RUNTIME_COUNT
};

/* A probe is an instruction of the interpreter that has something worth knowing in its registers. The "counter" is the
 * address of the virtual instruction that is about to run, and a "frame" is any address that tells one activation of a
 * function from the others. */
enum counts_probe_role {
    PROBE_STORE,     /* stores the counter, from `first`, in the frame at `second` */
    PROBE_FETCH,     /* reads at the counter: `first + (second << shift) + offset` */
    PROBE_SWITCH,    /* after a call or a return, loads the counter into `first` from the frame at `second` */
    PROBE_ENTER,     /* starts the interpreter's loop */
    PROBE_LEAVE,     /* returns from it */
    PROBE_FREE,      /* starts a function that frees the compiled function at `first` */
    PROBE_LOAD,      /* starts a function that compiles source for the interpreter at `first` */
    PROBE_LOADED,    /* returns from that */
    PROBE_CODE_TYPE, /* no instruction, but the object that every compiled function has as its type */
};

enum { PROBE_NO_REGISTER = 63 };

/* The value of a HOOK_PROBE. */
union counts_probe {
    uint32_t value;
    struct {
        uint32_t role : 4, runtime : 5;
        uint32_t first : 6, second : 6, shift : 2; /* registers are numbered as in machine code */
        int32_t offset : 8;
    };
};

enum {
    SCRIPT_RESUMING_CALLS = 1, /* the runtime's own tracing counts each resumption as a call, and not the creation */
};

struct counts_script_function {
    struct counts_text name;  /* empty if the runtime keeps none */
    struct counts_text file;  /* absolute, or in angle brackets if it is no file */
    struct counts_text lines; /* 32-bit numbers, not aligned: those that have code, each once; 0 is unknown */
    uint32_t first_line;
    uint32_t flags;
};

/* What a line or a context cost in one thread: these `packed` events, and its row of SCRIPT_SUMS if it has one. */
struct counts_script_cell {
    uint64_t packed[2];
};

/* A function as reached from one line of another context. Recursion is folded as in the CONTEXTS table. */
struct counts_script_context {
    uint32_t parent;   /* an earlier row, or COUNTS_NONE for what a thread runs outside any script */
    uint32_t function; /* COUNTS_NONE likewise */
    uint32_t site;     /* the cell of the parent's line */
    uint32_t lines;    /* the first of the cells for the function's lines, which its contexts in a thread share */
    uint32_t cell;
    uint32_t anchor; /* the engine's own */
    uint64_t starts, resumptions;
};
