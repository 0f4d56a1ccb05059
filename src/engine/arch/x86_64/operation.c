#include "engine/arch/operation.h"

#include "engine/arch/x86_64/decode.h"

#include <Zydis/Zydis.h>
#include <string.h>

/* The carry is renamed apart from the other flags. The x87 stack counts as one register. */
enum { FIRST_VECTOR = MAX_REGISTERS, FIRST_MASK = FIRST_VECTOR + 32, FLAGS = FIRST_MASK + 8, CARRY, X87, UNTRACKED };
_Static_assert((int)UNTRACKED <= OPERATION_REGISTERS, "they must fit");

struct decoded {
    ZydisDecodedInstruction whole;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct description {
    uint8_t bytes[MAX_INSTRUCTION]; /* up to its constants, and then zeros */
    uint8_t shape;
    struct operation operation;
};

/* ---- Classes ---- */

/* The first row that a mnemonic starts with decides. */
struct family {
    char start[11];
    uint8_t kind;
};

static const struct family of_integers[] = {
    {"movs", OPERATION_INTEGER},      {"movbe", OPERATION_INTEGER},    {"mov", OPERATION_MOVE},
    {"popcnt", OPERATION_MULTIPLY},   {"popf", OPERATION_MICROCODE},   {"pop", OPERATION_MOVE},
    {"pushf", OPERATION_COMPOUND},    {"push", OPERATION_MOVE},        {"nop", OPERATION_NONE},
    {"endbr", OPERATION_NONE},        {"prefetch", OPERATION_NONE},    {"vzero", OPERATION_NONE},
    {"imul", OPERATION_MULTIPLY},     {"mul", OPERATION_MULTIPLY},     {"lzcnt", OPERATION_MULTIPLY},
    {"tzcnt", OPERATION_MULTIPLY},    {"bsf", OPERATION_MULTIPLY},     {"bsr", OPERATION_MULTIPLY},
    {"crc32", OPERATION_MULTIPLY},    {"pdep", OPERATION_MULTIPLY},    {"pext", OPERATION_MULTIPLY},
    {"shld", OPERATION_MULTIPLY},     {"shrd", OPERATION_MULTIPLY},    {"sh", OPERATION_SHIFT},
    {"sar", OPERATION_SHIFT},         {"ro", OPERATION_SHIFT},         {"cmov", OPERATION_SHIFT},
    {"set", OPERATION_SHIFT},         {"adc", OPERATION_SHIFT},        {"adox", OPERATION_SHIFT},
    {"sbb", OPERATION_SHIFT},         {"bt", OPERATION_SHIFT},         {"rc", OPERATION_COMPOUND},
    {"cmpxchg", OPERATION_COMPOUND},  {"loop", OPERATION_COMPOUND},    {"enter", OPERATION_MICROCODE},
    {"pause", OPERATION_MICROCODE},   {"rd", OPERATION_MICROCODE},     {"cpuid", OPERATION_MICROCODE},
    {"xsave", OPERATION_MICROCODE},   {"xrstor", OPERATION_MICROCODE}, {"fxsave", OPERATION_MICROCODE},
    {"fxrstor", OPERATION_MICROCODE}, {"xgetbv", OPERATION_MICROCODE}, {"clflush", OPERATION_MICROCODE},
    {"", OPERATION_INTEGER},
};

/* These leave out the `v` of VEX and EVEX. */
static const struct family of_vectors[] = {
    {"gather", OPERATION_GATHER},
    {"pgather", OPERATION_GATHER},
    {"scatter", OPERATION_GATHER},
    {"pscatter", OPERATION_GATHER},
    {"movmsk", OPERATION_TRANSFER},
    {"pmovmsk", OPERATION_TRANSFER},
    {"mov", OPERATION_MOVE},
    {"lddqu", OPERATION_MOVE},
    {"add", OPERATION_FLOAT_ADD},
    {"sub", OPERATION_FLOAT_ADD},
    {"min", OPERATION_FLOAT_ADD},
    {"max", OPERATION_FLOAT_ADD},
    {"cmp", OPERATION_FLOAT_ADD},
    {"comi", OPERATION_TRANSFER},
    {"ucomi", OPERATION_TRANSFER},
    {"mul", OPERATION_FLOAT_MULTIPLY},
    {"f", OPERATION_FLOAT_MULTIPLY},
    {"cvt", OPERATION_FLOAT_MULTIPLY},
    {"pmul", OPERATION_FLOAT_MULTIPLY},
    {"pmadd", OPERATION_FLOAT_MULTIPLY},
    {"pdp", OPERATION_FLOAT_MULTIPLY},
    {"rcp", OPERATION_FLOAT_MULTIPLY},
    {"rsqrt", OPERATION_FLOAT_MULTIPLY},
    {"round", OPERATION_COMPOUND},
    {"rnd", OPERATION_COMPOUND},
    {"hadd", OPERATION_COMPOUND},
    {"hsub", OPERATION_COMPOUND},
    {"ph", OPERATION_COMPOUND},
    {"dp", OPERATION_COMPOUND},
    {"pcmpestr", OPERATION_COMPOUND},
    {"pcmpistr", OPERATION_COMPOUND},
    {"aes", OPERATION_CRYPTO},
    {"sha", OPERATION_CRYPTO},
    {"pclmul", OPERATION_CRYPTO},
    {"gf2p8", OPERATION_CRYPTO},
    {"permil", OPERATION_SHUFFLE},
    {"perm", OPERATION_TRANSFER},
    {"extract", OPERATION_TRANSFER},
    {"insert", OPERATION_TRANSFER},
    {"pextr", OPERATION_TRANSFER},
    {"pinsr", OPERATION_SHUFFLE},
    {"broadcast", OPERATION_TRANSFER},
    {"pbroadcast", OPERATION_TRANSFER},
    {"ptest", OPERATION_TRANSFER},
    {"psad", OPERATION_TRANSFER},
    {"k", OPERATION_TRANSFER},
    {"pshuf", OPERATION_SHUFFLE},
    {"shuf", OPERATION_SHUFFLE},
    {"punpck", OPERATION_SHUFFLE},
    {"unpck", OPERATION_SHUFFLE},
    {"pack", OPERATION_SHUFFLE},
    {"palign", OPERATION_SHUFFLE},
    {"pmov", OPERATION_SHUFFLE},
    {"psl", OPERATION_SHUFFLE},
    {"psr", OPERATION_SHUFFLE},
    {"", OPERATION_VECTOR},
};

static const struct family of_x87[] = {
    {"fadd", OPERATION_FLOAT_ADD},
    {"fsub", OPERATION_FLOAT_ADD},
    {"fmul", OPERATION_FLOAT_MULTIPLY},
    {"fi", OPERATION_FLOAT_MULTIPLY},
    {"fsin", OPERATION_TRANSCENDENTAL},
    {"fcos", OPERATION_TRANSCENDENTAL},
    {"fptan", OPERATION_TRANSCENDENTAL},
    {"fpatan", OPERATION_TRANSCENDENTAL},
    {"fyl2x", OPERATION_TRANSCENDENTAL},
    {"f2xm1", OPERATION_TRANSCENDENTAL},
    {"fscale", OPERATION_MICROCODE},
    {"frndint", OPERATION_MICROCODE},
    {"fxch", OPERATION_NONE},
    {"fld", OPERATION_MOVE},
    {"fst", OPERATION_MOVE},
    {"", OPERATION_INTEGER},
};

static bool begins(const char *text, const char *start) {
    for (; *start != '\0' && *start == *text; start++) {
        text++;
    }
    return *start == '\0';
}

static enum operation_class look_up(const struct family *family, const char *name) {
    while (!begins(name, family->start)) {
        family++;
    }
    return family->kind;
}

static enum operation_class class_of_division(const struct decoded *decoded, bool has_vector) {
    if (decoded->whole.mnemonic == ZYDIS_MNEMONIC_DIV || decoded->whole.mnemonic == ZYDIS_MNEMONIC_IDIV) {
        return decoded->whole.operand_width == 64 ? OPERATION_DIVIDE_64 : OPERATION_DIVIDE_32;
    }
    return has_vector && decoded->operands[0].element_size < 64 ? OPERATION_DIVIDE_FLOAT : OPERATION_DIVIDE_DOUBLE;
}

/* `files` is a set of 1 << the ZydisRegisterClass of its operands. */
static enum operation_class class_of(const struct decoded *decoded, uint8_t shape, uint32_t files) {
    enum {
        VECTORS = 1 << ZYDIS_REGCLASS_MMX | 1 << ZYDIS_REGCLASS_XMM | 1 << ZYDIS_REGCLASS_YMM |
                  1 << ZYDIS_REGCLASS_ZMM | 1 << ZYDIS_REGCLASS_MASK,
        GENERAL = 1 << ZYDIS_REGCLASS_GPR32 | 1 << ZYDIS_REGCLASS_GPR64,
    };
    const ZydisDecodedInstruction *whole = &decoded->whole;
    const char *name = ZydisMnemonicGetString(whole->mnemonic);
    if ((shape & SHAPE_RARE) == SHAPE_ATOMIC) {
        bool is_light = whole->mnemonic == ZYDIS_MNEMONIC_LFENCE || whole->mnemonic == ZYDIS_MNEMONIC_SFENCE;
        return is_light ? OPERATION_FENCE : OPERATION_ATOMIC;
    }
    if ((shape & SHAPE_RARE) == SHAPE_DIVISION) {
        return class_of_division(decoded, files & VECTORS);
    }
    if (whole->meta.category == ZYDIS_CATEGORY_X87_ALU) {
        return look_up(of_x87, name);
    }
    if (files & VECTORS) {
        enum operation_class kind = look_up(of_vectors, name + (*name == 'v'));
        bool only_loads = (shape & SHAPE_LOAD) && whole->meta.category == ZYDIS_CATEGORY_BROADCAST;
        return only_loads ? OPERATION_MOVE : kind == OPERATION_MOVE && (files & GENERAL) ? OPERATION_TRANSFER : kind;
    }
    enum operation_class kind = look_up(of_integers, name);
    if (whole->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE && kind == OPERATION_INTEGER) {
        return OPERATION_BRANCH;
    }
    bool extends = whole->mnemonic == ZYDIS_MNEMONIC_MOVSX || whole->mnemonic == ZYDIS_MNEMONIC_MOVSXD;
    return extends && (shape & SHAPE_LOAD) ? OPERATION_MOVE : kind;
}

/* ---- Registers ---- */

static uint8_t number_of(ZydisRegister reg) {
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_GPR8 ... ZYDIS_REGCLASS_GPR64:
        return ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg) - ZYDIS_REGISTER_RAX;
    case ZYDIS_REGCLASS_MMX ... ZYDIS_REGCLASS_ZMM:
        return FIRST_VECTOR + ZydisRegisterGetId(reg);
    case ZYDIS_REGCLASS_MASK:
        return reg != ZYDIS_REGISTER_K0 ? FIRST_MASK + ZydisRegisterGetId(reg) : UNTRACKED;
    case ZYDIS_REGCLASS_X87:
        return X87;
    default:
        return UNTRACKED;
    }
}

