/* The decoder: for each group of the manual's top-level encoding, a table in which the first row that fits decides.
 *
 * An instruction is copied as it is, so the tables need only tell which general registers it uses, whether it touches
 * memory, and whether it depends on its address. A word that is no instruction may fit any row: the processor rejects
 * the copy just as it would the original. */
#include "engine/arch/aarch64/decode.h"

struct row {
    uint32_t mask, value;
    uint16_t roles;
    uint8_t shape, addressing, operation, kind;
};

enum {
    D_FROM_N = WRITES_D | READS_N,
    D_FROM_NM = D_FROM_N | READS_M,
    UPDATES_D = READS_D | WRITES_D,
    UPDATES_M = READS_M | WRITES_M,
    BASE = READS_N | N_IS_SP,
    MOVING_BASE = BASE | WRITES_N,
    LOADS_TWO = WRITES_D | WRITES_A,
    STORES_TWO = READS_D | READS_A,
    ANYTHING = UPDATES_D | MOVING_BASE | READS_A | WRITES_A | UPDATES_M | FIXED,
    LOAD = SHAPE_LOAD,
    STORE = SHAPE_STORE,
    ATOMIC = LOAD | STORE | SHAPE_ATOMIC,
    UNKNOWN = UINT8_MAX, /* a kind: it may branch, or depend on its address */
};

static const struct row with_constant[] = {
    {0x3f800000, 0x11000000, D_FROM_N | D_IS_SP | N_IS_SP, .operation = OP_ADD_CONSTANT},
    {0x3f800000, 0x31000000, D_FROM_N | N_IS_SP}, /* adds, subs */
    {0x7f800000, 0x72800000, UPDATES_D},          /* movk */
    {0x1f800000, 0x12800000, WRITES_D},           /* movz, movn */
    {0x1f000000, 0x10000000, WRITES_D, .operation = OP_ADDRESS},
    {0x7f800000, 0x72000000, D_FROM_N},                     /* ands */
    {0x1f800000, 0x12000000, D_FROM_N | D_IS_SP},           /* and, orr, eor */
    {0x7f800000, 0x33000000, D_FROM_N | READS_D},           /* bfm */
    {0x1f800000, 0x13000000, D_FROM_N},                     /* sbfm, ubfm */
    {0x7f800000, 0x13800000, D_FROM_NM},                    /* extr */
    {0x1fc00000, 0x11800000, D_FROM_N | D_IS_SP | N_IS_SP}, /* addg, subg */
    {0x1fc00000, 0x11c00000, D_FROM_N},                     /* smax and its kin */
    {.kind = UNKNOWN},
};

static const struct row with_registers[] = {
    {0xffffffff, 0xaa0a014a, D_FROM_NM, .operation = OP_REQUEST}, /* orr x10, x10, x10 */
    {0x1f000000, 0x0a000000, D_FROM_NM},                          /* logical */
    {0x1f200000, 0x0b000000, D_FROM_NM},                          /* add and sub, shifted */
    {0x3f200000, 0x0b200000, D_FROM_NM | D_IS_SP | N_IS_SP, .operation = OP_ADD_REGISTER},
    {0x3f200000, 0x2b200000, D_FROM_NM | N_IS_SP}, /* adds and subs, extended */
    {0x1fe00000, 0x1a800000, D_FROM_NM},           /* csel */
    {0x1f000000, 0x1b000000, D_FROM_NM | READS_A}, /* multiplications */
    {0x1fe00800, 0x1a400000, READS_N | READS_M},   /* ccmp */
    {0x1fe00800, 0x1a400800, READS_N},
    {0x7fe0f800, 0x1ac00800, D_FROM_NM, SHAPE_DIVISION},
    {0xffe0fc00, 0x9ac01000, D_FROM_NM | D_IS_SP | N_IS_SP}, /* irg */
    {0x5fe00000, 0x1ac00000, D_FROM_NM},                     /* shifts, crc32, pacga */
    {0x7fff0000, 0x5ac00000, D_FROM_N},                      /* rev, clz */
    {0xffff8000, 0xdac10000, UPDATES_D | BASE},              /* pacia, autia, xpaci */
    {0x1fe0fc00, 0x1a000000, D_FROM_NM},                     /* adc, sbc */
    {0xffe07c10, 0xba000400, READS_N},                       /* rmif */
    {0xffffbc1f, 0x3a00080d, READS_N},                       /* setf */
    {.kind = UNKNOWN},
};

