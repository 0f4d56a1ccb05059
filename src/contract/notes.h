/* Things that happened once, in their order. */
#pragma once

#include "contract/base.h"

enum counts_note_kind {
    NOTE_UNCOUNTED,   /* something ran uncounted, unless `value` is 0; `text` says what and why */
    NOTE_WARNING,     /* `text` is for the user */
    NOTE_JIT_OBJECT,  /* GDB JIT interface: `text` is the ELF object registered, `value` its entry's address */
    NOTE_JIT_REMOVED, /* the entry at `value` was unregistered */
    NOTE_PERF_MAP,    /* the perf map at path `text` has grown to `value` bytes */
    NOTE_JITDUMP,     /* the same for a jitdump */
    NOTE_SUM,         /* `value` is the sum that the HOOK_SUM_* describe, as the process exited */
};

/* The engine starts new blocks for every address that a JIT names anew, so `blocks` dates a name exactly, provided
 * that the JIT wrote it out before running the code. */
struct counts_note {
    uint32_t kind;
    uint32_t blocks; /* how many blocks there were at the time */
    uint64_t value;
    struct counts_text text;
};