static void add_register(uint8_t *list, uint8_t *count, unsigned limit, uint8_t number) {
    for (unsigned i = 0; i < *count; i++) {
        number = list[i] != number ? number : UNTRACKED;
    }
    if (number != UNTRACKED && *count < limit) {
        list[(*count)++] = number;
    }
}

static void add_read(struct operation *operation, uint8_t number) {
    add_register(operation->reads, &operation->read_count, MAX_READS, number);
}

static void add_write(struct operation *operation, uint8_t number) {
    add_register(operation->writes, &operation->write_count, MAX_WRITES, number);
}

/* A write of less than 32 bits, or one that a condition may prevent, keeps what was there. */
static void add_operand(const struct decoded *decoded, const ZydisDecodedOperand *operand, struct operation *out) {
    uint8_t number = number_of(operand->reg.value);
    if (number == RSP && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
        decoded->whole.mnemonic != ZYDIS_MNEMONIC_LEAVE) {
        return;
    }
    bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    bool merges = (operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE) || (number < REG_COUNT && operand->size < 32);
    if ((operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) || merges) {
        add_read(out, number);
    }
    if (writes) {
        add_write(out, number);
    }
}

static void add_flags(const ZydisAccessedFlags *flags, struct operation *out) {
    enum { OTHERS = FLAGS_STATUS & ~FLAG_CARRY };
    uint32_t written = flags->modified | flags->set_0 | flags->set_1 | flags->undefined;
    add_read(out, flags->tested & OTHERS ? FLAGS : UNTRACKED);
    add_read(out, flags->tested & FLAG_CARRY ? CARRY : UNTRACKED);
    add_write(out, written & FLAG_CARRY ? CARRY : UNTRACKED);
    add_write(out, written & OTHERS ? FLAGS : UNTRACKED);
}

