/* The memory that an instruction touches. */
#include "engine/arch/access.h"

#include "engine/arch/aarch64/decode.h"

enum { MOST_ELEMENTS = 64 };

/* Of a load or store of one register, as a power of two. */
static unsigned size_shift(uint32_t word) {
    bool is_quad = bits(word, 26, 1) && bits(word, 23, 1);
    return is_quad ? 4 : bits(word, 30, 2);
}

/* Of each register of a pair. */
static unsigned pair_size(uint32_t word) {
    return bits(word, 26, 1) ? 4U << bits(word, 30, 2) : 4U << bits(word, 31, 1);
}

/* What an instruction adds to its base, before or after the access. */
static int64_t offset_of(uint32_t word, enum addressing addressing) {
    enum { TAGGED_PAIR = 0x1a0, GRANULE = 16 };
    switch (addressing) {
    case MEMORY_SCALED:
        return (int64_t)bits(word, 10, 12) << size_shift(word);
    case MEMORY_UNSCALED:
        return signed_bits(word, 12, 9);
    case MEMORY_PAIR:
        return signed_bits(word, 15, 7) * ((word >> 22 & ~6U) == TAGGED_PAIR ? GRANULE : pair_size(word));
    case MEMORY_SIGNED_POINTER:
        return (bits(word, 12, 9) + signed_bits(word, 22, 1) * 512) * (int64_t)sizeof(uint64_t);
    default:
        return 0;
    }
}

/* Of an OP_ADD_CONSTANT. */
static int64_t added_constant(uint32_t word) {
    int64_t amount = (int64_t)bits(word, 10, 12) << 12 * bits(word, 22, 1);
    return bits(word, 30, 1) ? -amount : amount;
}

int64_t instruction_constant_move(const struct instruction *instruction, unsigned reg) {
    struct encoding encoding = encoding_of(&instruction->form);
    uint32_t word = word_of(instruction);
    if (register_in(word, FIELD_N) != reg) {
        return 0;
    }
    if (encoding.operation == OP_ADD_CONSTANT && bits(word, 31, 1)) {
        return added_constant(word);
    }
    bool moves_base = (encoding.roles & WRITES_N) && encoding.addressing != MEMORY_SIGNED_POINTER;
    return moves_base ? offset_of(word, encoding.addressing) : 0;
}

static void set_index(struct access *access, enum reg index, unsigned scale) {
    access->index = index != ZR ? index : NO_REGISTER;
    access->scale = scale;
}

static void describe_index(struct access *access, uint32_t word) {
    set_index(access, register_in(word, FIELD_M), bits(word, 12, 1) ? access->size : 1);
    if (!bits(word, 13, 1)) {
        access->flags |= bits(word, 15, 1) ? ACCESS_SIGNED_INDEX_32 : ACCESS_INDEX_32;
    }
}

static unsigned size_of_structures(uint32_t word) {
    static const uint8_t registers[16] = {[0] = 4, [2] = 4, [4] = 3, [6] = 3, [7] = 1, [8] = 2, [10] = 2};
    return registers[bits(word, 12, 4)] * (8U << bits(word, 30, 1));
}

static unsigned size_of_one_structure(uint32_t word) {
    unsigned members = 1 + (bits(word, 13, 1) << 1 | bits(word, 21, 1));
    unsigned shift = bits(word, 14, 2);
    return members << (shift == 3 ? bits(word, 10, 2) : shift == 2 ? 2 + bits(word, 10, 1) : shift);
}

/* ---- SVE ---- */

/* A load's `dtype` gives the size of an element in memory and in the vector, as powers of two. */
static void read_type(unsigned type, unsigned *in_memory, unsigned *in_vector) {
    bool is_signed = type >> 2 > (type & 3);
    *in_memory = is_signed ? 3 - (type >> 2) : type >> 2;
    *in_vector = is_signed ? 3 - (type & 3) : type & 3;
}

/* `members` of 1 << in_memory bytes for each active element, from an offset in vectors or from an index. */
static void describe_contiguous(struct access *access, uint32_t word, unsigned in_memory, unsigned in_vector,
                                unsigned members, bool has_index) {
    unsigned elements = vector_length() >> in_vector;
    access->size = members << in_memory;
    if (has_index) {
        set_index(access, register_in(word, FIELD_M), 1U << in_memory);
    } else {
        access->displacement = signed_bits(word, 16, 4) * elements * access->size;
    }
    if (elements > MOST_ELEMENTS) {
        access->size *= elements;
        return;
    }
    access->kind = ACCESS_MASKED;
    access->elements = elements;
}

enum gather { BY_INDEXES, BY_SIGNED_INDEXES, BY_WHOLE_INDEXES, FROM_VECTOR, FROM_VECTOR_AND_SCALAR };

