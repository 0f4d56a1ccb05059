/* The code cache: its memory, its exits, and the records that map its addresses back to the program.
 * Memory is reused only by a flush, so a thread may safely be in code that has been dropped.
 * Callers hold the engine's lock. */
#pragma once

#include "engine/path.h"
#include "engine/util/map.h"

#include <stdbool.h>

/* Traces lie apart from code that runs a few times, so that they pack densely. */
enum stream { STREAM_COLD, STREAM_HOT, STREAM_COUNT };

enum exit_kind {
    EXIT_LINK,  /* to a block; the path has been counted */
    EXIT_CALL,  /* the same by a host call, which goes to an entry of its own */
    EXIT_SIDE,  /* out of a trace, for the first time: its counting code is yet to be made */
    EXIT_MISS,  /* the same for an indirect branch that did not go where the trace goes */
    EXIT_HOT,   /* a block has run often enough for a trace */
    EXIT_CARRY, /* the same, and the low byte of its counter has overflowed */
    EXIT_TICK,  /* the low 16 bits of a counter in a trace have overflowed */
    EXIT_STALE, /* a block's bytes have changed */
    EXIT_WATCH, /* a region may begin or end */
};

/* A jump that leads, until it is linked, to a stub of its own that enters the engine. */
struct exit {
    uint32_t site; /* the offset just past the jump */
    uint32_t next; /* linked to the same block */
    uint32_t path : PATH_BITS;
    uint32_t kind : 4;
    uint32_t taken : 1; /* it leads to the target of the path's last instruction, not to what follows it */
};

/* Where the program's next instruction is, from some host instruction on. */
enum place {
    AT_INSTRUCTION, /* the mark's `instruction`, which may be one past the block's last */
    IN_COPY,        /* the same, in a run of instructions that kept their lengths */
    AT_TARGET,      /* of the block's last instruction */
    AT_RCX,
    AT_SLOT, /* in SLOT_TARGET */
    ENTERING_ENGINE,
};

enum mark_flag {
    MARK_COUNTED = 1 << 0,     /* the piece's whole path has been counted, ahead of time */
    MARK_UNSETTLED = 1 << 1,   /* the program's state is whole again a few instructions on; only a fault stops here */
    MARK_IN_REP = 1 << 2,      /* rcx iterations have been counted ahead of time */
    MARK_PAST_REP = 1 << 3,    /* the same for the instruction before, which left rcx of them undone */
    MARK_FLAGS_IN_AX = 1 << 4, /* by lahf and seto al */
    MARK_GS_SWAPPED = 1 << 5,
    MARK_LOGGED = 1 << 6,    /* the piece's whole path is in the log, ahead of time */
    MARK_CALLING = 1 << 7,   /* a call's return address is in rcx, and has yet to replace the host's on the stack */
    MARK_OWN_STORE = 1 << 8, /* a fault here comes from a store that the program would not have made */
};

/* How to recover the program's state anywhere from `offset` in a piece up to the next mark. */
struct mark {
    uint16_t offset;
    uint16_t spilled; /* a set of 1 << enum reg */
    uint8_t depth;    /* how many blocks before the last of the piece's path */
    uint8_t instruction;
    uint16_t place : 4;
    uint16_t flags : 12;
};

/* Code made in one go. */
struct piece {
    uint32_t start;
    uint32_t path;
    uint32_t first_mark;
    uint32_t previous; /* the piece that ends where this one starts, but for padding */
};

/* Room where pieces are written one after another. */
struct lane {
    uint32_t next, end;
    uint32_t last_piece;
    struct counter_pool counters;
};

struct cache_stream {
    uint32_t start, unused, end;
    struct map lane_by_area;
};

struct cache {
    uint8_t *base;
    size_t size;
    struct cache_stream streams[STREAM_COUNT];
    struct array pieces, marks;
};

extern struct cache cache;

/* Maps the cache, clear of the given range. */
void cache_init(uint64_t avoid_start, uint64_t avoid_end);

static inline uint32_t cache_offset(const uint8_t *code) {
    return code - cache.base;
}

/* A lane with `size` bytes of room for code from the program's `address`; or with ANY_SIZE, for whatever one block or
 * trace may come to. Code from one area of the program shares pages, because in a large program, and above all in a
 * virtual machine, translated code waits for the TLB more than for anything else. */
struct lane *cache_lane(enum stream stream, uint64_t address, size_t size);
#define ANY_SIZE SIZE_MAX

/* Records that the lane's newest piece ends at `end`. */
void cache_end_piece(struct lane *lane, const uint8_t *end);

/* Whether `address` lies in a piece, as opposed to a stub or the engine. Needs no lock. */
bool cache_holds_piece(uint64_t address);

/* The mark in force at `address`. */
const struct mark *cache_find_mark(uint64_t address, const struct piece **piece);

/* Makes an exit, and returns its stub. */
uint8_t *cache_add_exit(struct exit exit);
struct exit *cache_exit(uint32_t exit);
uint8_t *cache_stub(uint32_t exit);
uint32_t cache_exit_count(void);

/* A word that translated code can reach, holding `value`. */
const uint64_t *cache_literal(uint64_t value);

/* While this is true, nothing may be added or linked. */
bool cache_needs_flush(void);

/* Empties the cache once no thread is in it. The caller is not, and the lock is let go meanwhile. */
void cache_flush(void);