/* Processors know that `xor eax, eax` and its kin do not wait for their operand. */
static bool clears_register(const struct decoded *decoded, const struct operation *operation, uint8_t shape) {
    static const struct family clearing[] = {{"xor", true}, {"pxor", true}, {"psub", true}, {"pcmpeq", true}, {""}};
    const char *name = ZydisMnemonicGetString(decoded->whole.mnemonic);
    return (decoded->whole.mnemonic == ZYDIS_MNEMONIC_SUB || look_up(clearing, name + (*name == 'v'))) &&
           operation->read_count == 1 && !(shape & SHAPE_LOAD) && decoded->whole.raw.imm[0].size == 0;
}

static bool can_fuse(const ZydisDecodedInstruction *whole, uint8_t shape) {
    switch (whole->mnemonic) {
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        return !(shape & SHAPE_STORE) && !((shape & SHAPE_LOAD) && whole->raw.imm[0].size != 0);
    default:
        return false;
    }
}

static struct operation describe_decoded(const struct decoded *decoded, uint8_t shape) {
    struct operation operation = {.lanes = 1, .fuses = can_fuse(&decoded->whole, shape)};
    uint32_t files = 0;
    for (const ZydisDecodedOperand *operand = decoded->operands;
         operand < decoded->operands + decoded->whole.operand_count; operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            files |= 1U << ZydisRegisterGetClass(operand->reg.value);
            add_operand(decoded, operand, &operation);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type != ZYDIS_MEMOP_TYPE_MEM) {
            add_read(&operation, number_of(operand->mem.base));
            add_read(&operation, number_of(operand->mem.index));
        }
    }
    operation.lanes = files & 1 << ZYDIS_REGCLASS_ZMM ? 4 : files & 1 << ZYDIS_REGCLASS_YMM ? 2 : 1;
    operation.kind = class_of(decoded, shape, files);
    if (clears_register(decoded, &operation, shape)) {
        operation.kind = OPERATION_NONE;
    }
    if (decoded->whole.cpu_flags != NULL) {
        add_flags(decoded->whole.cpu_flags, &operation);
    }
    operation.read_count = operation.kind != OPERATION_NONE ? operation.read_count : 0;
    bool only_exchanges = decoded->whole.mnemonic == ZYDIS_MNEMONIC_FXCH;
    operation.write_count = only_exchanges ? 0 : operation.write_count;
    return operation;
}

