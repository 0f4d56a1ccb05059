#include "engine/arch/x86_64/decode.h"

#include "engine/arch/x86_64/classify.h"
#include "engine/runtime/lock.h"

#include <string.h>

/* An entry of a trie node is 0 for nothing known, a node's number, or LEAF plus a form's number. */
enum { LEAF = 0x8000 };

struct node {
    uint16_t next[256];
};

static uint16_t *entry_of(unsigned node, uint8_t byte) {
    return &((struct node *)cpu.trie.rows)[node].next[byte];
}

static void remember(const uint8_t *key, unsigned size, const struct form *form) {
    if (cpu.forms.count >= LEAF || cpu.trie.count + size >= LEAF) {
        return;
    }
    unsigned node = 0;
    for (unsigned i = 0; i + 1 < size; i++) {
        uint16_t *entry = entry_of(node, key[i]);
        if (*entry == 0) {
            *entry = cpu.trie.count;
            ARRAY_PUSH(&cpu.trie, struct node);
        }
        node = *entry;
    }
    *entry_of(node, key[size - 1]) = LEAF | cpu.forms.count;
    *ARRAY_PUSH(&cpu.forms, struct form) = *form;
}

static enum decode_result learn(const uint8_t *bytes, size_t available, struct form *form) {
    ASSERT_LOCKED();
    struct classification found = {.bytes = bytes, .available = available};
    cpu_call_library(classify, &found);
    if (found.result == DECODE_OK) {
        *form = found.form;
        remember(bytes, found.key_size, form);
    }
    return found.result;
}

static enum decode_result recall(const uint8_t *bytes, size_t available, struct form *form) {
    if (cpu.trie.count == 0) {
        ARRAY_PUSH(&cpu.trie, struct node);
    }
    unsigned entry = 0;
    for (size_t i = 0; i < available; i++) {
        entry = *entry_of(entry, bytes[i]);
        if (entry >= LEAF) {
            *form = ((struct form *)cpu.forms.rows)[entry - LEAF];
            return DECODE_OK;
        }
        if (entry == 0) {
            return learn(bytes, available, form);
        }
    }
    return DECODE_SHORT;
}

enum decode_result decode(const uint8_t *bytes, size_t available, struct form *form) {
    enum decode_result result = recall(bytes, available, form);
    if (result != DECODE_OK) {
        return result;
    }
    if (form_length(form) > available) {
        return DECODE_SHORT;
    }
    if ((form->traits & TRAIT_SIB_DECIDES_LENGTH) && (bytes[ENCODING(form)->modrm_offset + 1] & 7) == RBP) {
        if (form_length(form) + 4 > MAX_INSTRUCTION) {
            return DECODE_UNKNOWN;
        }
        form->shape += 4;
    }
    return form_length(form) <= available ? DECODE_OK : DECODE_SHORT;
}

void decode_archive(struct archive *archive) {
    archive_array(archive, &cpu.trie, sizeof(struct node));
    archive_array(archive, &cpu.forms, sizeof(struct form));
}

static int64_t read_signed(const uint8_t *bytes, unsigned size) {
    if (size == 1) {
        return (int8_t)bytes[0];
    }
    if (size == 2) {
        return (int16_t)(bytes[0] | bytes[1] << 8);
    }
    int32_t value = 0;
    if (size != 0) {
        memcpy(&value, bytes, sizeof value);
    }
    return value;
}

int64_t instruction_immediate(const struct instruction *instruction) {
    const struct form *form = &instruction->form;
    return read_signed(instruction->bytes + form_length(form) - ENCODING(form)->immediate_size,
                       ENCODING(form)->immediate_size);
}

uint64_t instruction_target(const struct instruction *instruction) {
    return instruction_end(instruction) + instruction_immediate(instruction);
}

uint64_t instruction_rip_operand(const struct instruction *instruction) {
    const struct form *form = &instruction->form;
    uint64_t address =
        instruction_end(instruction) + read_signed(instruction->bytes + ENCODING(form)->modrm_offset + 1, 4);
    return form->traits & TRAIT_ADDRESS_32 ? (uint32_t)address : address;
}