static const struct row branches_and_system[] = {
    {0xff000000, 0x54000000, .operation = OP_CONDITION, .kind = FORM_CONDITIONAL},
    {0xfc000000, 0x94000000, .operation = OP_BRANCH, .kind = FORM_CALL},
    {0xfc000000, 0x14000000, .operation = OP_BRANCH, .kind = FORM_JUMP},
    {0x7e000000, 0x34000000, READS_D, .operation = OP_COMPARE, .kind = FORM_CONDITIONAL},
    {0x7e000000, 0x36000000, READS_D, .operation = OP_TEST, .kind = FORM_CONDITIONAL},
    {0xfffffc1f, 0xd65f0000, READS_N, .operation = OP_INDIRECT, .kind = FORM_RETURN},
    {0xfffffc1f, 0xd61f0000, READS_N, .operation = OP_INDIRECT, .kind = FORM_INDIRECT_JUMP},
    {0xfffffc1f, 0xd63f0000, READS_N, .operation = OP_INDIRECT, .kind = FORM_INDIRECT_CALL},
    {0xfffffbff, 0xd65f0bff, .operation = OP_AUTHENTICATED, .kind = FORM_RETURN},
    {0xfffff81f, 0xd61f081f, READS_N, .operation = OP_AUTHENTICATED, .kind = FORM_INDIRECT_JUMP},
    {0xfffff81f, 0xd63f081f, READS_N, .operation = OP_AUTHENTICATED, .kind = FORM_INDIRECT_CALL},
    {0xfffff800, 0xd71f0800, READS_N | READS_D | D_IS_SP, .operation = OP_AUTHENTICATED, .kind = FORM_INDIRECT_JUMP},
    {0xfffff800, 0xd73f0800, READS_N | READS_D | D_IS_SP, .operation = OP_AUTHENTICATED, .kind = FORM_INDIRECT_CALL},
    {0xffe0001f, 0xd4000001, .kind = FORM_SYSCALL},
    {0xff000000, 0xd4000000, .kind = FORM_TRAP},                     /* brk, hlt */
    {0xffffff3f, 0xd503211f, FIXED, .operation = OP_SIGNS_X17},      /* pacia1716 and its kin */
    {0xffffff1f, 0xd503231f, FIXED, .operation = OP_SIGNS_LR},       /* paciasp and its kin */
    {0xffffffff, 0xd50320ff, FIXED, .operation = OP_SIGNS_LR},       /* xpaclri */
    {0xffffffff, 0xd503251f, FIXED, .operation = OP_CHECKS_FEATURE}, /* chkfeat x16 */
    {0xfffff0df, 0xd503309f, .shape = SHAPE_ATOMIC},                 /* dsb, dmb */
    {0xfffff0ff, 0xd503305f, .operation = OP_CLEAR_EXCLUSIVE},
    {0xffffffff, 0xd503203f, .operation = OP_PAUSE}, /* yield */
    {0xffffffff, 0xd503205f, .operation = OP_PAUSE}, /* wfe */
    /* Spin loops use isb too. What follows it may have changed, so no trace goes on. */
    {0xfffff0ff, 0xd50330df, .operation = OP_PAUSE, .kind = FORM_TRAP},
    {0xffffffe0, 0xd50b7420, READS_D, STORE, MEMORY_ZEROED_BLOCK}, /* dc zva */
    {0xffffffe0, 0xd50b7480, READS_D, STORE, MEMORY_ZEROED_BLOCK}, /* dc gzva */
    {0xffffffe0, 0xd50b7e20, READS_D, 0, MEMORY_FLUSHED_LINE},     /* dc civac */
    {0xffe00000, 0xd5000000, READS_D},                             /* hints, msr, sys */
    {0xfff00000, 0xd5300000, WRITES_D, .operation = OP_READ_SYSTEM},
    {0xffe00000, 0xd5200000, WRITES_D}, /* sysl */
    {.kind = UNKNOWN},
};

