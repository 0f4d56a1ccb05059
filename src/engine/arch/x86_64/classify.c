#include "engine/arch/x86_64/classify.h"

#include <Zydis/Zydis.h>

struct decoded {
    ZydisDecodedInstruction whole;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static register_set register_bit(ZydisRegister reg) {
    reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15 ? 1U << (reg - ZYDIS_REGISTER_RAX) : 0;
}

static bool touches_no_memory(const ZydisDecodedInstruction *whole) {
    ZydisInstructionCategory category = whole->meta.category;
    return category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP || category == ZYDIS_CATEGORY_CLDEMOTE;
}

/* Instructions of one form differ in their SIB byte, so what that names is left out. */
static unsigned address_registers(const ZydisDecodedOperand *operand, const struct form *form) {
    bool from_sib = (form->traits & TRAIT_SIB) && operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT;
    return from_sib ? 0 : register_bit(operand->mem.base) | register_bit(operand->mem.index);
}

static void add_memory(const ZydisDecodedInstruction *whole, const ZydisDecodedOperand *operand, struct form *form) {
    form->used |= address_registers(operand, form);
    if (touches_no_memory(whole)) {
        return;
    }
    if (operand->mem.base == ZYDIS_REGISTER_RIP || operand->mem.base == ZYDIS_REGISTER_EIP) {
        form->traits |= TRAIT_RIP_RELATIVE;
    }
    if (operand->mem.type != ZYDIS_MEMOP_TYPE_MEM && operand->mem.type != ZYDIS_MEMOP_TYPE_VSIB) {
        return;
    }
    form->traits |= operand->mem.segment == ZYDIS_REGISTER_FS ? TRAIT_FS : 0;
    form->traits |= operand->mem.segment == ZYDIS_REGISTER_GS ? TRAIT_GS : 0;
    if (whole->meta.category == ZYDIS_CATEGORY_PREFETCH || whole->meta.category == ZYDIS_CATEGORY_PREFETCHWT1) {
        form->shape |= SHAPE_PREFETCH;
        return;
    }
    form->shape |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? SHAPE_LOAD : 0;
    form->shape |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? SHAPE_STORE : 0;
}

/* Returns the general registers that are read as operands or to form an address. */
static unsigned add_operands(const struct decoded *decoded, struct form *form) {
    unsigned read = 0;
    for (unsigned i = 0; i < decoded->whole.operand_count; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            add_memory(&decoded->whole, operand, form);
            read |= address_registers(operand, form);
        } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            ZydisRegister reg = operand->reg.value;
            form->used |= register_bit(reg);
            form->written |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? register_bit(reg) : 0;
            read |= operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? register_bit(reg) : 0;
            form->traits |= reg == ZYDIS_REGISTER_GS ? TRAIT_GS : 0;
        }
    }
    return read;
}

/* An exchange with memory is locked even without the prefix. */
static unsigned rare_shape(const ZydisDecodedInstruction *whole, const struct form *form) {
    switch (whole->mnemonic) {
    case ZYDIS_MNEMONIC_XCHG:
        return form->shape & SHAPE_LOAD ? SHAPE_ATOMIC : 0;
    case ZYDIS_MNEMONIC_LFENCE:
    case ZYDIS_MNEMONIC_MFENCE:
    case ZYDIS_MNEMONIC_SFENCE:
        return SHAPE_ATOMIC;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
    case ZYDIS_MNEMONIC_DIVPD ... ZYDIS_MNEMONIC_DIVSS:
    case ZYDIS_MNEMONIC_VDIVPD ... ZYDIS_MNEMONIC_VDIVSS:
    case ZYDIS_MNEMONIC_FDIV ... ZYDIS_MNEMONIC_FDIVRP:
    case ZYDIS_MNEMONIC_FIDIV:
    case ZYDIS_MNEMONIC_FIDIVR:
    case ZYDIS_MNEMONIC_FPREM:
    case ZYDIS_MNEMONIC_FPREM1:
    case ZYDIS_MNEMONIC_SQRTPD ... ZYDIS_MNEMONIC_SQRTSS:
    case ZYDIS_MNEMONIC_VSQRTPD ... ZYDIS_MNEMONIC_VSQRTSS:
    case ZYDIS_MNEMONIC_FSQRT:
        return SHAPE_DIVISION;
    default:
        return whole->attributes & ZYDIS_ATTRIB_HAS_LOCK ? SHAPE_ATOMIC : 0;
    }
}

