/* The sequences that write a path's record to the log. They leave the flags alone.
 *
 *     mov gs:[SPILL], cursor         borrows the register that the program will need last
 *     mov cursor, gs:[LOG]
 *     mov [cursor + 8], rsp          before each instruction, the values that are wanted there
 *     ...
 *     mov dword [cursor], route      before the fragment's last branch, and in each side exit
 *     mov dword [cursor + 4], size   one store does both if there are no values
 *     lea cursor, [cursor + 8 + size]
 *     mov gs:[LOG], cursor
 *     mov cursor, gs:[SPILL]
 *
 * Nothing tests for room: a store past the log's end faults, and is made again once the log has been read. */
#include "engine/arch/x86_64/sequences.h"

enum { LOOK_AHEAD = 32, ALL_BUT_RSP = 0xffff & ~(1 << RSP) };

void log_release(struct builder *builder, register_set registers) {
    if (builder->cursor & registers) {
        restore(builder, __builtin_ctz(builder->cursor));
        builder->cursor = 0;
    }
}

static void borrow_cursor(struct builder *builder, enum reg cursor) {
    spill(builder, cursor);
    emit_load_slot(&builder->code, cursor, SLOT_LOG);
    builder->cursor = 1U << cursor;
}

/* Returns a register outside `unfit` that points at the record. `next` is the first instruction yet to run. */
static enum reg take_cursor(struct builder *builder, const struct instruction *next, register_set unfit) {
    if (builder->cursor == 0) {
        register_set fit = ALL_BUT_RSP & ~(1 << RCX) & ~builder->state.spilled & ~unfit;
        for (const struct instruction *ahead = next; ahead < builder->end && ahead < next + LOOK_AHEAD; ahead++) {
            register_set left = fit & ~instruction_registers(ahead);
            if (left == 0) {
                break;
            }
            fit = left;
        }
        enum reg cursor = free_register(~fit);
        borrow_cursor(builder, fit & 1U << cursor ? cursor : (enum reg)__builtin_ctz(fit));
    }
    return __builtin_ctz(builder->cursor);
}

/* Returns the word that follows. */
static uint32_t emit_registers(struct builder *builder, const struct instruction *next, register_set registers,
                               uint32_t word) {
    for (; registers != 0; registers &= registers - 1) {
        log_release(builder, registers);
        enum reg cursor = take_cursor(builder, next, registers);
        emit_store(&builder->code, cursor, offset_of_value(word++), __builtin_ctz(registers));
    }
    return word;
}

void emit_log_values(struct builder *builder, const struct instruction *instruction, unsigned index,
                     const struct log_values *values) {
    register_set used = instruction_registers(instruction);
    const struct logged_vector *vectors = values->vectors;
    if ((values->late | values->registers | (builder->cursor & used) | vectors[0].size | vectors[1].size) == 0) {
        return;
    }
    mark_place(builder, AT_INSTRUCTION, index);
    log_release(builder, used);
    uint32_t word = emit_registers(builder, instruction, values->late, values->word);
    word = emit_registers(builder, instruction, values->registers, word);
    for (int i = 0; i < LOGGED_VECTORS; i++) {
        if (vectors[i].size != 0) {
            enum reg cursor = take_cursor(builder, instruction, 0);
            emit_store_vector(&builder->code, cursor, offset_of_value(word), vectors[i].number, vectors[i].size);
            word += logged_vector_words(vectors[i]);
        }
    }
    log_release(builder, used);
}

void log_emit_header(struct builder *builder, const struct instruction *next, uint32_t words) {
    struct code *code = &builder->code;
    enum reg cursor = take_cursor(builder, next, 0);
    emit_set(code, words == 0, cursor, offsetof(struct log_record, route), builder->count.counter);
    if (words != 0) {
        emit_set(code, false, cursor, offsetof(struct log_record, size), words * sizeof(uint64_t));
    }
    emit_lea(code, cursor, cursor, offset_of_value(words));
    emit_store_slot(code, SLOT_LOG, cursor);
    mark_flags(builder, MARK_LOGGED, 0);
    log_release(builder, ~(1U << RCX));
}

/* An indirect branch borrows rcx anyway, so before one that may be the cursor, and is not given back. */
void emit_log_record(struct builder *builder, const struct instruction *last, unsigned count,
                     const struct log_values *values, uint32_t words) {
    mark_place(builder, AT_INSTRUCTION, last->form.kind < FORM_JUMP ? count : count - 1);
    emit_registers(builder, last, values->late, values->word);
    if (builder->cursor == 0 && form_is_indirect(&last->form)) {
        borrow_cursor(builder, RCX);
    }
    log_emit_header(builder, last, words);
}
