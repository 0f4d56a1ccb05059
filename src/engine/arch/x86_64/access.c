#include "engine/arch/access.h"

#include "engine/arch/x86_64/decode.h"

#include <Zydis/Zydis.h>
#include <asm/prctl.h>
#include <string.h>
#include <sys/syscall.h>

struct decoded {
    ZydisDecodedInstruction whole;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct description {
    uint8_t bytes[MAX_INSTRUCTION]; /* with no displacement from rip */
    uint8_t count;
    struct form form;
    struct access accesses[MAX_ACCESSES];
};

static uint8_t general_register(ZydisRegister reg) {
    reg = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return reg >= ZYDIS_REGISTER_RAX && reg <= ZYDIS_REGISTER_R15 ? reg - ZYDIS_REGISTER_RAX : NO_REGISTER;
}

static bool is_vector(const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value >= ZYDIS_REGISTER_XMM0 &&
           operand->reg.value <= ZYDIS_REGISTER_ZMM31;
}

static void split(struct access *access, enum access_kind kind, unsigned element_size, ZydisRegister mask) {
    access->kind = kind;
    access->elements = access->size / element_size;
    access->size = element_size;
    access->mask = ZydisRegisterGetId(mask);
    access->flags |= ZydisRegisterGetClass(mask) == ZYDIS_REGCLASS_MASK ? ACCESS_BIT_MASK : 0;
}

static void describe_gather(const struct decoded *decoded, const ZydisDecodedOperand *operand, struct access *access) {
    const ZydisDecodedInstruction *whole = &decoded->whole;
    bool wide_index = whole->opcode & 1;
    bool vex = whole->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX;
    unsigned size = (vex ? whole->raw.vex.W : whole->raw.evex.W) ? 8 : 4;
    split(access, ACCESS_GATHERED, size, vex ? decoded->operands[2].reg.value : whole->avx.mask.reg);
    access->elements = whole->avx.vector_length / 8 / (wide_index ? 8 : size);
    access->indexes = ZydisRegisterGetId(operand->mem.index);
    access->flags |= wide_index ? ACCESS_WIDE_INDEX : 0;
}

/* The other masked instructions, such as shuffles, read their whole operand whatever the mask. */
static bool mask_spares_memory(const ZydisDecodedInstruction *whole) {
    switch (whole->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_E1:
    case ZYDIS_EXCEPTION_CLASS_E2:
    case ZYDIS_EXCEPTION_CLASS_E3:
    case ZYDIS_EXCEPTION_CLASS_E4:
    case ZYDIS_EXCEPTION_CLASS_E5:
    case ZYDIS_EXCEPTION_CLASS_E6:
    case ZYDIS_EXCEPTION_CLASS_E10:
    case ZYDIS_EXCEPTION_CLASS_E11:
        return whole->avx.mask.reg > ZYDIS_REGISTER_K0 && whole->avx.broadcast.mode == ZYDIS_BROADCAST_MODE_INVALID;
    default:
        return false;
    }
}

/* A bit of the mask stands for an element of the result, which may be made from several in memory. */
static void describe_opmask(const struct decoded *decoded, const ZydisDecodedOperand *operand, struct access *access) {
    const ZydisDecodedOperand *result = &decoded->operands[0];
    ZydisInstructionCategory category = decoded->whole.meta.category;
    bool compressed = category == ZYDIS_CATEGORY_COMPRESS || category == ZYDIS_CATEGORY_EXPAND;
    unsigned elements = operand->element_count;
    elements = is_vector(result) && result->element_count < elements ? result->element_count : elements;
    split(access, compressed ? ACCESS_COMPRESSED : ACCESS_MASKED, access->size / elements, decoded->whole.avx.mask.reg);
}

static void describe_by_mnemonic(const struct decoded *decoded, bool is_explicit, struct access *access) {
    const ZydisDecodedOperand *second = &decoded->operands[1];
    switch (decoded->whole.mnemonic) {
    case ZYDIS_MNEMONIC_POP: /* its destination is found with the new rsp */
        access->displacement += is_explicit && access->base == RSP ? access->size : 0;
        break;
    case ZYDIS_MNEMONIC_XLAT:
        access->kind = ACCESS_TABLE;
        access->index = RAX;
        break;
    case ZYDIS_MNEMONIC_BT:
    case ZYDIS_MNEMONIC_BTC:
    case ZYDIS_MNEMONIC_BTR:
    case ZYDIS_MNEMONIC_BTS:
        if (second->type == ZYDIS_OPERAND_TYPE_REGISTER) {
            access->kind = ACCESS_BIT;
            access->bit = general_register(second->reg.value);
        }
        break;
    case ZYDIS_MNEMONIC_VMASKMOVPS:
    case ZYDIS_MNEMONIC_VPMASKMOVD:
        split(access, ACCESS_MASKED, 4, second->reg.value);
        break;
    case ZYDIS_MNEMONIC_VMASKMOVPD:
    case ZYDIS_MNEMONIC_VPMASKMOVQ:
        split(access, ACCESS_MASKED, 8, second->reg.value);
        break;
    case ZYDIS_MNEMONIC_MASKMOVDQU:
    case ZYDIS_MNEMONIC_VMASKMOVDQU:
        split(access, ACCESS_MASKED, 1, second->reg.value);
        break;
    case ZYDIS_MNEMONIC_CLFLUSH:
    case ZYDIS_MNEMONIC_CLFLUSHOPT:
        access->kind = ACCESS_FLUSH;
        break;
    case ZYDIS_MNEMONIC_CLWB: /* names a line by any of its bytes */
        access->size = 1;
        break;
    default:
        break;
    }
}

static unsigned flags_of(const ZydisDecodedOperand *operand, const struct form *form, bool on_stack) {
    return (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? ACCESS_READS : 0) |
           (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? ACCESS_WRITES : 0) |
           (operand->mem.segment == ZYDIS_REGISTER_FS ? ACCESS_THREAD_BASE : 0) |
           (operand->mem.segment == ZYDIS_REGISTER_GS ? ACCESS_OTHER_BASE : 0) |
           ((form->traits & TRAIT_ADDRESS_32) && !on_stack ? ACCESS_ADDRESS_32 : 0);
}

static struct access describe_operand(const struct form *form, const struct decoded *decoded,
                                      const ZydisDecodedOperand *operand) {
    bool is_explicit = operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT;
    bool on_stack = !is_explicit && operand->mem.segment == ZYDIS_REGISTER_SS;
    struct access access = {
        .displacement = operand->mem.disp.value,
        .size = operand->size >= 8 ? operand->size / 8 : 1,
        .kind = form->kind == FORM_ITERATED ? ACCESS_ITERATED : ACCESS_PLAIN,
        .flags = flags_of(operand, form, on_stack),
        .base = general_register(operand->mem.base),
        .index = general_register(operand->mem.index),
        .scale = operand->mem.scale,
        .bit = NO_REGISTER,
    };
    if (on_stack && (access.flags & ACCESS_WRITES)) {
        access.displacement = -(uint64_t)access.size;
    }
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
        describe_gather(decoded, operand, &access);
    } else if (mask_spares_memory(&decoded->whole)) {
        describe_opmask(decoded, operand, &access);
    } else {
        describe_by_mnemonic(decoded, is_explicit, &access);
    }
    return access;
}

