/* What the engine says on the collector's socket. It hands over new counts files; and as it reads no symbols, it asks
 * for hooks: the addresses in an image where a tool must act. */
#pragma once

#include "contract/code.h"

#include <limits.h>

enum counts_hook_kind {
    HOOK_JIT_REGISTER,    /* __jit_debug_register_code */
    HOOK_JIT_DESCRIPTOR,  /* __jit_debug_descriptor */
    HOOK_CHOSEN_FUNCTION, /* the start of a function that `only_in_functions` is about; `value` numbers its name */
    HOOK_HANDLER,         /* where an interpreter's code for an opcode starts */
    HOOK_SUM_ROWS,        /* a pointer to rows of `value >> 16` bytes, with a 64-bit word at offset `value & 0xffff` */
    HOOK_SUM_COUNT,       /* a 32-bit number; there are `value` more rows than that */
    HOOK_FUNCTION,        /* from here to the next of these, in rising order, code is in one function */
    HOOK_STACK,           /* the start of a function that deals with stacks; `value` says which */
    HOOK_HOST,            /* the start of a function that a chosen one was inlined into */
    HOOK_STRETCH,         /* of the code of those, in rising order; `value` is a counts_stretch */
    HOOK_EDGE,            /* see stopwatch.h */
    HOOK_ALLOCATOR,       /* the start of a function that allocates or frees; see allocations.h */
    HOOK_PROBE,           /* `value` is a counts_probe */
    HOOK_KIND_COUNT
};

/* Where chosen functions were inlined into each other, an address has a hook for each, the outermost first. */
enum counts_stretch {
    STRETCH_END,  /* what follows is no host's */
    STRETCH_HOST, /* the host's own code */
    STRETCH_COPY, /* plus the number of the name of the function that was inlined here */
};

enum counts_stack_hook {
    STACK_MAKE_CONTEXT,
    STACK_MAKE_THREAD,
    STACK_GO_RESUME,   /* goes on with a goroutine */
    STACK_GO_SCHEDULE, /* looks for the next */
    STACK_GO_QUEUE,    /* its second argument is a goroutine that is ready to run */
    STACK_GO_FREE,     /* its second argument is the top of a stack that is no longer used */
    STACK_GO_THREAD,   /* starts a thread of the runtime's */
    STACK_GO_DETACH,   /* ends a goroutine, or is the body of one that serves the whole program */
};

/* The value of a HOOK_FUNCTION is flags plus BOUND_NUMBER times a number for the function, less than that of the rows.
 */
enum {
    BOUND_ENTRY = 1 << 0,
    BOUND_STUB = 1 << 1,
    /* What Callgrind's options of these names ask for. */
    BOUND_TOGGLE = 1 << 2,
    BOUND_DUMP_BEFORE = 1 << 3,
    BOUND_DUMP_AFTER = 1 << 4,
    BOUND_ZERO_BEFORE = 1 << 5,
    BOUND_SKIP = 1 << 6,
    BOUND_NUMBER = 1 << 7,
};

struct counts_hook {
    uint64_t address; /* in the process */
    uint32_t kind;
    uint32_t value;
};

/* One message on a new connection to one of the collector's SOCK_SEQPACKET sockets. */
enum counts_request_kind {
    REQUEST_ADOPT,  /* carries a new counts file by SCM_RIGHTS; no reply */
    REQUEST_HOOKS,  /* carries `mapping`'s file name in `path`; the reply is messages of counts_hook rows, then EOF */
    REQUEST_DUMP,   /* see callgrind.h; the reply is one byte, which is 0 unless the process must end */
    REQUEST_FOLD,   /* of the file whose `renewal` is `key`: its contexts if any, else its counters. A reply says yes */
    REQUEST_REGION, /* carries the name of a marked region in `path`; there is a reply if it is chosen */
    REQUEST_ENGINE, /* the reply carries a copy of the engine, for a process that cannot reach its file */
    REQUEST_PROGRAM, /* the reply, if any, carries the executable that has `mapping`'s device and inode */
    /* These go to the second socket, which never waits for a fold. Its name is the first one's and COUNTS_SECOND. */
    REQUEST_SAVED, /* the reply, if any, carries the saved translations for `key` */
    REQUEST_DRAFT, /* the reply, if any, carries an empty file of the store to write new ones in */
    REQUEST_KEEP,  /* carries new ones, or none to have the old ones forgotten; there is a reply if they are kept */
    /* On either socket. The connection stays open for more of these, each of which carries one more connection. */
    REQUEST_LIFELINE,
};

#define COUNTS_SECOND "+"

/* For a base that only the sender and its children will use. */
enum { COUNTS_NO_KEY = 0 };

enum { COUNTS_HOOKS_PER_MESSAGE = 1024 };

struct counts_request {
    uint8_t token[16];
    uint32_t kind;
    uint32_t wanted; /* a set of 1 << HOOK_* */
    uint64_t key;
    struct counts_mapping mapping;
    char path[PATH_MAX];
};
