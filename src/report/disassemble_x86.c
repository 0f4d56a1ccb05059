#include "report/disassemble.h"

#include "base/memory.h"

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <string.h>

static const struct {
    ZydisInstructionAttributes attribute;
    const char *text;
} prefixes[] = {
    {0, ""},
    {ZYDIS_ATTRIB_HAS_REP, "rep "},
    {ZYDIS_ATTRIB_HAS_REPE, "repe "},
    {ZYDIS_ATTRIB_HAS_REPNE, "repne "},
    {ZYDIS_ATTRIB_HAS_LOCK, "lock "},
};

static bool decode(const uint8_t *code, size_t size, ZydisDecodedInstruction *instruction,
                   ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(operands != NULL ? ZydisDecoderDecodeFull(&decoder, code, size, instruction, operands)
                                         : ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, instruction));
}

/* Scalar arithmetic uses the vector registers too. Its mnemonics end in "s" and the type, as in addsd and cvtsd2si;
 * so do a few packed ones, such as pminsd and vbroadcastss. */
static bool is_scalar(const char *name) {
    name += *name == 'v';
    if (*name == 'p' || strncmp(name, "broadcast", strlen("broadcast")) == 0) {
        return false;
    }
    const char *end =
        strncmp(name, "cvt", 3) == 0 && strchr(name, '2') != NULL ? strchr(name, '2') : strchr(name, '\0');
    return (end - name >= 2 && end[-2] == 's' && strchr("sdhi", end[-1]) != NULL) || strcmp(name, "movd") == 0 ||
           strcmp(name, "movq") == 0;
}

static enum mnemonic_class classify(const ZydisDecodedInstruction *instruction, const uint8_t *code, const char *name) {
    if (instruction->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE) {
        return CLASS_BRANCH;
    }
    if (instruction->meta.isa_ext == ZYDIS_ISA_EXT_X87) {
        return CLASS_SCALAR;
    }
    ZydisDecodedInstruction again;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    bool may_be_vector =
        instruction->meta.isa_ext != ZYDIS_ISA_EXT_BASE && instruction->meta.isa_ext != ZYDIS_ISA_EXT_LONGMODE;
    for (int i = may_be_vector && decode(code, instruction->length, &again, operands) ? again.operand_count_visible : 0;
         i-- > 0;) {
        ZydisRegisterClass class = operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER
                                       ? ZydisRegisterGetClass(operands[i].reg.value)
                                       : ZYDIS_REGCLASS_INVALID;
        if (class == ZYDIS_REGCLASS_XMM || class == ZYDIS_REGCLASS_YMM || class == ZYDIS_REGCLASS_ZMM ||
            class == ZYDIS_REGCLASS_MMX || class == ZYDIS_REGCLASS_TMM || class == ZYDIS_REGCLASS_MASK) {
            return is_scalar(name) ? CLASS_SCALAR : CLASS_VECTOR;
        }
    }
    return CLASS_GENERAL;
}

static struct mnemonic disassemble_mnemonic(const uint8_t *code, size_t size) {
    ZydisDecodedInstruction instruction;
    if (!decode(code, size, &instruction, NULL)) {
        return (struct mnemonic){"", "(unknown)", CLASS_UNKNOWN, 0};
    }
    size_t prefix = COUNT_OF(prefixes) - 1;
    while (prefix > 0 && !(instruction.attributes & prefixes[prefix].attribute)) {
        prefix--;
    }
    const char *name = ZydisMnemonicGetString(instruction.mnemonic);
    enum mnemonic_class class = classify(&instruction, code, name);
    uint32_t number = (instruction.mnemonic * COUNT_OF(prefixes) + prefix) * CLASS_COUNT + class;
    return (struct mnemonic){prefixes[prefix].text, name, class, number};
}

static struct assembly disassemble(const uint8_t *code, size_t size, uint64_t address) {
    struct assembly assembly = {.text = "(unknown)"};
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!decode(code, size, &instruction, operands)) {
        return assembly;
    }
    ZydisFormatter formatter;
    ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE, ZYDIS_PADDING_DISABLED);
    ZydisFormatterFormatInstruction(&formatter, &instruction, operands, instruction.operand_count_visible,
                                    assembly.text, sizeof assembly.text, address, NULL);
    if (instruction.operand_count_visible > 0 && operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
        operands[0].imm.is_relative) {
        ZydisCalcAbsoluteAddress(&instruction, &operands[0], address, &assembly.target);
    }
    return assembly;
}

const struct disassembler x86_64_disassembler = {"x86_64", disassemble_mnemonic, disassemble};
