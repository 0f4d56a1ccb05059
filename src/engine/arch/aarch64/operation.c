/* What the cost model needs to know of an instruction. The decoder has its general registers; the table here adds its
 * class, its vectors and its use of the flags. The first row that fits decides. */
#include "engine/arch/operation.h"

#include "engine/arch/aarch64/decode.h"
#include "engine/arch/access.h"

enum { FIRST_VECTOR = MAX_REGISTERS, FLAGS = FIRST_VECTOR + 32 };

/* These go with those of enum role, which here are about vectors, unless the decoder has the field as a register. */
enum {
    SETS = FIXED << 1,
    TESTS = FIXED << 2,
    FUSES = FIXED << 3,
    DN = WRITES_D | READS_N,
    DNM = DN | READS_M,
    ADDS_TO_D = DNM | READS_D,
};

struct family {
    uint32_t mask, value;
    uint8_t kind;
    uint16_t uses;
};

static const struct family families[] = {
    /* Integers */
    {0x3f800000, 0x31000000, OPERATION_INTEGER, SETS | FUSES}, /* adds, subs */
    {0x3f000000, 0x2b000000, OPERATION_INTEGER, SETS | FUSES},
    {0x7f800000, 0x72000000, OPERATION_INTEGER, SETS | FUSES}, /* ands */
    {0x7f000000, 0x6a000000, OPERATION_INTEGER, SETS | FUSES},
    {0x7fe0ffe0, 0x2a0003e0, OPERATION_MOVE},
    {0x3f800000, 0x12800000, OPERATION_NONE},                  /* movz, movn */
    {0x1f000000, 0x10000000, OPERATION_NONE},                  /* adr, adrp */
    {0x1f000000, 0x13000000, OPERATION_SHIFT},                 /* bit fields */
    {0x7fe0f000, 0x1ac02000, OPERATION_SHIFT},                 /* by a register */
    {0x1fe00000, 0x1a800000, OPERATION_SHIFT, TESTS},          /* csel */
    {0x1fe00000, 0x1a400000, OPERATION_INTEGER, SETS | TESTS}, /* ccmp */
    {0x3fe0fc00, 0x3a000000, OPERATION_SHIFT, SETS | TESTS},   /* adcs, sbcs */
    {0x3fe0fc00, 0x1a000000, OPERATION_SHIFT, TESTS},
    {0x1f000000, 0x1b000000, OPERATION_MULTIPLY},
    {0x7fe0e000, 0x1ac04000, OPERATION_MULTIPLY}, /* crc32 */
    {0xffff8000, 0xdac10000, OPERATION_MULTIPLY}, /* pacia and its kin */
    /* Branches and the system */
    {0xff000000, 0x54000000, OPERATION_BRANCH, TESTS},
    {0xfffff01f, 0xd503201f, OPERATION_NONE},   /* hints */
    {0xfffff3df, 0xd503339f, OPERATION_ATOMIC}, /* dsb and dmb, of all accesses */
    {0xfffff0df, 0xd503309f, OPERATION_FENCE},
    {0xffffffe0, 0xd53bd040, OPERATION_MOVE}, /* mrs, of the thread's pointer */
    {0xffffffe0, 0xd50b7420, OPERATION_MOVE}, /* dc zva */
    {0xffc00000, 0xd5000000, OPERATION_MICROCODE},
    {0x1c000000, 0x14000000, OPERATION_BRANCH},
    /* Loads and stores */
    {0x3e400000, 0x2c400000, OPERATION_MOVE, WRITES_D | WRITES_A}, /* pairs of vectors */
    {0x3e400000, 0x2c000000, OPERATION_MOVE, READS_D | READS_A},
    {0x3f000000, 0x1c000000, OPERATION_MOVE, WRITES_D}, /* a literal vector */
    {0x0e400000, 0x0c400000, OPERATION_MOVE, WRITES_D},
    {0x0e400000, 0x0c000000, OPERATION_MOVE, READS_D},
    {0x0a000000, 0x08000000, OPERATION_MOVE},
    {0xfe000000, 0xe4000000, OPERATION_MOVE, READS_D}, /* SVE */
    {0x9e000000, 0x84000000, OPERATION_MOVE, WRITES_D},
    /* Floating point */
    {0x5f36fc00, 0x1e260000, OPERATION_TRANSFER, DN},       /* fmov, to or from a general register */
    {0x5f20fc00, 0x1e200000, OPERATION_FLOAT_MULTIPLY, DN}, /* conversions */
    {0x5f200000, 0x1e000000, OPERATION_FLOAT_MULTIPLY, DN},
    {0xff3ffc00, 0x1e204000, OPERATION_MOVE, DN},
    {0xff3e7c00, 0x1e204000, OPERATION_VECTOR, DN},         /* fabs, fneg */
    {0xff207c00, 0x1e204000, OPERATION_FLOAT_MULTIPLY, DN}, /* fcvt, frintn */
    {0xff20fc08, 0x1e202000, OPERATION_TRANSFER, READS_N | READS_M | SETS},
    {0xff20fc08, 0x1e202008, OPERATION_TRANSFER, READS_N | SETS}, /* fcmp with zero */
    {0xff201c00, 0x1e201000, OPERATION_NONE, WRITES_D},
    {0xff200c00, 0x1e200400, OPERATION_TRANSFER, READS_N | READS_M | SETS | TESTS}, /* fccmp */
    {0xff200c00, 0x1e200c00, OPERATION_VECTOR, DNM | TESTS},                        /* fcsel */
    {0xff207c00, 0x1e200800, OPERATION_FLOAT_MULTIPLY, DNM},
    {0xff200c00, 0x1e200800, OPERATION_FLOAT_ADD, DNM},
    {0xff000000, 0x1f000000, OPERATION_FLOAT_MULTIPLY, DNM | READS_A},
    /* Vectors */
    {0xff3e0c00, 0x4e280800, OPERATION_CRYPTO, DN | READS_D}, /* aes */
    {0xff3e0c00, 0x5e280800, OPERATION_CRYPTO, DN | READS_D}, /* sha */
    {0xff208c00, 0x5e000000, OPERATION_CRYPTO, ADDS_TO_D},
    {0xff000000, 0xce000000, OPERATION_CRYPTO, DNM},
    {0xbf20fc00, 0x0e20e000, OPERATION_CRYPTO, DNM},            /* pmull */
    {0x9ff80400, 0x0f000400, OPERATION_NONE, WRITES_D},         /* movi */
    {0xffe0fc00, 0x4e001c00, OPERATION_TRANSFER, DN | READS_D}, /* ins */
    {0xffe08400, 0x6e000400, OPERATION_SHUFFLE, DN | READS_D},
    {0xafe0fc00, 0x0e000400, OPERATION_SHUFFLE, DN},               /* dup, of an element */
    {0xbfe08400, 0x0e000400, OPERATION_TRANSFER, DN},              /* dup, smov, umov */
    {0x9f200400, 0x0e000000, OPERATION_SHUFFLE, DNM},              /* tbl, zip, ext */
    {0xaf20fc00, 0x0e20cc00, OPERATION_FLOAT_MULTIPLY, ADDS_TO_D}, /* fmla */
    {0x8f20fc00, 0x0e20dc00, OPERATION_FLOAT_MULTIPLY, DNM},
    {0x8f20c400, 0x0e20c400, OPERATION_FLOAT_ADD, DNM},
    {0x8f20fc00, 0x0e209400, OPERATION_FLOAT_MULTIPLY, ADDS_TO_D}, /* mla */
    {0x8f20fc00, 0x0e209c00, OPERATION_FLOAT_MULTIPLY, DNM},
    {0x8f20fc00, 0x0e20b400, OPERATION_FLOAT_MULTIPLY, DNM},       /* sqdmulh */
    {0x8f20cc00, 0x0e208000, OPERATION_FLOAT_MULTIPLY, ADDS_TO_D}, /* smlal */
    {0x8f20cc00, 0x0e20c000, OPERATION_FLOAT_MULTIPLY, DNM},
    {0x8f208400, 0x0e008400, OPERATION_FLOAT_MULTIPLY, ADDS_TO_D}, /* sdot */
    {0x8f008400, 0x0f000000, OPERATION_FLOAT_MULTIPLY, ADDS_TO_D}, /* the same by an element */
    {0x8f008400, 0x0f008000, OPERATION_FLOAT_MULTIPLY, DNM},
    {0x8f3e0c00, 0x0e300800, OPERATION_TRANSFER, DN},       /* across the elements */
    {0x8f3f8c00, 0x0e218800, OPERATION_FLOAT_MULTIPLY, DN}, /* conversions */
    {0x8f200c00, 0x0e200800, OPERATION_VECTOR, DN},
    {0x8f000400, 0x0f000400, OPERATION_VECTOR, DN},        /* shifts by a constant */
    {0xbfe0fc00, 0x2e201c00, OPERATION_VECTOR, DNM},       /* eor */
    {0xbf20fc00, 0x2e201c00, OPERATION_VECTOR, ADDS_TO_D}, /* bsl, bit, bif */
    {0x0e000000, 0x0e000000, OPERATION_VECTOR, DNM},
    /* SVE, roughly: its predicates are not followed. */
    {0xff200000, 0x65200000, OPERATION_FLOAT_MULTIPLY, ADDS_TO_D},
    {0xff20e000, 0x65000000, OPERATION_FLOAT_ADD, DNM},
    {0xfe000000, 0x64000000, OPERATION_FLOAT_MULTIPLY, DN | READS_D},
    {0xfe000000, 0x24000000, OPERATION_TRANSFER, SETS},
    {0xff000000, 0x05000000, OPERATION_SHUFFLE, DN},
    {0xff000000, 0x44000000, OPERATION_FLOAT_MULTIPLY, ADDS_TO_D},
    {0xff20e000, 0x0420e000, OPERATION_INTEGER}, /* cntb, incb */
    {0x1e200000, 0x04000000, OPERATION_VECTOR, DN | READS_D},
    {0x1e000000, 0x04000000, OPERATION_VECTOR, DNM},
    {0, 0, OPERATION_INTEGER},
};