static unsigned mnemonic_traits(const struct decoded *decoded, const struct form *form, unsigned read) {
    bool harmless = !(form->shape & (SHAPE_LOAD | SHAPE_STORE));
    bool loads_rsp = form->written == 1 << RSP && !(read & 1 << RBP) && !(harmless && (read & 1 << RSP));
    switch (decoded->whole.mnemonic) {
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
        return harmless ? TRAIT_KILLS_FLAGS | TRAIT_COMPARES : 0;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
        return harmless ? TRAIT_KILLS_FLAGS : 0;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_LEA:
        if (form->written & 1 << RSP) {
            return loads_rsp ? TRAIT_LOADS_SP : 0;
        }
        harmless &= !(decoded->whole.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) && !(form->traits & TRAIT_SIB);
        return harmless && ENCODING(form)->operand_size >= 4 && form->written && !(read & form->written)
                   ? TRAIT_KILLS_WRITTEN
                   : 0;
    case ZYDIS_MNEMONIC_XCHG:
        return form->written & 1 << RSP ? TRAIT_LOADS_SP : 0;
    case ZYDIS_MNEMONIC_POP:
        return decoded->whole.opcode == 0x58 + RSP && !(form->traits & TRAIT_EXTENDED_BASE) ? TRAIT_LOADS_SP : 0;
    case ZYDIS_MNEMONIC_RDGSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
    case ZYDIS_MNEMONIC_LGS:
        return TRAIT_GS;
    default:
        return 0;
    }
}

static enum emulation emulation_of(const ZydisDecodedInstruction *whole, const struct form *form) {
    switch (whole->mnemonic) {
    case ZYDIS_MNEMONIC_INT:
        return EMULATE_INTERRUPT;
    case ZYDIS_MNEMONIC_IRETQ:
        return EMULATE_INTERRUPT_RETURN;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_SYSENTER:
        return EMULATE_UNSUPPORTED;
    case ZYDIS_MNEMONIC_XCHG:
        return form->used == 1 << RBX && form_length(form) == 3 ? EMULATE_REQUEST : EMULATE_NOTHING;
    case ZYDIS_MNEMONIC_CPUID:
        return EMULATE_CPUID;
    case ZYDIS_MNEMONIC_XGETBV:
        return EMULATE_XGETBV;
    case ZYDIS_MNEMONIC_RDTSC:
        return EMULATE_RDTSC;
    case ZYDIS_MNEMONIC_RDTSCP:
        return EMULATE_RDTSCP;
    case ZYDIS_MNEMONIC_RDPID:
        return EMULATE_RDPID;
    case ZYDIS_MNEMONIC_RDRAND:
    case ZYDIS_MNEMONIC_RDSEED:
        return EMULATE_RDRAND;
    case ZYDIS_MNEMONIC_PAUSE:
        return EMULATE_PAUSE;
    default:
        break;
    }
    if (whole->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) {
        bool plain_return = whole->mnemonic == ZYDIS_MNEMONIC_RET && whole->operand_width == 64;
        return plain_return ? EMULATE_FAR_RETURN : EMULATE_UNSUPPORTED;
    }
    bool branches = whole->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
    bool unsupported =
        (branches && whole->operand_width == 16) || ((form->traits & TRAIT_GS) && !cpu.base_instructions);
    return unsupported ? EMULATE_UNSUPPORTED : EMULATE_NOTHING;
}