/* The five things that a load or store of one register can be, given the bits of its way to address memory. */
#define ONE_REGISTER(mask, value, roles, addressing)                                    \
    {0x04c00000 | (mask), (value), (roles) | READS_D, STORE, addressing},               \
        {0xc4c00000 | (mask), 0xc0800000 | (value), roles, SHAPE_PREFETCH, addressing}, \
        {0x04000000 | (mask), (value), (roles) | WRITES_D, LOAD, addressing},           \
        {0x04400000 | (mask), 0x04000000 | (value), roles, STORE, addressing}, {        \
        0x04400000 | (mask), 0x04400000 | (value), roles, LOAD, addressing              \
    }

static const struct row one_register[] = {
    ONE_REGISTER(0x01000000, 0x01000000, BASE, MEMORY_SCALED),
    ONE_REGISTER(0x00200c00, 0x00200800, BASE | READS_M, MEMORY_INDEX),
    ONE_REGISTER(0x00200400, 0x00000400, MOVING_BASE, MEMORY_UNSCALED),
    ONE_REGISTER(0x00200400, 0x00000000, BASE, MEMORY_UNSCALED),
    {0xff200c00, 0xf8200400, BASE | WRITES_D, LOAD, MEMORY_SIGNED_POINTER}, /* ldraa */
    {0xff200c00, 0xf8200c00, MOVING_BASE | WRITES_D, LOAD, MEMORY_SIGNED_POINTER},
    {0x3fe0fc00, 0x38a0c000, BASE | WRITES_D, LOAD, MEMORY_BASE}, /* ldapr */
    {0xfffffc00, 0xf83fd000, BASE | UPDATES_D | FIXED, LOAD, MEMORY_BASE_64_BYTES, OP_EIGHT_REGISTERS},
    {0x3f208c00, 0x38200000, BASE | READS_M | WRITES_D, ATOMIC, MEMORY_BASE}, /* ldadd and its kin */
    {0x3f20fc00, 0x38208000, BASE | READS_M | WRITES_D, ATOMIC, MEMORY_BASE}, /* swp */
    {0xffe0cc00, 0xf8208000, BASE | READS_D | UPDATES_M | FIXED, STORE, MEMORY_BASE_64_BYTES, OP_EIGHT_REGISTERS},
    {0, 0, ANYTHING, ATOMIC, MEMORY_BASE},
};

