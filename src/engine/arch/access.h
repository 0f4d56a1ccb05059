/* The memory that instructions touch: first as a description, and then, given their registers, as addresses. */
#pragma once

#include "engine/arch/emit.h"

enum { MAX_ACCESSES = 2, NO_REGISTER = UINT8_MAX };

enum access_kind {
    ACCESS_PLAIN,      /* `size` bytes at base + index * scale + displacement */
    ACCESS_TABLE,      /* the same, with an index of one byte */
    ACCESS_BIT,        /* the same, and the register `bit` adds a signed number of bits */
    ACCESS_ITERATED,   /* elements from the base on, as far as a FORM_ITERATED moves it */
    ACCESS_MASKED,     /* those of `elements` in a row that the mask selects */
    ACCESS_COMPRESSED, /* as many in a row as the mask selects */
    ACCESS_GATHERED,   /* or scattered: each element has its own index */
    ACCESS_BLOCK,      /* the aligned `size` bytes around the base */
    ACCESS_FLUSH,      /* takes a line out of the caches */
    /* These touch nothing, but move later accesses. */
    ACCESS_SET_BASE, /* makes `base` one of the thread's bases */
    ACCESS_SYSCALL,  /* may do the same: `index` has its number, and `bit` and `base` its first arguments */
};

enum access_flag {
    ACCESS_READS = 1 << 0,
    ACCESS_WRITES = 1 << 1,
    ACCESS_SECOND_READ = 1 << 2, /* so not the one that counts as the instruction's load */
    ACCESS_ADDRESS_32 = 1 << 3,
    ACCESS_THREAD_BASE = 1 << 4, /* it adds that member of struct thread_bases */
    ACCESS_OTHER_BASE = 1 << 5,
    ACCESS_BIT_MASK = 1 << 6,   /* the mask has one bit for each element, and is not the sign bits of a vector */
    ACCESS_WIDE_INDEX = 1 << 7, /* a gather's indexes have 64 bits */
    ACCESS_INDEX_32 = 1 << 8,   /* only the low half of the index counts */
    ACCESS_SIGNED_INDEX_32 = 1 << 9,
};

static inline uint64_t access_extend(uint64_t index, unsigned flags) {
    return flags & ACCESS_INDEX_32          ? (uint32_t)index
           : flags & ACCESS_SIGNED_INDEX_32 ? (uint64_t)(int32_t)index
                                            : index;
}

struct access {
    uint64_t displacement; /* the whole address, if it is relative to the instruction's */
    uint16_t size;         /* of one element */
    uint16_t flags;
    uint8_t kind;
    uint8_t base, index, bit; /* general registers, or NO_REGISTER */
    uint8_t scale;
    uint8_t elements;      /* if it has a mask; else 0 */
    uint8_t mask, indexes; /* numbers of other registers */
};

/* Describes an instruction's accesses in the order that they happen, and returns how many there are.
 * The caller holds the engine's lock. */
unsigned access_describe(const struct instruction *instruction, struct access accesses[MAX_ACCESSES]);

/* The line that an instruction with SHAPE_PREFETCH asks for. False unless that is an ACCESS_PLAIN. */
bool access_describe_prefetch(const struct instruction *instruction, struct access *access);

/* For an instruction that only puts a constant in a register, or another register plus a constant, as one that takes
 * a variable's address does: sets `base` and `displacement` to those. */
bool access_describe_pointer(const struct instruction *instruction, struct access *access);

enum { VECTOR_MASK, VECTOR_INDEXES };

/* What must be logged of an access that has `elements`. */
void access_vectors(const struct access *access, struct logged_vector vectors[LOGGED_VECTORS]);

/* What the processor adds to some addresses, such as those of thread-local storage. */
struct thread_bases {
    uint64_t thread, other;
};

/* The program's, in the calling thread. */
struct thread_bases access_bases(const struct scratch *scratch);

/* The registers that an access names, as they were before its instruction; 0 for those that it does not. */
struct access_values {
    struct thread_bases *bases;
    uint64_t base, index, bit;
    const void *mask, *indexes;
};

uint64_t access_address(const struct access *access, const struct access_values *values, unsigned element);

/* For the kinds that touch nothing. */
void access_move_base(const struct access *access, const struct access_values *values);

/* The elements that an access with a mask touches, as a set. */
uint64_t access_selected(const struct access *access, const struct access_values *values);
