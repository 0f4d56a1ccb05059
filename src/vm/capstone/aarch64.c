#include "vm/capstone/library.h"

#include <endian.h>
#include <string.h>

static uint8_t register_number(unsigned name) {
    if (name >= ARM64_REG_X0 && name <= ARM64_REG_X28) {
        return name - ARM64_REG_X0;
    }
    if (name >= ARM64_REG_W0 && name <= ARM64_REG_W30) {
        return name - ARM64_REG_W0;
    }
    return name == ARM64_REG_X29 ? 29 : name == ARM64_REG_X30 ? 30 : name == ARM64_REG_SP ? 31 : REGISTER_NONE;
}

static uint8_t operand_register(const cs_arm64_op *operand) {
    return operand->type == ARM64_OP_REG ? register_number(operand->reg) : REGISTER_NONE;
}

/* A third operand is added to the base afterwards. */
static struct effect load_effect(const cs_arm64 *detail, unsigned width, bool is_signed) {
    const cs_arm64_op *memory = &detail->operands[1];
    if (memory->type != ARM64_OP_MEM) {
        return (struct effect){0};
    }
    return effect_load(effect_sum(operand_register(&detail->operands[0]), register_number(memory->mem.base),
                                  register_number(memory->mem.index), memory->shift.value, memory->mem.disp),
                       width, is_signed);
}

static struct effect add_effect(uint8_t destination, uint8_t base, const cs_arm64_op *addend) {
    if (addend->shift.type != ARM64_SFT_INVALID && addend->shift.type != ARM64_SFT_LSL) {
        return (struct effect){0};
    }
    if (addend->type == ARM64_OP_IMM) {
        return effect_add(destination, base, (uint64_t)addend->imm << addend->shift.value);
    }
    struct effect effect = effect_sum(destination, base, operand_register(addend), addend->shift.value, 0);
    effect.is_signed = addend->ext >= ARM64_EXT_SXTB;
    effect.width = effect.is_signed ? 1 << (addend->ext - ARM64_EXT_SXTB) : 0;
    return effect;
}

static struct effect effect_of(const cs_insn *decoded) {
    const struct effect none = {0};
    const cs_arm64 *detail = &decoded->detail->arm64;
    const cs_arm64_op *operands = detail->operands;
    uint8_t first = operand_register(&operands[0]), second = operand_register(&operands[1]);
    switch (first == REGISTER_NONE ? ARM64_INS_INVALID : decoded->id) {
    case ARM64_INS_ADR:
    case ARM64_INS_ADRP:
    case ARM64_INS_MOV:
        return add_effect(first, REGISTER_NONE, &operands[1]);
    case ARM64_INS_ADD:
        return add_effect(first, second, &operands[2]);
    case ARM64_INS_SUB:
        return operands[2].type == ARM64_OP_IMM ? effect_subtract(first, second, operands[2].imm, detail->update_flags)
                                                : none;
    case ARM64_INS_LSL:
        return operands[2].type == ARM64_OP_IMM ? effect_sum(first, REGISTER_NONE, second, operands[2].imm, 0) : none;
    case ARM64_INS_CMP:
        return operands[1].type == ARM64_OP_IMM ? effect_compare(first, operands[1].imm) : none;
    case ARM64_INS_LDR:
        return load_effect(detail, decoded->op_str[0] == 'w' ? 4 : 8, false);
    case ARM64_INS_STR: {
        struct effect address = load_effect(detail, 0, false);
        return address.kind == EFFECT_NONE ? none : effect_store(address, decoded->op_str[0] == 'w' ? 4 : 8, first);
    }
    case ARM64_INS_LDRB:
        return load_effect(detail, 1, false);
    case ARM64_INS_LDRH:
        return load_effect(detail, 2, false);
    case ARM64_INS_LDRSW:
        return load_effect(detail, 4, true);
    default:
        return none;
    }
}