static const struct row other_memory[] = {
    {0x3ec00000, 0x28000000, BASE | STORES_TWO, STORE, MEMORY_PAIR},
    {0x3ec00000, 0x28400000, BASE | LOADS_TWO, LOAD, MEMORY_PAIR},
    {0x3ec00000, 0x28800000, MOVING_BASE | STORES_TWO, STORE, MEMORY_PAIR},
    {0x3ec00000, 0x28c00000, MOVING_BASE | LOADS_TWO, LOAD, MEMORY_PAIR},
    {0x3ec00000, 0x2c000000, BASE, STORE, MEMORY_PAIR},
    {0x3ec00000, 0x2c400000, BASE, LOAD, MEMORY_PAIR},
    {0x3ec00000, 0x2c800000, MOVING_BASE, STORE, MEMORY_PAIR},
    {0x3ec00000, 0x2cc00000, MOVING_BASE, LOAD, MEMORY_PAIR},
    {0xff000000, 0xd8000000, 0, SHAPE_PREFETCH, MEMORY_LITERAL, OP_LITERAL},
    {0x3f000000, 0x18000000, WRITES_D, LOAD, MEMORY_LITERAL, OP_LITERAL},
    {0x3f000000, 0x1c000000, 0, LOAD, MEMORY_LITERAL, OP_LITERAL},
    {0x3fe00000, 0x08c00000, BASE | WRITES_D, LOAD, MEMORY_BASE},              /* ldar */
    {0x3fe00000, 0x08800000, BASE | READS_D, STORE, MEMORY_BASE},              /* stlr */
    {0x3fa00000, 0x08a00000, BASE | READS_D | UPDATES_M, ATOMIC, MEMORY_BASE}, /* cas */
    {0x3fe00000, 0x08400000, BASE | WRITES_D | FIXED, LOAD, MEMORY_BASE, OP_LOAD_EXCLUSIVE},
    {0x3fe00000, 0x08000000, BASE | READS_D | WRITES_M | FIXED, STORE | SHAPE_ATOMIC, MEMORY_BASE, OP_STORE_EXCLUSIVE},
    {0xbfe00000, 0x88600000, BASE | LOADS_TWO | FIXED, LOAD, MEMORY_BASE_PAIR, OP_LOAD_EXCLUSIVE},
    {0xbfe00000, 0x88200000, BASE | STORES_TWO | WRITES_M | FIXED, STORE | SHAPE_ATOMIC, MEMORY_BASE_PAIR,
     OP_STORE_EXCLUSIVE},
    {0xbfa00000, 0x08200000, BASE | READS_D | UPDATES_M | FIXED, ATOMIC, MEMORY_BASE_PAIR, OP_REGISTER_PAIRS},
    {0xbfc00000, 0x0c000000, BASE, STORE, MEMORY_STRUCTURES},
    {0xbfc00000, 0x0c400000, BASE, LOAD, MEMORY_STRUCTURES},
    {0xbfc00000, 0x0c800000, MOVING_BASE | READS_M, STORE, MEMORY_STRUCTURES},
    {0xbfc00000, 0x0cc00000, MOVING_BASE | READS_M, LOAD, MEMORY_STRUCTURES},
    {0xbfc00000, 0x0d000000, BASE, STORE, MEMORY_ONE_STRUCTURE},
    {0xbfc00000, 0x0d400000, BASE, LOAD, MEMORY_ONE_STRUCTURE},
    {0xbfc00000, 0x0d800000, MOVING_BASE | READS_M, STORE, MEMORY_ONE_STRUCTURE},
    {0xbfc00000, 0x0dc00000, MOVING_BASE | READS_M, LOAD, MEMORY_ONE_STRUCTURE},
    {0x3fe00c00, 0x19000000, BASE | READS_D, STORE, MEMORY_UNSCALED}, /* stlur */
    {0x3f200c00, 0x19000000, BASE | WRITES_D, LOAD, MEMORY_UNSCALED}, /* ldapur */
    {0x3f600c00, 0x1d000800, BASE, STORE, MEMORY_UNSCALED},           /* the same, of vectors */
    {0x3f600c00, 0x1d400800, BASE, LOAD, MEMORY_UNSCALED},
    {0x3be00c00, 0x19c00400, ANYTHING & ~WRITES_A, STORE, .operation = OP_PREFIX},        /* setp, setm, sete */
    {0x3b200c00, 0x19000400, ANYTHING & ~WRITES_A, LOAD | STORE, .operation = OP_PREFIX}, /* cpyp, cpym, cpye */
    {0xff600c00, 0xd9600000, BASE | UPDATES_D, LOAD},                                     /* ldg */
    {0xff200400, 0xd9200400, MOVING_BASE | READS_D | D_IS_SP, STORE},                     /* stg and its kin */
    {0xff200c00, 0xd9200800, BASE | READS_D | D_IS_SP, STORE},
    {0x3f600c00, 0x19400800, ANYTHING, LOAD, MEMORY_BASE},  /* ldiapp, and ldapr that moves its base */
    {0x3f600c00, 0x19000800, ANYTHING, STORE, MEMORY_BASE}, /* stilp, and the same of stlr */
    {0, 0, ANYTHING, ATOMIC, MEMORY_BASE, OP_REGISTER_PAIRS},
};