static void describe(void *argument) {
    struct description *description = argument;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, false);
    struct decoded decoded;
    bool is_known = ZYAN_SUCCESS(
        ZydisDecoderDecodeFull(&decoder, description->bytes, MAX_INSTRUCTION, &decoded.whole, decoded.operands));
    description->operation =
        is_known ? describe_decoded(&decoded, description->shape) : (struct operation){OPERATION_INTEGER, 1};
}

/* Constants make no difference, so Zydis sees few instructions. */
struct operation operation_describe(const struct instruction *instruction) {
    const struct form *form = &instruction->form;
    unsigned modrm = ENCODING(form)->modrm_offset;
    unsigned size =
        modrm != 0 ? modrm + 1 + ((form->traits & TRAIT_SIB) != 0) : form_length(form) - ENCODING(form)->immediate_size;
    struct description wanted = {.shape = form->shape};
    memcpy(wanted.bytes, instruction->bytes, size);
    uint32_t *row = map_place(&cpu.operations_by_bytes, hash_bytes(0, wanted.bytes, size));
    if (*row == NONE || memcmp(ARRAY_AT(&cpu.operations, struct description, *row)->bytes, wanted.bytes, size) != 0) {
        cpu_call_library(describe, &wanted);
        *row = cpu.operations.count;
        *ARRAY_PUSH(&cpu.operations, struct description) = wanted;
    }
    return ARRAY_AT(&cpu.operations, struct description, *row)->operation;
}
