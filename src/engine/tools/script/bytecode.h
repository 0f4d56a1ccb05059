/* The script's compiled functions: where their virtual instructions lie, and which line each is on.
 *
 * A runtime's file describes each function once, in a draft. Nothing refers to the program's memory after that. Callers
 * hold the engine's lock. */
#pragma once

#include "contract/probes.h"
#include "engine/runtime/text.h"

/* The same source, compiled again, gives the same function. */
struct script_function {
    uint32_t row; /* of SCRIPT_FUNCTIONS */
    uint32_t lines;
    uint32_t size;            /* of its code */
    uint32_t last_entry;      /* the offset of the last instruction that a call can start at */
    uint8_t shift;            /* from an offset in its code to a place */
    bool is_called_to_resume; /* the runtime's own tracing counts each resumption as a call, and not the start */
    bool is_handler;          /* of an exception; its frame lies just before that of the function that has it */
    bool is_chosen;           /* by --only-in */
    uint32_t places[];        /* for each: which of the `lines` it is on */
};

/* A function at an address. Its row serves whatever comes to start there next. */
struct bytecode {
    uint64_t start, size; /* the size is 0 once it has been freed */
    const struct script_function *function;
};

static inline bool bytecode_holds(const struct bytecode *code, uint64_t counter) {
    return counter - code->start < code->size;
}

struct draft {
    struct text name, file; /* the file may be relative */
    uint32_t first_line, last_entry;
    bool is_called_to_resume, is_handler;
    uint8_t shift;
    uint32_t count;
    uint32_t *lines; /* for each place; one with 0 is on the line of the one before */
};

/* An empty one, for `count` places of `1 << shift` bytes. There is one draft at a time. */
struct draft *draft_begin(uint32_t count, unsigned shift);

/* Room for `size` bytes, and one more, until the next call with the same slot. */
enum { DRAFT_SLOTS = 2 };
void *draft_room(unsigned slot, size_t size);
/* The same, filled from the program's memory. NULL if that cannot be read. */
void *draft_read(unsigned slot, uint64_t address, uint64_t size);

struct bytecode *bytecode_add(uint64_t start, struct draft *draft);

/* These return NULL if there is none. */
struct bytecode *bytecode_starting_at(uint64_t start);
const struct bytecode *bytecode_find(uint64_t counter);

/* All that overlaps the range. Not every runtime says when it frees code, so adding some does this too. */
void bytecode_remove(uint64_t start, uint64_t size);

extern uint32_t bytecode_changes;

/* Changes whenever code comes or goes. May be read without the lock. */
static inline uint32_t bytecode_epoch(void) {
    return __atomic_load_n(&bytecode_changes, __ATOMIC_RELAXED);
}