static const struct row floats_and_vectors[] = {
    {0x5f26fc00, 0x1e200000, WRITES_D}, /* conversions to integers */
    {0x5f3efc00, 0x1e240000, WRITES_D},
    {0x5f3efc00, 0x1e220000, READS_N},  /* and from them */
    {0x5f37fc00, 0x1e260000, WRITES_D}, /* fmov */
    {0x5f37fc00, 0x1e270000, READS_N},
    {0xfffffc00, 0x1e7e0000, WRITES_D}, /* fjcvtzs */
    {0x5f260000, 0x1e000000, WRITES_D}, /* conversions to and from fixed point */
    {0x5f260000, 0x1e020000, READS_N},
    {0xbfe0ec00, 0x0e000c00, READS_N},  /* dup, ins */
    {0xbfe0ec00, 0x0e002c00, WRITES_D}, /* smov, umov */
    {0xff20fc00, 0x1e201800, .shape = SHAPE_DIVISION},
    {0xff3ffc00, 0x1e21c000, .shape = SHAPE_DIVISION},
    {0xbfa0fc00, 0x2e20fc00, .shape = SHAPE_DIVISION},
    {0xbfe0fc00, 0x2e403c00, .shape = SHAPE_DIVISION},
    {0xbfbffc00, 0x2ea1f800, .shape = SHAPE_DIVISION},
    {0xbffffc00, 0x2ef9f800, .shape = SHAPE_DIVISION},
    {0},
};

/* In a load or store, a field may name a vector instead. */
enum { SCALABLE_ADDRESS = BASE | READS_M | FIXED };

static const struct row scalable[] = {
    {0xfe000000, 0xe4000000, SCALABLE_ADDRESS, STORE, MEMORY_SCALABLE},
    {0xbfa08010, 0x84200000, SCALABLE_ADDRESS, SHAPE_PREFETCH},
    {0xffc08010, 0x85c00000, SCALABLE_ADDRESS, SHAPE_PREFETCH},
    {0xfe60e010, 0x8400c000, SCALABLE_ADDRESS, SHAPE_PREFETCH},
    {0xbe60e010, 0x8400e000, SCALABLE_ADDRESS, SHAPE_PREFETCH},
    {0xffe08010, 0xc4608000, SCALABLE_ADDRESS, SHAPE_PREFETCH},
    {0x80000000, 0x80000000, SCALABLE_ADDRESS, LOAD, MEMORY_SCALABLE},
    {0xfffffc00, 0x0420bc00, .operation = OP_PREFIX}, /* movprfx */
    {0xff3ee000, 0x04102000, .operation = OP_PREFIX},
    {0xff3ce000, 0x04140000, .shape = SHAPE_DIVISION},
    {0xff3ee000, 0x650c8000, .shape = SHAPE_DIVISION},
    {0xff3fe000, 0x650da000, .shape = SHAPE_DIVISION},
    {0xffa0f000, 0x04205000, WRITES_D | D_IS_SP | READS_M}, /* addvl, addpl */
    {0xfffff000, 0x04bf5000, WRITES_D},                     /* rdvl */
    {0xff30fc00, 0x0420e000, WRITES_D},                     /* cntb and its kin */
    {0xff20e000, 0x0420e000, UPDATES_D},                    /* incb, sqdecb and their kin */
    {0xff20fc00, 0x04204400, READS_N},                      /* index */
    {0xff20fc00, 0x04204800, READS_M},
    {0xff20fc00, 0x04204c00, READS_N | READS_M},
    {0xff3ffc00, 0x05203800, BASE},              /* dup */
    {0xff3ffc00, 0x05243800, READS_N},           /* insr */
    {0xff3fe000, 0x0528a000, BASE},              /* cpy */
    {0xff3ee000, 0x0520a000, WRITES_D},          /* lasta, lastb */
    {0xff3ee000, 0x0530a000, UPDATES_D},         /* clasta, clastb */
    {0xff20c000, 0x25200000, READS_N | READS_M}, /* whilelo and its kin, cterm */
    {0xff20c010, 0x25204010, READS_N | READS_M}, /* the same for pairs and counters */
    {0xff38c000, 0x25208000, WRITES_D},          /* cntp */
    {0xff38f800, 0x25288800, UPDATES_D},         /* incp, sqdecp and their kin */
    {0},
};

/* Slices of the matrix are chosen by x8 to x15, which are never stolen. */
static const struct row matrices[] = {
    {0x80000000, 0x00000000, .kind = FORM_TRAP}, /* udf */
    {0xfe200000, 0xe0000000, SCALABLE_ADDRESS, LOAD},
    {0xfe200000, 0xe0200000, SCALABLE_ADDRESS, STORE},
    {0xfea00000, 0xa0000000, SCALABLE_ADDRESS, LOAD},
    {0xfea00000, 0xa0200000, SCALABLE_ADDRESS, STORE},
    {0xfffd8fe0, 0xc04c03e0, UPDATES_D}, /* movt */
    {0},
};