static bool is_scalable(uint32_t word) {
    return bits(word, 25, 4) == 2;
}

static enum operation_class class_of_division(uint32_t word) {
    if (bits(word, 25, 3) == 5) {
        return bits(word, 31, 1) ? OPERATION_DIVIDE_64 : OPERATION_DIVIDE_32;
    }
    return bits(word, 22, 1) ? OPERATION_DIVIDE_DOUBLE : OPERATION_DIVIDE_FLOAT;
}

static enum operation_class class_of(const struct instruction *instruction, const struct family *family) {
    uint8_t shape = instruction->form.shape;
    struct access accesses[MAX_ACCESSES];
    if (access_describe(instruction, accesses) != 0 && accesses->kind == ACCESS_GATHERED) {
        return OPERATION_GATHER;
    }
    switch (shape & SHAPE_RARE) {
    case SHAPE_PREFETCH:
        return OPERATION_NONE;
    case SHAPE_DIVISION:
        return class_of_division(word_of(instruction));
    case SHAPE_ATOMIC:
        return shape & SHAPE_STORE ? OPERATION_ATOMIC : family->kind;
    default:
        return family->kind;
    }
}

/* Returns the new length of the list. */
static unsigned add_registers(uint8_t *list, unsigned length, unsigned limit, register_set set, unsigned first) {
    for (; set != 0 && length < limit; set &= set - 1) {
        list[length++] = first + __builtin_ctz(set);
    }
    return length;
}

