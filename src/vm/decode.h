/* Machine instructions of any supported processor, reduced to what following control flow needs. */
#pragma once

#include "vm/binary.h"

enum flow { FLOW_NEXT, FLOW_JUMP, FLOW_CALL, FLOW_RETURN, FLOW_TRAP };

/* The general registers have their numbers in the processor's manual. */
enum { REGISTER_TARGET = 32, REGISTER_LINK, REGISTER_NONE, REGISTER_COUNT };

enum effect_kind {
    EFFECT_NONE,
    EFFECT_SUM,     /* destination = base + (index << shift) + offset */
    EFFECT_LOAD,    /* destination = the `width` bytes at that sum; the destination may be REGISTER_NONE */
    EFFECT_COMPARE, /* of `base`, which is REGISTER_NONE for memory, with `offset` */
    EFFECT_STORE,   /* the `width` bytes at that sum = the general register `source` */
};

/* As much arithmetic as compilers use to index a jump table. */
struct effect {
    enum effect_kind kind;
    uint8_t destination, base, index, shift, width;
    uint8_t source;
    bool is_signed; /* a load extends the sign of its result; a sum, that of an `index` of `width` bytes */
    bool compares;  /* a sum that subtracts a constant, and sets the flags as a comparison would */
    int64_t offset;
};

struct instruction {
    uint64_t address;
    unsigned size;
    enum flow flow;
    bool is_conditional, is_indirect;
    bool tests_range;        /* a branch on unsigned "above", or on its opposite */
    bool makes_page;         /* sets the upper half of an address, to which another instruction adds the rest */
    bool loads, stores;      /* as `tally count` defines them */
    uint8_t offset_register; /* that the last number in `text` is added to, where addresses come in halves */
    uint8_t target_register; /* of an indirect branch, after `effect` */
    uint64_t reference;      /* a direct branch's target, or else an address that `text` shows; 0 if none */
    uint64_t clobbered;      /* a set of registers */
    struct effect effect;
    char text[96]; /* empty unless asked for */
};

struct decoder {
    const char *architecture;
    struct binary *binary;
    bool (*decode)(struct decoder *decoder, const uint8_t *bytes, size_t size, bool wants_text,
                   struct instruction *instruction);
    void (*close)(struct decoder *decoder);
    size_t handle;
};

bool decoder_open(struct decoder *decoder, struct binary *binary, struct error *error);
/* For code that is in no binary, to be given to `decoder->decode`. Errors call it `path`. */
bool decoder_open_for(struct decoder *decoder, unsigned machine, const char *path, struct error *error);
void decoder_close(struct decoder *decoder);
/* False if there is no valid instruction at `address`. */
bool decode(struct decoder *decoder, uint64_t address, bool wants_text, struct instruction *instruction);

static inline bool instruction_falls_through(const struct instruction *instruction) {
    return instruction->flow == FLOW_NEXT || instruction->flow == FLOW_CALL || instruction->is_conditional;
}

/* ---- For the decoders ---- */

bool x86_64_open(struct decoder *decoder, struct error *error);
bool aarch64_open(struct decoder *decoder, struct error *error);
bool powerpc_open(struct decoder *decoder, struct error *error);

static inline struct effect effect_sum(uint8_t destination, uint8_t base, uint8_t index, uint8_t shift,
                                       int64_t offset) {
    return (struct effect){
        .kind = EFFECT_SUM, .destination = destination, .base = base, .index = index, .shift = shift, .offset = offset};
}

static inline struct effect effect_add(uint8_t destination, uint8_t base, int64_t offset) {
    return effect_sum(destination, base, REGISTER_NONE, 0, offset);
}

static inline struct effect effect_subtract(uint8_t destination, uint8_t base, int64_t amount, bool compares) {
    struct effect effect = effect_add(destination, base, -(uint64_t)amount);
    effect.compares = compares;
    return effect;
}

static inline struct effect effect_load(struct effect address, unsigned width, bool is_signed) {
    address.kind = EFFECT_LOAD;
    address.width = width;
    address.is_signed = is_signed;
    return address;
}

static inline struct effect effect_store(struct effect address, unsigned width, uint8_t source) {
    address.kind = EFFECT_STORE;
    address.width = width;
    address.source = source;
    return address;
}

static inline struct effect effect_compare(uint8_t base, int64_t limit) {
    return (struct effect){.kind = EFFECT_COMPARE, .base = base, .offset = limit};
}
