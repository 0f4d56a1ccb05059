/* Capstone gives the text. Meaning comes from the fields of the Power ISA's forms, because each branch and rotate has
 * dozens of extended mnemonics. */
#include "vm/capstone/library.h"

#include "base/memory.h"

#include <string.h>

enum primary_opcode {
    CMPLI = 10,
    ADDI = 14,
    ADDIS = 15,
    BC = 16,
    B = 18,
    XL_FORM = 19,
    RLWINM = 21,
    ORI = 24,
    MD_FORM = 30,
    X_FORM = 31,
    LWZ = 32,
    DS_FORM = 58,
};

enum extended_opcode {
    TW = 4,
    BCLR = 16,
    LDX = 21,
    LWZX = 23,
    ADD = 266,
    MFSPR = 339,
    LWAX = 341,
    OR = 444,
    MTSPR = 467,
    BCCTR = 528,
    EXTSW = 986,
};

enum { RLDICR = 1, RLDIC = 2, SPR_LINK = 8, SPR_COUNT = 9, TOC_REGISTER = 2, BRANCH_ALWAYS = 0x14, TRAP_ALWAYS = 31 };

/* Bits `first` to `last`, numbered from the most significant as the manual does. */
static unsigned field(uint32_t word, unsigned first, unsigned last) {
    return word >> (31 - last) & ((1U << (last - first + 1)) - 1);
}

/* As a base, r0 stands for zero. */
static uint8_t base_register(uint32_t word) {
    return field(word, 11, 15) ? field(word, 11, 15) : REGISTER_NONE;
}

static struct effect x_form_effect(uint32_t word) {
    uint8_t rt = field(word, 6, 10), ra = field(word, 11, 15), rb = field(word, 16, 20);
    uint8_t special = ra == SPR_LINK ? REGISTER_LINK : REGISTER_TARGET;
    bool is_branch_register = rb == 0 && (ra == SPR_LINK || ra == SPR_COUNT);
    const struct effect none = {0}, indexed = effect_sum(rt, base_register(word), rb, 0, 0);
    struct effect extension = effect_sum(ra, REGISTER_NONE, rt, 0, 0);
    switch (field(word, 21, 30)) {
    case LDX:
        return effect_load(indexed, 8, false);
    case LWZX:
        return effect_load(indexed, 4, false);
    case LWAX:
        return effect_load(indexed, 4, true);
    case ADD:
        return effect_sum(rt, ra, rb, 0, 0);
    case OR:
        return rt == rb ? effect_add(ra, rt, 0) : none;
    case EXTSW:
        extension.is_signed = true;
        extension.width = 4;
        return extension;
    case MTSPR:
        return is_branch_register ? effect_add(special, rt, 0) : none;
    case MFSPR:
        return is_branch_register ? effect_add(rt, special, 0) : none;
    default:
        return none;
    }
}

static struct effect effect_of(uint32_t word) {
    const struct effect none = {0};
    uint8_t rt = field(word, 6, 10), ra = field(word, 11, 15), shift = field(word, 16, 20);
    int64_t immediate = (int16_t)word;
    switch (field(word, 0, 5)) {
    case CMPLI:
        return effect_compare(ra, (uint16_t)word);
    case ADDI:
        return effect_add(rt, base_register(word), immediate);
    case ADDIS:
        return effect_add(rt, base_register(word), immediate * 0x10000);
    case RLWINM:
        return field(word, 26, 30) == 31U - shift ? effect_sum(ra, REGISTER_NONE, rt, shift, 0) : none;
    case ORI:
        return immediate == 0 ? effect_add(ra, rt, 0) : none;
    case MD_FORM:
        return field(word, 27, 29) == RLDICR || field(word, 27, 29) == RLDIC
                   ? effect_sum(ra, REGISTER_NONE, rt, shift | field(word, 30, 30) << 5, 0)
                   : none;
    case LWZ:
        return effect_load(effect_add(rt, base_register(word), immediate), 4, false);
    case DS_FORM:
        /* After a call, `ld r2` brings back the value that r2 had before it. */
        if (rt == TOC_REGISTER) {
            return effect_add(rt, rt, 0);
        }
        return effect_load(effect_add(rt, base_register(word), immediate & ~3), word & 2 ? 4 : 8, word & 2);
    case X_FORM:
        return x_form_effect(word);
    default:
        return none;
    }
}