static const struct row unallocated[] = {{.kind = UNKNOWN}};

static const struct row *find_row(uint32_t word) {
    static const struct row *const groups[16] = {
        matrices,
        unallocated,
        scalable,
        unallocated, /* by bits 25 to 28 */
        other_memory,
        with_registers,
        other_memory,
        floats_and_vectors, /**/
        with_constant,
        with_constant,
        branches_and_system,
        branches_and_system, /**/
        other_memory,
        with_registers,
        other_memory,
        floats_and_vectors,
    };
    const struct row *row = (word & 0x3a000000) == 0x38000000 ? one_register : groups[bits(word, 25, 4)];
    while ((word & row->mask) != row->value) {
        row++;
    }
    return row;
}

static register_set following(uint32_t word, enum field field, unsigned count) {
    return ((1U << count) - 1) << register_in(word, field) & ~REGISTER(ZR);
}

/* The registers that it reads without naming them. */
static register_set implied_reads(uint32_t word, enum rewriting operation, enum form_kind kind) {
    switch (operation) {
    case OP_REGISTER_PAIRS:
        return following(word, FIELD_D, 2) | following(word, FIELD_M, 2);
    case OP_EIGHT_REGISTERS:
        return following(word, FIELD_D, 8);
    case OP_SIGNS_X17:
        return REGISTER(X16) | REGISTER(X17);
    case OP_CHECKS_FEATURE:
        return REGISTER(X16);
    default:
        return operation == OP_SIGNS_LR || (operation == OP_AUTHENTICATED && kind == FORM_RETURN) ? REGISTER(LR) : 0;
    }
}

/* Whether it sets sp from elsewhere than sp and the frame pointer, or raises it by a computed amount. */
static bool loads_sp(uint32_t word, enum rewriting operation) {
    enum { SUBTRACTS = 1 << 30 };
    enum reg source = register_in(word, FIELD_N);
    return operation == OP_ADD_CONSTANT ? source != SP && source != FP : source != SP || !(word & SUBTRACTS);
}

static void add_particulars(struct form *form, uint32_t word, enum rewriting operation) {
    enum { ADDRESSES_MEMORY = 1 << 27, EPILOGUE = 2 };
    register_set implied = implied_reads(word, operation, form->kind);
    form->used |= implied;
    if (form_kind_is_call(form->kind)) {
        form->written |= REGISTER(LR);
    } else if (form->kind == FORM_SYSCALL) {
        form->written |= REGISTER(X0);
    } else if (form->kind == FORM_PLAIN) {
        form->written |= implied;
    }
    if (operation == OP_READ_SYSTEM || operation == OP_REQUEST || operation == OP_PAUSE) {
        form->traits = TRAIT_MAY_BE_EMULATED;
    } else if (operation == OP_PREFIX) {
        unsigned stage = bits(word, 22, 2) == 3 ? bits(word, 14, 2) : bits(word, 22, 2);
        form->traits = (word & ADDRESSES_MEMORY) && stage == EPILOGUE ? 0 : TRAIT_LEADS_NEXT;
    } else if ((operation == OP_ADD_CONSTANT || operation == OP_ADD_REGISTER) && (form->written & REGISTER(SP))) {
        form->traits = loads_sp(word, operation) ? TRAIT_LOADS_SP : 0;
    }
}

/* Most words are decoded several times in a row: for a block, its translation and its trace. The lock guards these. */
enum { RECENT_BITS = 12 };

static struct recent {
    uint32_t word;
    struct form form; /* with no shape while unused */
} recents[1 << RECENT_BITS];