static void describe_operands(const struct decoded *decoded, struct description *description) {
    struct access *accesses = description->accesses;
    for (unsigned i = 0; i < decoded->whole.operand_count && description->count < MAX_ACCESSES; i++) {
        const ZydisDecodedOperand *operand = &decoded->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            (operand->mem.type == ZYDIS_MEMOP_TYPE_MEM || operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB ||
             decoded->whole.mnemonic == ZYDIS_MNEMONIC_LEA)) {
            accesses[description->count++] = describe_operand(&description->form, decoded, operand);
        }
    }
    if (description->count == 2 && !(accesses[0].flags & ACCESS_READS)) {
        struct access destination = accesses[0];
        accesses[0] = accesses[1];
        accesses[1] = destination;
    } else if (description->count == 2 && (accesses[1].flags & ACCESS_READS)) {
        accesses[1].flags |= ACCESS_SECOND_READ;
    }
}

static void describe_segment_change(const struct decoded *decoded, struct description *description) {
    ZydisMnemonic mnemonic = decoded->whole.mnemonic;
    if (mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
        description->accesses[description->count++] =
            (struct access){.kind = ACCESS_SYSCALL, .base = RSI, .index = RAX, .bit = RDI};
    } else if (mnemonic == ZYDIS_MNEMONIC_WRFSBASE || mnemonic == ZYDIS_MNEMONIC_WRGSBASE) {
        description->accesses[description->count++] = (struct access){
            .kind = ACCESS_SET_BASE,
            .flags = (mnemonic == ZYDIS_MNEMONIC_WRFSBASE ? ACCESS_THREAD_BASE : ACCESS_OTHER_BASE) |
                     (decoded->operands[0].size == 32 ? ACCESS_ADDRESS_32 : 0),
            .base = general_register(decoded->operands[0].reg.value),
            .index = NO_REGISTER,
            .bit = NO_REGISTER,
        };
    }
}