static enum form_kind kind_of(const ZydisDecodedInstruction *whole) {
    bool direct = whole->raw.imm[0].is_relative;
    switch (whole->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return direct ? FORM_JUMP : FORM_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return direct ? FORM_CALL : FORM_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return FORM_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
        return FORM_SYSCALL;
    case ZYDIS_MNEMONIC_XBEGIN:
        return FORM_TRANSACTION;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
        return FORM_TRAP;
    default:
        break;
    }
    if (direct && whole->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY) {
        return (whole->opcode & 0xfc) == 0xe0 ? FORM_RIGID_CONDITIONAL : FORM_CONDITIONAL;
    }
    bool repeated = whole->attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
    return repeated && whole->meta.category == ZYDIS_CATEGORY_STRINGOP ? FORM_ITERATED : FORM_PLAIN;
}

/* VEX and its successors store the bit inverted. */
static bool has_extended_base(const ZydisDecodedInstruction *whole) {
    switch (whole->encoding) {
    case ZYDIS_INSTRUCTION_ENCODING_VEX:
        return !whole->raw.vex.B;
    case ZYDIS_INSTRUCTION_ENCODING_XOP:
        return !whole->raw.xop.B;
    case ZYDIS_INSTRUCTION_ENCODING_EVEX:
        return !whole->raw.evex.B;
    case ZYDIS_INSTRUCTION_ENCODING_MVEX:
        return !whole->raw.mvex.B;
    default:
        return whole->raw.rex.B;
    }
}

static unsigned encoding_traits(const ZydisDecodedInstruction *whole) {
    const ZydisAccessedFlags *flags = whole->cpu_flags;
    bool sib = whole->attributes & ZYDIS_ATTRIB_HAS_SIB;
    return (sib ? TRAIT_SIB : 0) | (sib && whole->raw.modrm.mod == 0 ? TRAIT_SIB_DECIDES_LENGTH : 0) |
           (has_extended_base(whole) ? TRAIT_EXTENDED_BASE : 0) | (whole->address_width == 32 ? TRAIT_ADDRESS_32 : 0) |
           (flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined) ? TRAIT_WRITES_FLAGS : 0);
}

static void describe(const struct decoded *decoded, struct classification *out) {
    const ZydisDecodedInstruction *whole = &decoded->whole;
    struct form *form = &out->form;
    unsigned immediates = (whole->raw.imm[0].size + whole->raw.imm[1].size) / 8;
    unsigned displacement = whole->raw.disp.size / 8;
    *form = (struct form){
        .traits = encoding_traits(whole),
        .kind = kind_of(whole),
    };
    *ENCODING(form) = (struct encoding){
        .opcode = whole->opcode,
        .rex = whole->attributes & ZYDIS_ATTRIB_HAS_REX ? out->bytes[whole->raw.rex.offset] : 0,
        .modrm_offset = whole->attributes & ZYDIS_ATTRIB_HAS_MODRM ? whole->raw.modrm.offset : 0,
        .immediate_size = immediates,
        .operand_size = whole->operand_width / 8,
    };
    form->shape = whole->length - (form->traits & TRAIT_SIB_DECIDES_LENGTH ? displacement : 0);
    unsigned read = add_operands(decoded, form);
    form->shape |= rare_shape(whole, form);
    form->traits |= mnemonic_traits(decoded, form, read);
    ENCODING(form)->emulation = emulation_of(whole, form);
    form->traits |= ENCODING(form)->emulation != EMULATE_NOTHING ? TRAIT_MAY_BE_EMULATED : 0;
    out->key_size = ENCODING(form)->modrm_offset != 0 ? ENCODING(form)->modrm_offset + 1U
                                                      : whole->length - immediates - displacement;
}

void classify(void *classification) {
    struct classification *out = classification;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_AMD_BRANCHES, cpu.amd);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MPX, false); /* Linux runs these as no-ops */
    struct decoded decoded;
    ZyanStatus status = ZydisDecoderDecodeFull(&decoder, out->bytes, out->available, &decoded.whole, decoded.operands);
    if (ZYAN_SUCCESS(status)) {
        describe(&decoded, out);
        out->result = DECODE_OK;
    } else {
        bool is_short = status == ZYDIS_STATUS_NO_MORE_DATA && out->available < MAX_INSTRUCTION;
        out->result = is_short ? DECODE_SHORT : DECODE_UNKNOWN;
    }
}
