#include "vm/decode.h"

#include <Zydis/Zydis.h>

static ZydisDecoder zydis;
static ZydisFormatter formatter;

static uint8_t register_number(ZydisRegister name) {
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? ZydisRegisterGetId(whole) : REGISTER_NONE;
}

static uint8_t operand_register(const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? register_number(operand->reg.value) : REGISTER_NONE;
}

static struct effect address_of(const struct instruction *instruction, uint8_t destination,
                                const ZydisDecodedOperandMem *memory) {
    if (memory->base == ZYDIS_REGISTER_RIP) {
        return effect_add(destination, REGISTER_NONE, instruction->reference);
    }
    uint8_t shift = memory->scale ? __builtin_ctz(memory->scale) : 0;
    return effect_sum(destination, register_number(memory->base), register_number(memory->index), shift,
                      memory->disp.value);
}

static struct effect move_effect(const struct instruction *instruction, uint8_t destination,
                                 const ZydisDecodedOperand *source, bool is_signed) {
    if (source->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        return effect_load(address_of(instruction, destination, &source->mem), source->size / 8, is_signed);
    }
    if (source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        return effect_add(destination, REGISTER_NONE, source->imm.value.s);
    }
    struct effect effect = effect_sum(destination, REGISTER_NONE, operand_register(source), 0, 0);
    effect.kind = effect.index == REGISTER_NONE ? EFFECT_NONE : EFFECT_SUM;
    effect.width = source->size / 8;
    effect.is_signed = is_signed;
    return effect;
}

static struct effect effect_of(const struct instruction *instruction, ZydisMnemonic mnemonic,
                               const ZydisDecodedOperand *operands) {
    const struct effect none = {0};
    uint8_t destination = operand_register(&operands[0]), source = operand_register(&operands[1]);
    bool is_immediate = operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
    int64_t immediate = operands[1].imm.value.s;
    if (mnemonic == ZYDIS_MNEMONIC_CMP && is_immediate) {
        return effect_compare(destination, operands[0].size == 8 ? (uint8_t)immediate : immediate);
    }
    if (mnemonic == ZYDIS_MNEMONIC_MOV && operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY && source != REGISTER_NONE) {
        return effect_store(address_of(instruction, REGISTER_NONE, &operands[0].mem), operands[0].size / 8, source);
    }
    switch (destination == REGISTER_NONE ? ZYDIS_MNEMONIC_INVALID : mnemonic) {
    case ZYDIS_MNEMONIC_LEA:
        return address_of(instruction, destination, &operands[1].mem);
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
        return move_effect(instruction, destination, &operands[1], false);
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CDQE:
        return move_effect(instruction, destination, &operands[1], true);
    case ZYDIS_MNEMONIC_ADD:
        if (source != REGISTER_NONE) {
            return effect_sum(destination, destination, source, 0, 0);
        }
        return is_immediate ? effect_add(destination, destination, immediate)
                            : move_effect(instruction, REGISTER_NONE, &operands[1], false);
    case ZYDIS_MNEMONIC_SUB:
        return is_immediate ? effect_subtract(destination, destination, immediate, true) : none;
    case ZYDIS_MNEMONIC_DEC:
        return effect_add(destination, destination, -1);
    case ZYDIS_MNEMONIC_SHL:
        return is_immediate ? effect_sum(destination, REGISTER_NONE, destination, immediate & 63, 0) : none;
    default:
        return none;
    }
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded) {
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
    case ZYDIS_CATEGORY_UNCOND_BR:
        return decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_NONE ? FLOW_NEXT : FLOW_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_RET:
        return FLOW_RETURN;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_UD2 || decoded->mnemonic == ZYDIS_MNEMONIC_HLT ||
                       decoded->mnemonic == ZYDIS_MNEMONIC_INT3
                   ? FLOW_TRAP
                   : FLOW_NEXT;
    }
}

static void read_operands(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                          const ZydisDecodedOperand *operands) {
    ZydisInstructionCategory category = decoded->meta.category;
    bool is_hint = category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP ||
                   category == ZYDIS_CATEGORY_PREFETCH || category == ZYDIS_CATEGORY_PREFETCHWT1;
    for (unsigned i = 0; i < decoded->operand_count && !is_hint; i++) {
        const ZydisDecodedOperand *operand = &operands[i];
        bool is_written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN) {
            instruction->loads |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
            instruction->stores |= is_written;
        }
        if (is_written && operand_register(operand) != REGISTER_NONE) {
            instruction->clobbered |= UINT64_C(1) << operand_register(operand);
        }
        ZyanU64 address;
        bool is_thread_local = operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.segment == ZYDIS_REGISTER_FS;
        if (!is_thread_local &&
            ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(decoded, operand, instruction->address, &address))) {
            instruction->reference = address;
        }
    }
}

static bool x86_64_decode(struct decoder *decoder, const uint8_t *bytes, size_t size, bool wants_text,
                          struct instruction *instruction) {
    (void)decoder;
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {0};
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&zydis, bytes, size, &decoded, operands))) {
        return false;
    }
    instruction->size = decoded.length;
    instruction->flow = flow_of(&decoded);
    read_operands(instruction, &decoded, operands);
    if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_CALL) {
        instruction->is_conditional = decoded.meta.category == ZYDIS_CATEGORY_COND_BR;
        instruction->tests_range = decoded.mnemonic == ZYDIS_MNEMONIC_JNBE || decoded.mnemonic == ZYDIS_MNEMONIC_JBE;
        instruction->is_indirect = operands[0].type != ZYDIS_OPERAND_TYPE_IMMEDIATE;
    }
    if (instruction->is_indirect) {
        instruction->target_register = REGISTER_TARGET;
        instruction->effect = move_effect(instruction, REGISTER_TARGET, &operands[0], false);
    } else {
        instruction->effect = effect_of(instruction, decoded.mnemonic, operands);
    }
    if (wants_text) {
        ZydisFormatterFormatInstruction(&formatter, &decoded, operands, decoded.operand_count_visible,
                                        instruction->text, sizeof instruction->text, instruction->address, NULL);
    }
    return true;
}

bool x86_64_open(struct decoder *decoder, struct error *error) {
    (void)error;
    ZydisDecoderInit(&zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_PADDING_DISABLED);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_IMM_PADDING, ZYDIS_PADDING_DISABLED);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_IMM_SIGNEDNESS, ZYDIS_SIGNEDNESS_AUTO);
    decoder->decode = x86_64_decode;
    return true;
}