static void describe(void *argument) {
    struct description *description = argument;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_AMD_BRANCHES, cpu.amd);
    struct decoded decoded;
    if (ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, description->bytes, form_length(&description->form),
                                            &decoded.whole, decoded.operands))) {
        describe_operands(&decoded, description);
        describe_segment_change(&decoded, description);
    }
}

/* A program has far fewer distinct instructions than instructions, so Zydis sees each once. */
static const struct description *recall(const struct instruction *instruction) {
    unsigned length = form_length(&instruction->form);
    uint8_t bytes[MAX_INSTRUCTION] = {0};
    memcpy(bytes, instruction->bytes, length);
    if (instruction->form.traits & TRAIT_RIP_RELATIVE) {
        memset(bytes + ENCODING(&instruction->form)->modrm_offset + 1, 0, sizeof(int32_t));
    }
    uint32_t *row = map_place(&cpu.accesses_by_bytes, hash_bytes(0, bytes, length));
    if (*row == NONE || memcmp(((struct description *)cpu.accesses.rows)[*row].bytes, bytes, length) != 0) {
        *row = cpu.accesses.count;
        struct description *description = ARRAY_PUSH(&cpu.accesses, struct description);
        memcpy(description->bytes, bytes, length);
        description->form = instruction->form;
        cpu_call_library(describe, description);
    }
    return (struct description *)cpu.accesses.rows + *row;
}

static unsigned describe_all(const struct instruction *instruction, struct access accesses[MAX_ACCESSES]) {
    const struct form *form = &instruction->form;
    const struct description *description = recall(instruction);
    for (unsigned i = 0; i < description->count; i++) {
        accesses[i] = description->accesses[i];
        if ((form->traits & TRAIT_RIP_RELATIVE) && accesses[i].base == NO_REGISTER) {
            accesses[i].displacement = instruction_rip_operand(instruction);
        }
    }
    return description->count;
}

unsigned access_describe(const struct instruction *instruction, struct access accesses[MAX_ACCESSES]) {
    enum { WRITE_BASE_OPCODE = 0xae };
    const struct form *form = &instruction->form;
    bool may_have_any = (form->shape & (SHAPE_LOAD | SHAPE_STORE)) || form->kind == FORM_SYSCALL ||
                        ENCODING(form)->opcode == WRITE_BASE_OPCODE;
    return may_have_any ? describe_all(instruction, accesses) : 0;
}

bool access_describe_prefetch(const struct instruction *instruction, struct access *access) {
    struct access accesses[MAX_ACCESSES] = {0};
    unsigned count = describe_all(instruction, accesses);
    *access = accesses[0];
    return count == 1 && access->kind == ACCESS_PLAIN;
}