static void read_flow(struct instruction *instruction, uint32_t word) {
    unsigned primary = field(word, 0, 5), extended = field(word, 21, 30), options = field(word, 6, 10);
    bool links = field(word, 31, 31);
    uint64_t origin = field(word, 30, 30) ? 0 : instruction->address;
    if (primary == B) {
        instruction->reference = origin + ((int32_t)(word << 6) >> 6 & ~3);
    } else if (primary == BC) {
        instruction->reference = origin + ((int16_t)word & ~3);
    } else if (primary == XL_FORM && (extended == BCLR || extended == BCCTR)) {
        instruction->is_indirect = links || extended == BCCTR;
        instruction->target_register = extended == BCCTR ? REGISTER_TARGET : REGISTER_LINK;
    } else {
        instruction->flow = primary == X_FORM && extended == TW && options == TRAP_ALWAYS ? FLOW_TRAP : FLOW_NEXT;
        return;
    }
    /* Position-independent 32-bit code learns its address by calling the next instruction. */
    if (links && instruction->reference == instruction->address + sizeof word) {
        instruction->effect = effect_add(REGISTER_LINK, REGISTER_NONE, instruction->reference);
        return;
    }
    instruction->flow = links ? FLOW_CALL : primary == XL_FORM && extended == BCLR ? FLOW_RETURN : FLOW_JUMP;
    instruction->is_conditional = primary != B && (options & BRANCH_ALWAYS) != BRANCH_ALWAYS;
    instruction->tests_range = instruction->is_conditional && field(word, 14, 15) == 1; /* the "greater" bit */
}

static bool is_load(const char *mnemonic) {
    static const char *const others[] = {"li", "lis", "la", "lnia", "lwsync", "lvsl", "lvsr"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        if (strcmp(mnemonic, others[i]) == 0) {
            return false;
        }
    }
    return mnemonic[0] == 'l';
}

static bool powerpc_decode(struct decoder *decoder, const uint8_t *bytes, size_t size, bool wants_text,
                           struct instruction *instruction) {
    (void)size, (void)wants_text;
    uint64_t word;
    if (!binary_integer(decoder->binary, instruction->address, 4, &word) || word == 0) {
        return false;
    }
    const cs_insn *decoded = capstone_decode(decoder, bytes, word, instruction);
    instruction->effect = effect_of(word);
    instruction->makes_page =
        field(word, 0, 5) == ADDIS && (decoder->binary->is_fixed || base_register(word) != REGISTER_NONE);
    read_flow(instruction, word);
    if (decoded == NULL) {
        return true;
    }
    instruction->loads = is_load(decoded->mnemonic);
    instruction->stores = strncmp(decoded->mnemonic, "st", 2) == 0;
    if (field(word, 0, 5) == ADDI || (field(word, 0, 5) >= LWZ && (instruction->loads || instruction->stores))) {
        instruction->offset_register = base_register(word);
    }
    const cs_ppc_op *first = &decoded->detail->ppc.operands[0];
    if (first->type == PPC_OP_REG && first->reg >= PPC_REG_R0 && first->reg <= PPC_REG_R31 && !instruction->stores &&
        strncmp(decoded->mnemonic, "cmp", 3) != 0 && strncmp(decoded->mnemonic, "mt", 2) != 0) {
        instruction->clobbered = UINT64_C(1) << (first->reg - PPC_REG_R0);
    }
    return true;
}

bool powerpc_open(struct decoder *decoder, struct error *error) {
    cs_mode mode = decoder->binary->pointer_size == 8 ? CS_MODE_64 : CS_MODE_32;
    decoder->decode = powerpc_decode;
    return capstone_open(decoder, CS_ARCH_PPC, mode | (decoder->binary->is_big_endian ? CS_MODE_BIG_ENDIAN : 0), error);
}