static __attribute__((noinline)) enum decode_result decode_anew(uint32_t word, struct form *form,
                                                                struct recent *recent) {
    const struct row *row = find_row(word);
    if (row->kind == UNKNOWN) {
        return DECODE_UNKNOWN;
    }
    *form = (struct form){.used = registers_of(word, row->roles | row->roles / WRITES_D, row->roles),
                          .written = registers_of(word, row->roles / WRITES_D, row->roles),
                          .shape = INSTRUCTION_SIZE | row->shape,
                          .kind = row->kind,
                          .encoding = row->roles | row->operation << 16 | row->addressing << 24};
    if (row->operation != OP_OTHER || row->kind == FORM_SYSCALL) {
        add_particulars(form, word, row->operation);
    }
    *recent = (struct recent){word, *form};
    return DECODE_OK;
}

enum decode_result decode(const uint8_t *bytes, size_t available, struct form *form) {
    if (available < INSTRUCTION_SIZE) {
        return DECODE_SHORT;
    }
    uint32_t word = word_of(&(struct instruction){bytes});
    struct recent *recent = &recents[word * 0x9e3779b1U >> (32 - RECENT_BITS)];
    if (recent->word != word || recent->form.shape == 0) {
        return decode_anew(word, form, recent);
    }
    *form = recent->form;
    return DECODE_OK;
}

enum counts_ending form_ending(const struct form *form) {
    static const uint8_t endings[FORM_EMULATED + 1] = {
        [FORM_JUMP] = ENDING_JUMP,
        [FORM_CONDITIONAL] = ENDING_CONDITIONAL,
        [FORM_CALL] = ENDING_CALL,
        [FORM_INDIRECT_JUMP] = ENDING_INDIRECT_JUMP,
        [FORM_INDIRECT_CALL] = ENDING_INDIRECT_CALL,
        [FORM_RETURN] = ENDING_RETURN,
        [FORM_SYSCALL] = ENDING_SYSCALL,
    };
    return endings[form->kind];
}

uint64_t instruction_target(const struct instruction *instruction) {
    uint32_t word = word_of(instruction);
    enum rewriting operation = encoding_of(&instruction->form).operation;
    int64_t distance = operation == OP_BRANCH ? signed_bits(word, 0, 26)
                       : operation == OP_TEST ? signed_bits(word, 5, 14)
                                              : signed_bits(word, 5, 19);
    return instruction->address + distance * INSTRUCTION_SIZE;
}

uint64_t instruction_pc_relative(const struct instruction *instruction) {
    enum { PAGE_BITS = 12 };
    uint32_t word = word_of(instruction);
    int64_t distance = signed_bits(word, 5, 19) * 4;
    if (encoding_of(&instruction->form).operation == OP_LITERAL) {
        return instruction->address + distance;
    }
    distance += bits(word, 29, 2);
    return word >> 31 ? ((instruction->address >> PAGE_BITS) + distance) << PAGE_BITS : instruction->address + distance;
}

/* A stub of a PLT is `adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; br x17`. */
uint64_t instruction_target_word(const struct instruction *instruction, unsigned index) {
    enum { STUB_LENGTH = 4 };
    uint32_t stub[STUB_LENGTH];
    if (index < STUB_LENGTH - 1) {
        return 0;
    }
    const size_t before = sizeof stub - INSTRUCTION_SIZE;
    memcpy(stub, instruction->bytes - before, sizeof stub);
    if ((stub[0] & 0x9f00001f) != 0x90000010 || (stub[1] & 0xffc003ff) != 0xf9400211 || stub[3] != 0xd61f0220) {
        return 0;
    }
    struct instruction page = {instruction->bytes - before, instruction->address - before};
    return instruction_pc_relative(&page) + bits(stub[1], 10, 12) * sizeof(uint64_t);
}

register_set instruction_registers(const struct instruction *instruction) {
    return instruction->form.used | instruction->form.written;
}

register_set instruction_reads(const struct instruction *instruction) {
    struct encoding encoding = encoding_of(&instruction->form);
    uint32_t word = word_of(instruction);
    return registers_of(word, encoding.roles, encoding.roles) |
           implied_reads(word, encoding.operation, instruction->form.kind);
}

/* A store-exclusive may fail in the same way. */
bool instruction_compares_and_swaps(const struct instruction *instruction) {
    return (word_of(instruction) & 0x3f000000) == 0x08000000;
}

/* Nothing here is a FORM_ITERATED. */
uint64_t instruction_iteration_mask(const struct instruction *instruction) {
    (void)instruction;
    return 0;
}