/* `mov $constant, %reg` and `lea`. */
bool access_describe_pointer(const struct instruction *instruction, struct access *access) {
    enum { MOVE_CONSTANT = 0xb8, ANY_REGISTER = 0xf8, LEA = 0x8d };
    uint8_t opcode = instruction->bytes[ENCODING(&instruction->form)->rex != 0];
    if ((opcode & ANY_REGISTER) == MOVE_CONSTANT) {
        *access = (struct access){instruction_immediate(instruction), .base = NO_REGISTER, .index = NO_REGISTER};
        return true;
    }
    return opcode == LEA && access_describe_prefetch(instruction, access) && access->index == NO_REGISTER;
}

static struct logged_vector whole_vector(uint8_t number, unsigned bytes) {
    return (struct logged_vector){number, bytes < 16 ? 16 : bytes};
}

/* A size of 2 or 8 stands for a k register. */
void access_vectors(const struct access *access, struct logged_vector vectors[LOGGED_VECTORS]) {
    vectors[VECTOR_MASK] = access->flags & ACCESS_BIT_MASK
                               ? (struct logged_vector){access->mask, access->elements > 16 ? 8 : 2}
                               : whole_vector(access->mask, access->elements * access->size);
    if (access->kind == ACCESS_GATHERED) {
        unsigned index_size = access->flags & ACCESS_WIDE_INDEX ? 8 : 4;
        vectors[VECTOR_INDEXES] = whole_vector(access->indexes, access->elements * index_size);
    }
}

struct thread_bases access_bases(const struct scratch *scratch) {
    return (struct thread_bases){cpu_get_fs(), scratch->program_base};
}

/* ---- From registers to addresses ---- */

static uint64_t sign_extend(uint64_t value, unsigned bytes) {
    unsigned spare = 64 - 8 * bytes;
    return (int64_t)(value << spare) >> spare;
}

uint64_t access_address(const struct access *access, const struct access_values *values, unsigned element) {
    uint64_t offset = values->index * access->scale + (uint64_t)element * access->size;
    if (access->kind == ACCESS_GATHERED) {
        bool wide = access->flags & ACCESS_WIDE_INDEX;
        offset = access->scale *
                 (wide ? ((const int64_t *)values->indexes)[element] : ((const int32_t *)values->indexes)[element]);
    } else if (access->kind == ACCESS_TABLE) {
        offset = (uint8_t)values->index;
    } else if (access->kind == ACCESS_BIT) {
        offset += ((int64_t)sign_extend(values->bit, access->size) >> 3) & -(int64_t)access->size;
    }
    uint64_t address = values->base + offset + access->displacement;
    address = access->flags & ACCESS_ADDRESS_32 ? (uint32_t)address : address;
    return address + (access->flags & ACCESS_THREAD_BASE ? values->bases->thread : 0) +
           (access->flags & ACCESS_OTHER_BASE ? values->bases->other : 0);
}

void access_move_base(const struct access *access, const struct access_values *values) {
    uint64_t start = access->flags & ACCESS_ADDRESS_32 ? (uint32_t)values->base : values->base;
    bool is_prctl = access->kind == ACCESS_SYSCALL && (uint32_t)values->index == SYS_arch_prctl;
    if ((access->flags & ACCESS_THREAD_BASE) || (is_prctl && (uint32_t)values->bit == ARCH_SET_FS)) {
        values->bases->thread = start;
    } else if ((access->flags & ACCESS_OTHER_BASE) || (is_prctl && (uint32_t)values->bit == ARCH_SET_GS)) {
        values->bases->other = start;
    }
}

uint64_t access_selected(const struct access *access, const struct access_values *values) {
    const uint8_t *mask = values->mask;
    uint64_t selected = 0;
    for (unsigned i = 0, next = 0; i < access->elements; i++) {
        bool is_set =
            access->flags & ACCESS_BIT_MASK ? mask[i / 8] >> i % 8 & 1 : mask[(i + 1) * access->size - 1] >> 7;
        selected |= (uint64_t)is_set << next;
        next += is_set || access->kind != ACCESS_COMPRESSED;
    }
    return selected;
}