register_set instruction_registers(const struct instruction *instruction) {
    const struct form *form = &instruction->form;
    if (!(form->traits & TRAIT_SIB)) {
        return form->used;
    }
    uint8_t sib = instruction->bytes[ENCODING(form)->modrm_offset + 1];
    unsigned low_or_high = 1 | 1 << R8;
    return form->used | low_or_high << (sib & 7) | low_or_high << (sib >> 3 & 7);
}

uint64_t instruction_target_word(const struct instruction *instruction, unsigned index) {
    (void)index;
    bool is_fixed = (instruction->form.traits & (TRAIT_RIP_RELATIVE | TRAIT_FS | TRAIT_GS)) == TRAIT_RIP_RELATIVE;
    return is_fixed ? instruction_rip_operand(instruction) : 0;
}

/* cmpxchg, cmpxchg8b and cmpxchg16b. Of what can be locked, nothing else has these last bytes of an opcode. */
bool instruction_compares_and_swaps(const struct instruction *instruction) {
    uint8_t opcode = ENCODING(&instruction->form)->opcode;
    return opcode == 0xb0 || opcode == 0xb1 || opcode == 0xc7;
}

uint64_t instruction_iteration_mask(const struct instruction *instruction) {
    return instruction->form.traits & TRAIT_ADDRESS_32 ? UINT32_MAX : UINT64_MAX;
}

/* Whether the instruction is `opcode` with no prefix but REX, which rules out the other opcode maps and widths. */
static bool is_bare(const struct instruction *instruction, unsigned opcode, unsigned mask) {
    return (instruction->bytes[ENCODING(&instruction->form)->rex != 0] & mask) == opcode;
}

int64_t instruction_constant_move(const struct instruction *instruction, unsigned reg) {
    enum { PUSH = 0x50, POP = 0x58, ANY_REGISTER = 0xf8, WITH_IMMEDIATE = 0x81, ANY_IMMEDIATE = 0xfd };
    enum { ADD_TO_REGISTER = 0xc0, SUBTRACT_FROM_REGISTER = 0xe8, WIDE = 8, WORD = sizeof(uint64_t) };
    const struct form *form = &instruction->form;
    if (form_kind_is_call(form->kind) || is_bare(instruction, PUSH, ANY_REGISTER)) {
        return -WORD;
    }
    if (form->kind == FORM_RETURN) {
        return WORD + (uint16_t)instruction_immediate(instruction);
    }
    if (is_bare(instruction, POP, ANY_REGISTER)) {
        return reg == RSP && form->written != 1 << RSP ? WORD : 0;
    }
    if (!is_bare(instruction, WITH_IMMEDIATE, ANY_IMMEDIATE) || !(ENCODING(form)->rex & WIDE)) {
        return 0;
    }
    unsigned operation = instruction->bytes[ENCODING(form)->modrm_offset] & ANY_REGISTER;
    int64_t amount = instruction_immediate(instruction);
    return operation == ADD_TO_REGISTER ? amount : operation == SUBTRACT_FROM_REGISTER ? -amount : 0;
}

enum counts_ending form_ending(const struct form *form) {
    static const uint8_t endings[FORM_EMULATED + 1] = {
        [FORM_JUMP] = ENDING_JUMP,
        [FORM_CONDITIONAL] = ENDING_CONDITIONAL,
        [FORM_RIGID_CONDITIONAL] = ENDING_CONDITIONAL,
        [FORM_CALL] = ENDING_CALL,
        [FORM_INDIRECT_JUMP] = ENDING_INDIRECT_JUMP,
        [FORM_INDIRECT_CALL] = ENDING_INDIRECT_CALL,
        [FORM_RETURN] = ENDING_RETURN,
        [FORM_SYSCALL] = ENDING_SYSCALL,
    };
    bool returns =
        ENCODING(form)->emulation == EMULATE_FAR_RETURN || ENCODING(form)->emulation == EMULATE_INTERRUPT_RETURN;
    return returns ? ENDING_RETURN : endings[form->kind];
}
