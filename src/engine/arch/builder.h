/* Writes one fragment of translated code, together with its exits and its marks. A fragment is code made in one go: a
 * block alone, a segment of a trace, a side exit or an entry. Callers hold the engine's lock. */
#pragma once

#include "engine/arch/instruction.h"
#include "engine/runtime/array.h"

/* ---- Exits ---- */

enum { PATH_BITS = 27 };

enum exit_kind {
    EXIT_LINK,     /* to a block; the path has been counted */
    EXIT_CALL,     /* the same by a paired call, which goes to an entry of its own */
    EXIT_STEP,     /* as EXIT_LINK, but from a step, so it is never linked; see core/fuel.h */
    EXIT_SIDE,     /* out of a trace, for the first time: its counting code is yet to be made */
    EXIT_MISS,     /* the same for an indirect branch that did not go where the trace goes */
    EXIT_HOT,      /* a block has run often enough for a trace */
    EXIT_HOT_SIDE, /* the same for an EXIT_SIDE, which is its `next` */
    EXIT_TICK,     /* the low 16 bits of a counter in a trace have overflowed */
    EXIT_STALE,    /* a block's bytes have changed */
    EXIT_WATCH,    /* see emit_watch */
    EXIT_FUEL,     /* see emit_fuel_test */
};

/* A jump that leads, until it is linked, to a stub of its own that enters the engine. */
struct exit {
    uint32_t site; /* the offset just past the jump */
    uint32_t next; /* linked to the same block */
    uint32_t path : PATH_BITS;
    uint32_t kind : 4;
    uint32_t taken : 1; /* it leads to the target of the path's last instruction, not to what follows it */
};

/* ---- Marks: the way back from translated code to the program ---- */

/* Where the program's next instruction is. */
enum place {
    AT_INSTRUCTION, /* the mark's `instruction`, which may be one past the block's last */
    IN_COPY,        /* the same, in a run of instructions that kept their lengths */
    AT_TARGET,      /* of the block's last instruction */
    AT_REGISTER,    /* in the register that indirect branches borrow */
    AT_SCRATCH,     /* in the scratch's `target` */
    ENTERING_ENGINE,
};

enum mark_flag {
    MARK_COUNTED = 1 << 0,       /* the fragment's whole path has been counted, ahead of time */
    MARK_UNSETTLED = 1 << 1,     /* the program's state is whole again a few instructions on; only a fault stops here */
    MARK_IN_ITERATIONS = 1 << 2, /* all of the instruction's iterations have been counted ahead of time */
    MARK_PAST_ITERATIONS = 1 << 3, /* the same for the instruction before, which may have left some undone */
    MARK_IN_CHECK = 1 << 4,        /* of emit_byte_check or emit_watch; the program's flags are set aside */
    MARK_BASE_SWAPPED = 1 << 5,    /* the base register holds the program's value */
    MARK_LOGGED = 1 << 6,          /* the fragment's whole path is in the log, ahead of time */
    MARK_CALLING = 1 << 7,         /* a paired call has yet to give the program its own return address */
    MARK_OWN_STORE = 1 << 8,       /* a fault here comes from a store that the program would not have made */
    MARK_OWES_FUEL = 1 << 9,       /* with MARK_COUNTED: the path's fuel has yet to be added */
};

/* How to recover the program's state anywhere from `offset` in a fragment up to the next mark. */
struct mark {
    uint16_t offset;
    uint16_t spilled; /* a set of the scratch's `spills` */
    uint8_t depth;    /* how many blocks before the last of the fragment's path */
    uint8_t instruction;
    uint16_t place : 4;
    uint16_t flags : 12;
};

/* ---- The builder ---- */

/* The code cache, as those who write to it see it. */
struct code_space {
    uint8_t *base;
    struct array marks;
    struct array exits; /* row 0 is never used, so that 0 ends a list */
    uint8_t *stubs;     /* going up */
    uint64_t *literals; /* coming down */
    /* Code that all fragments share: */
    uint8_t *enter, *miss, *syscall; /* the gates, which alone know where the engine is */
    const uint8_t *stray_return;
};

/* How and where a fragment counts its path. But for the first two members, all of it is the processor's own. */
struct count_plan {
    uint32_t counter;
    uint32_t fuel; /* unless it is 0, this is added to the scratch's `fuel`, and MARK_COUNTED stands for both */
    uint8_t how, width, spare_register;
    const struct instruction *before, *comparison;
};

struct code {
    uint8_t *at;
};

/* `state` says how to recover the program at the point being written. Change it just after the host instruction that
 * makes the change true, and call mark(). */
struct builder {
    struct code code;
    struct mark state;
    struct code_space *space;
    uint8_t *start;
    uint8_t *copy_end; /* where the latest IN_COPY mark still holds, if that is the point being written */
    uint32_t whole_path;
    uint32_t path;                 /* up to the block being written */
    const struct instruction *end; /* of the fragment's instructions */
    struct count_plan count;
    bool pairs_calls;
    bool logs;
    bool is_alone;   /* for a side exit or trace: no other thread can be running any code */
    bool unwinds;    /* the block's indirect branch must go through the engine */
    uint16_t cursor; /* the spill whose register points at the log, as a set. Whoever spills that next takes it over */
};

void mark(struct builder *builder);
void mark_place(struct builder *builder, enum place place, unsigned instruction);
void mark_flags(struct builder *builder, unsigned set, unsigned clear);

/* For an instruction of the program that keeps its length, or for the jump that ends a run of those. */
static inline void mark_copy(struct builder *builder, unsigned instruction) {
    if (builder->copy_end != builder->code.at) {
        mark_place(builder, IN_COPY, instruction);
    }
}

/* A word that translated code can reach, holding `value`. */
const uint64_t *space_add_literal(struct code_space *space, uint64_t value);