static void describe_gather(struct access *access, uint32_t word, bool is_wide, enum gather gather) {
    access->kind = ACCESS_GATHERED;
    access->size = 1U << bits(word, 23, 2);
    access->elements = vector_length() / (is_wide ? 8 : 4);
    access->flags |= is_wide ? ACCESS_WIDE_INDEX : 0;
    access->flags |= gather == BY_SIGNED_INDEXES ? ACCESS_SIGNED_INDEX_32 : gather == BY_INDEXES ? ACCESS_INDEX_32 : 0;
    access->indexes = register_in(word, gather < FROM_VECTOR ? FIELD_M : FIELD_N);
    access->scale = gather < FROM_VECTOR && bits(word, 21, 1) ? access->size : 1;
    if (gather >= FROM_VECTOR) {
        enum reg scalar = register_in(word, FIELD_M);
        access->base = gather == FROM_VECTOR_AND_SCALAR && scalar != ZR ? scalar : NO_REGISTER;
        access->displacement = gather == FROM_VECTOR ? bits(word, 16, 5) * access->size : 0;
    }
}

static void describe_scalable_store(struct access *access, uint32_t word) {
    unsigned in_memory = bits(word, 23, 2);
    unsigned middle = bits(word, 21, 2);
    unsigned operation = bits(word, 13, 3);
    bool is_narrow = bits(word, 22, 1);
    if (operation == 2 || (operation == 7 && !bits(word, 20, 1))) {
        describe_contiguous(access, word, in_memory, middle, 1, operation == 2);
    } else if (operation == 3 || operation == 7) {
        describe_contiguous(access, word, in_memory, in_memory, 1 + middle, operation == 3);
    } else if (operation == 1) {
        describe_gather(access, word, !is_narrow, FROM_VECTOR_AND_SCALAR);
    } else if (operation == 5) {
        describe_gather(access, word, middle != 3, is_narrow ? FROM_VECTOR : BY_WHOLE_INDEXES);
    } else {
        describe_gather(access, word, !is_narrow, operation == 6 ? BY_SIGNED_INDEXES : BY_INDEXES);
    }
}

static void describe_contiguous_load(struct access *access, uint32_t word) {
    unsigned in_memory = bits(word, 23, 2);
    unsigned in_vector = in_memory;
    unsigned operation = bits(word, 13, 3);
    if (operation <= 1) { /* 16 or 32 bytes, repeated through the vector */
        access->size = 16U << bits(word, 21, 1);
        access->displacement = operation == 1 ? signed_bits(word, 16, 4) * access->size : 0;
        set_index(access, operation == 0 ? register_in(word, FIELD_M) : ZR, 1U << in_memory);
    } else if (operation >= 6) {
        describe_contiguous(access, word, in_memory, in_vector, 1 + bits(word, 21, 2), operation == 6);
    } else {
        read_type(bits(word, 21, 4), &in_memory, &in_vector);
        describe_contiguous(access, word, in_memory, in_vector, 1, operation < 4);
    }
}

static void describe_gathering_load(struct access *access, uint32_t word) {
    bool is_wide = bits(word, 30, 1);
    unsigned middle = bits(word, 21, 2);
    if (!bits(word, 15, 1)) {
        describe_gather(access, word, is_wide, middle >= 2 ? BY_SIGNED_INDEXES : BY_INDEXES);
    } else if (middle < 2) {
        describe_gather(access, word, is_wide, middle == 1 ? FROM_VECTOR : FROM_VECTOR_AND_SCALAR);
    } else if (is_wide) {
        describe_gather(access, word, true, BY_WHOLE_INDEXES);
    } else { /* one element, repeated */
        unsigned in_memory = 0;
        unsigned in_vector = 0;
        read_type(bits(word, 23, 2) << 2 | bits(word, 13, 2), &in_memory, &in_vector);
        access->size = 1U << in_memory;
        access->displacement = bits(word, 16, 6) << in_memory;
    }
}

static void describe_scalable(struct access *access, uint32_t word) {
    access->mask = FIRST_PREDICATE + bits(word, 10, 3);
    if ((word & 0xffc0a000) == 0x85800000 || (word & 0xffc0a000) == 0xe5800000) { /* ldr, str */
        access->size = vector_length() / (bits(word, 14, 1) ? 1 : 8);
        access->displacement = (signed_bits(word, 16, 6) * 8 + bits(word, 10, 3)) * access->size;
    } else if (access->flags & ACCESS_WRITES) {
        describe_scalable_store(access, word);
    } else if (bits(word, 29, 1)) {
        describe_contiguous_load(access, word);
    } else {
        describe_gathering_load(access, word);
    }
}

/* ---- All instructions ---- */

