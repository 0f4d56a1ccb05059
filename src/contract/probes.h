/* `--script`: where an interpreter shows what it is running. */
#pragma once

#include <stdint.h>

/* Each has its own layout of compiled functions. */
enum counts_runtime {
    RUNTIME_PYTHON_3_11,
    RUNTIME_PYTHON_3_12,
    RUNTIME_PYTHON_3_13,
    RUNTIME_PYTHON_3_14,
    RUNTIME_LUA_5_4,
    RUNTIME_RUBY_3_1,
    RUNTIME_RUBY_3_2, /* and later */
    RUNTIME_BEAM_23,
    RUNTIME_COUNT
};

/* A probe is an instruction of the interpreter that has something worth knowing in its registers. The "counter" is the
 * address of the virtual instruction that is about to run, and a "frame" is any address that tells one activation of a
 * function from the others. */
enum counts_probe_role {
    /* Their registers are logged. */
    PROBE_PLACE,  /* has the counter in `first`, and the frame in `second` */
    PROBE_FETCH,  /* may read at the counter: `first + (second << shift) + offset` */
    PROBE_SWITCH, /* after a call or a return, loads the counter into `first` from the frame at `second` */
    PROBE_ENTER,  /* starts the interpreter's loop */
    PROBE_LEAVE,  /* returns from it */
    /* The same, in a runtime with tasks. The first four start a handler, with the counter in `first`. */
    PROBE_STEP,      /* that stays in its function, but for exceptions */
    PROBE_CALL,      /* that may call */
    PROBE_TAIL_CALL, /* that calls in its function's place, or else returns */
    PROBE_RETURN,
    PROBE_RESUME, /* the task at `first` is about to run */
    PROBE_END,    /* it is ending */
    /* The engine stops at these. */
    PROBE_SUSPEND, /* the thread has done with its task for now */
    PROBE_FREE,    /* starts a function that frees the compiled function at `first` */
    PROBE_LOAD,    /* starts a function that compiles source for the interpreter at `first` */
    PROBE_LOADED,  /* returns from that; the engine stops at the start of its block */
    PROBE_ADD,     /* starts a function that gets new code at `first` */
    /* These are no instructions. */
    PROBE_SYMBOL, /* the one object of the runtime's that the engine needs to read its functions */
    PROBE_ROLE_COUNT,
    FIRST_VISITED_PROBE = PROBE_SUSPEND,
};

enum { PROBE_NO_REGISTER = 63 };

/* The value of a HOOK_PROBE. */
union counts_probe {
    uint32_t value;
    struct {
        uint32_t role : 5, runtime : 5;
        uint32_t first : 6, second : 6, shift : 2; /* registers are numbered as in machine code */
        int32_t offset : 8;
    };
};