static void read_flow(struct instruction *instruction, const cs_insn *decoded) {
    const cs_arm64 *detail = &decoded->detail->arm64;
    switch (decoded->id) {
    case ARM64_INS_B:
    case ARM64_INS_BL:
    case ARM64_INS_CBZ:
    case ARM64_INS_CBNZ:
    case ARM64_INS_TBZ:
    case ARM64_INS_TBNZ:
        instruction->flow = decoded->id == ARM64_INS_BL ? FLOW_CALL : FLOW_JUMP;
        instruction->is_conditional = detail->op_count > 1 || decoded->mnemonic[1] == '.';
        instruction->tests_range = detail->cc == ARM64_CC_HI || detail->cc == ARM64_CC_LS;
        instruction->reference = detail->operands[detail->op_count - 1].imm;
        break;
    case ARM64_INS_BR:
    case ARM64_INS_BLR:
        instruction->flow = decoded->id == ARM64_INS_BLR ? FLOW_CALL : FLOW_JUMP;
        instruction->is_indirect = true;
        instruction->target_register = operand_register(&detail->operands[0]);
        break;
    case ARM64_INS_RET:
        instruction->flow = FLOW_RETURN;
        break;
    case ARM64_INS_BRK:
        instruction->flow = FLOW_TRAP;
        break;
    case ARM64_INS_ADR:
    case ARM64_INS_ADRP:
        instruction->reference = detail->operands[1].imm;
        instruction->makes_page = decoded->id == ARM64_INS_ADRP;
        break;
    default:
        break;
    }
}

static bool writes_first_operand(const cs_insn *decoded, const struct instruction *instruction) {
    return instruction->flow == FLOW_NEXT && !instruction->stores && decoded->id != ARM64_INS_CMP &&
           decoded->id != ARM64_INS_CMN && decoded->id != ARM64_INS_CCMP && decoded->id != ARM64_INS_TST;
}

/* The read-modify-writes and authenticated returns of Armv8.1 and 8.3, which Capstone 4 does not know. */
static bool is_atomic(uint32_t word) {
    return (word & 0x3f200c00) == 0x38200000 || (word & 0x3fa07c00) == 0x08a07c00;
}

static bool is_authenticated_return(uint32_t word) {
    return (word & 0xfffffbff) == 0xd65f0bff;
}

static bool aarch64_decode(struct decoder *decoder, const uint8_t *bytes, size_t size, bool wants_text,
                           struct instruction *instruction) {
    (void)wants_text;
    uint32_t word;
    if (size < sizeof word) {
        return false;
    }
    memcpy(&word, bytes, sizeof word);
    word = le32toh(word);
    const cs_insn *decoded = capstone_decode(decoder, bytes, word, instruction);
    instruction->loads = is_atomic(word) || strncmp(instruction->text, "ld", 2) == 0;
    instruction->stores = is_atomic(word) || strncmp(instruction->text, "st", 2) == 0;
    if (decoded == NULL) {
        instruction->flow = is_authenticated_return(word) ? FLOW_RETURN : FLOW_NEXT;
        return word != 0;
    }
    read_flow(instruction, decoded);
    instruction->effect = effect_of(decoded);
    const cs_arm64_op *operands = decoded->detail->arm64.operands;
    if (operands[1].type == ARM64_OP_MEM && operands[1].mem.index == ARM64_REG_INVALID) {
        instruction->offset_register = register_number(operands[1].mem.base);
    } else if (decoded->id == ARM64_INS_ADD && operands[2].type == ARM64_OP_IMM) {
        instruction->offset_register = operand_register(&operands[1]);
    }
    if (writes_first_operand(decoded, instruction)) {
        instruction->clobbered = UINT64_C(1) << operand_register(&operands[0]);
    }
    if (operands[1].type == ARM64_OP_MEM && decoded->detail->arm64.writeback) {
        instruction->clobbered |= UINT64_C(1) << register_number(operands[1].mem.base);
    }
    if (decoded->id == ARM64_INS_LDP) {
        instruction->clobbered |= UINT64_C(1) << operand_register(&operands[1]);
    }
    return true;
}

bool aarch64_open(struct decoder *decoder, struct error *error) {
    decoder->decode = aarch64_decode;
    return capstone_open(decoder, CS_ARCH_ARM64, CS_MODE_LITTLE_ENDIAN, error);
}
