/* Instructions that are no branches: copied as they are, unless they use their own address or a stolen register. */
#include "engine/arch/aarch64/sequences.h"

/* `ldr REG, label` becomes `adrp x16, label; ldr REG, [x16, offset]`. */
static void emit_literal_load(struct builder *builder, const struct instruction *instruction, unsigned index) {
    /* By the literal form's opc and V. The last is no instruction, in either form. */
    static const struct {
        uint32_t opcode, size;
    } loads[] = {{0xb9400000, 4}, {0xbd400000, 4},  {0xf9400000, 8}, {0xfd400000, 8},
                 {0xb9800000, 4}, {0x3dc00000, 16}, {0xf9800000, 8}, {0xfdc00000, 8}};
    uint32_t word = word_of(instruction);
    unsigned row = bits(word, 30, 2) << 1 | bits(word, 26, 1);
    register_set taken = instruction->form.used;
    enum reg base = borrow(builder, &taken);
    unsigned offset = emit_address(builder, base, instruction_pc_relative(instruction), loads[row].size);
    struct prepared prepared = prepare_instruction(builder, instruction, taken);
    emit(&builder->code,
         loads[row].opcode | offset / loads[row].size << 10 | base << FIELD_N | register_in(prepared.word, FIELD_D));
    mark_completed(builder, &prepared, index);
}

static void emit_rewritten(struct builder *builder, const struct instruction *instruction, unsigned index) {
    enum rewriting operation = encoding_of(&instruction->form).operation;
    if (operation == OP_LITERAL) {
        emit_literal_load(builder, instruction, index);
    } else if (operation >= OP_LOAD_EXCLUSIVE && operation <= OP_CLEAR_EXCLUSIVE) {
        emit_exclusive(builder, instruction, index);
    } else {
        struct prepared prepared = prepare_instruction(builder, instruction, 0);
        if (operation == OP_ADDRESS) {
            emit_constant(builder, register_in(prepared.word, FIELD_D), instruction_pc_relative(instruction));
        } else {
            emit(&builder->code, prepared.word);
        }
        mark_completed(builder, &prepared, index);
        end_instruction(builder, &prepared);
    }
}

/* Nothing may come between a prefix and its instruction, so what that needs is fetched first. */
static void fetch_for_next(struct builder *builder, const struct instruction *prefix, unsigned index) {
    register_set wanted = prefix + 1 < builder->end ? instruction_reads(prefix + 1) & STOLEN : 0;
    if (wanted != 0 && prefix->form.used == 0) {
        mark_place(builder, AT_INSTRUCTION, index);
        fetch(builder, __builtin_ctz(wanted), 0);
    }
}

void emit_instruction(struct builder *builder, const struct instruction *instruction, unsigned index,
                      uint32_t iterations) {
    const struct form *form = &instruction->form;
    enum rewriting operation = encoding_of(form).operation;
    (void)iterations;
    if (form->kind >= FORM_JUMP) {
        return;
    }
    if (form->traits & TRAIT_LEADS_NEXT) {
        fetch_for_next(builder, instruction, index);
    }
    if ((form->used & STOLEN) || (operation >= OP_LITERAL && operation <= OP_CLEAR_EXCLUSIVE)) {
        mark_place(builder, AT_INSTRUCTION, index);
        emit_rewritten(builder, instruction, index);
        return;
    }
    uint32_t word = word_of(instruction);
    mark_copy(builder, index);
    if (operation == OP_ADDRESS) {
        emit_constant(builder, register_in(word, FIELD_D), instruction_pc_relative(instruction));
    } else {
        emit(&builder->code, word);
    }
    builder->copy_end = builder->code.at;
}