static void describe(struct access *access, const struct instruction *instruction, enum addressing addressing) {
    uint32_t word = word_of(instruction);
    bool is_post_indexed =
        addressing == MEMORY_PAIR ? bits(word, 23, 2) == 1 : addressing == MEMORY_UNSCALED && bits(word, 10, 2) == 1;
    access->displacement = is_post_indexed ? 0 : offset_of(word, addressing);
    access->size = 1U << size_shift(word);
    switch (addressing) {
    case MEMORY_INDEX:
        describe_index(access, word);
        break;
    case MEMORY_PAIR:
        access->size = (word & 0xfe400000) == 0x68000000 ? 16 : 2 * pair_size(word);
        break;
    case MEMORY_LITERAL:
        access->size = bits(word, 26, 1) ? 4U << bits(word, 30, 2) : 4U << bits(word, 30, 1);
        access->base = NO_REGISTER;
        access->displacement = instruction_pc_relative(instruction);
        break;
    case MEMORY_BASE_PAIR:
        access->size = 8U << bits(word, 30, 1);
        break;
    case MEMORY_BASE_64_BYTES:
        access->size = 64;
        break;
    case MEMORY_STRUCTURES:
        access->size = size_of_structures(word);
        break;
    case MEMORY_ONE_STRUCTURE:
        access->size = size_of_one_structure(word);
        break;
    case MEMORY_ZEROED_BLOCK:
    case MEMORY_FLUSHED_LINE:
        access->kind = addressing == MEMORY_ZEROED_BLOCK ? ACCESS_BLOCK : ACCESS_FLUSH;
        access->size = 4U << (READ_SYSTEM_REGISTER(dczid_el0) & 15);
        access->base = register_in(word, FIELD_D) != ZR ? register_in(word, FIELD_D) : NO_REGISTER;
        break;
    case MEMORY_SCALABLE:
        describe_scalable(access, word);
        break;
    default:
        break;
    }
}

static bool describe_any(const struct instruction *instruction, struct access *access) {
    const struct form *form = &instruction->form;
    enum addressing addressing = encoding_of(form).addressing;
    if (addressing == MEMORY_NONE || (addressing == MEMORY_SCALABLE && !(cpu.scalable & 1 << BIT_OF_SVE))) {
        return false;
    }
    *access = (struct access){.flags = (form->shape & SHAPE_LOAD ? ACCESS_READS : 0) |
                                       (form->shape & SHAPE_STORE ? ACCESS_WRITES : 0),
                              .base = register_in(word_of(instruction), FIELD_N),
                              .index = NO_REGISTER,
                              .bit = NO_REGISTER};
    describe(access, instruction, addressing);
    return true;
}

unsigned access_describe(const struct instruction *instruction, struct access accesses[MAX_ACCESSES]) {
    return (instruction->form.shape & SHAPE_RARE) != SHAPE_PREFETCH && describe_any(instruction, accesses);
}

bool access_describe_prefetch(const struct instruction *instruction, struct access *access) {
    return describe_any(instruction, access) && access->flags == 0;
}

bool access_describe_pointer(const struct instruction *instruction, struct access *access) {
    enum rewriting operation = encoding_of(&instruction->form).operation;
    uint32_t word = word_of(instruction);
    *access = (struct access){.base = NO_REGISTER, .index = NO_REGISTER};
    if (operation == OP_ADDRESS) {
        access->displacement = instruction_pc_relative(instruction);
    } else if (operation == OP_ADD_CONSTANT) {
        access->base = register_in(word, FIELD_N);
        access->displacement = added_constant(word);
    }
    return operation == OP_ADDRESS || operation == OP_ADD_CONSTANT;
}

void access_vectors(const struct access *access, struct logged_vector vectors[LOGGED_VECTORS]) {
    vectors[VECTOR_MASK] = (struct logged_vector){access->mask, vector_length() / 8};
    if (access->kind == ACCESS_GATHERED) {
        vectors[VECTOR_INDEXES] = (struct logged_vector){access->indexes, vector_length()};
    }
}

/* No address is relative to one. */
struct thread_bases access_bases(const struct scratch *scratch) {
    (void)scratch;
    return (struct thread_bases){0};
}

void access_move_base(const struct access *access, const struct access_values *values) {
    (void)access, (void)values;
}

uint64_t access_address(const struct access *access, const struct access_values *values, unsigned element) {
    uint64_t index = values->index;
    uint64_t offset = (uint64_t)element * access->size;
    if (access->kind == ACCESS_GATHERED) {
        index = access->flags & ACCESS_WIDE_INDEX ? ((const uint64_t *)values->indexes)[element]
                                                  : ((const uint32_t *)values->indexes)[element];
        offset = 0;
    }
    uint64_t address =
        values->base + access_extend(index, access->flags) * access->scale + offset + access->displacement;
    return without_tag(access->kind == ACCESS_BLOCK ? address & -(uint64_t)access->size : address);
}

/* A predicate has a bit for each byte of a vector. */
uint64_t access_selected(const struct access *access, const struct access_values *values) {
    const uint8_t *predicate = values->mask;
    unsigned stride = vector_length() / access->elements;
    uint64_t selected = 0;
    for (unsigned i = 0; i < access->elements; i++) {
        selected |= (uint64_t)(predicate[i * stride / 8] >> i * stride % 8 & 1) << i;
    }
    return selected;
}