static register_set vectors_in(uint32_t word, unsigned fields) {
    return (fields & READS_D ? REGISTER(register_in(word, FIELD_D)) : 0) |
           (fields & READS_N ? REGISTER(register_in(word, FIELD_N)) : 0) |
           (fields & READS_A ? REGISTER(register_in(word, FIELD_A)) : 0) |
           (fields & READS_M ? REGISTER(register_in(word, FIELD_M)) : 0);
}

struct operation operation_describe(const struct instruction *instruction) {
    const struct form *form = &instruction->form;
    uint32_t word = word_of(instruction);
    const struct family *family = families;
    while ((word & family->mask) != family->value) {
        family++;
    }
    struct operation operation = {class_of(instruction, family), .lanes = 1, .fuses = family->uses & FUSES};
    if (is_scalable(word) && (cpu.scalable & 1 << BIT_OF_SVE)) {
        operation.lanes = vector_length() / 16;
    }
    if (operation.kind == OPERATION_NONE && (form->shape & SHAPE_RARE)) {
        return operation;
    }
    unsigned roles = encoding_of(form).roles;
    unsigned of_vectors = ~(roles | roles / WRITES_D);
    register_set reads = instruction_reads(instruction);
    register_set writes = form->written;
    if ((form->shape & (SHAPE_LOAD | SHAPE_STORE)) && (roles & READS_N)) {
        reads = registers_of(word, roles & ~(READS_N | (form->shape & SHAPE_RARE ? 0 : READS_M)), roles);
        writes = registers_of(word, (roles & ~WRITES_N) / WRITES_D, roles);
    }
    unsigned count = add_registers(operation.reads, 0, MAX_READS, reads, 0);
    count = add_registers(operation.reads, count, MAX_READS, vectors_in(word, family->uses & of_vectors), FIRST_VECTOR);
    count = add_registers(operation.reads, count, MAX_READS, (family->uses & TESTS) != 0, FLAGS);
    operation.read_count = operation.kind != OPERATION_NONE ? count : 0;
    count = add_registers(operation.writes, 0, MAX_WRITES, writes, 0);
    count = add_registers(operation.writes, count, MAX_WRITES, vectors_in(word, family->uses / WRITES_D & of_vectors),
                          FIRST_VECTOR);
    operation.write_count = add_registers(operation.writes, count, MAX_WRITES, (family->uses & SETS) != 0, FLAGS);
    return operation;
}
