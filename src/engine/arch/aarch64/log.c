/* The sequences that write a path's record to the log.
 *
 *     ldr  x17, [x18, LOG]
 *     stp  x0, x1, [x17, 8]         before each instruction, the values that are wanted there
 *     ...
 *     ldr  x16, =route and size     before the fragment's last branch, and in each side exit
 *     str  x16, [x17]
 *     add  x17, x17, 8 + size
 *     add  x16, x18, LOG
 *     stlr x17, [x16]               another thread may read the log at the process's end
 *
 * Nothing tests for room: a store past the log's end faults, and is made again once the log has been read. */
#include "engine/arch/aarch64/sequences.h"

/* Returns the word that follows. */
static uint32_t emit_registers(struct builder *builder, register_set registers, uint32_t word) {
    struct code *code = &builder->code;
    while (registers != 0) {
        enum reg reg = __builtin_ctz(registers);
        unsigned offset = offset_of_value(word++);
        registers &= registers - 1;
        claim_log_cursor(builder);
        enum reg host = reg == SP ? claim(builder, X16) : fetch(builder, reg, REGISTER(X17));
        if (reg == SP) {
            emit_add(code, host, SP, 0);
        }
        if (registers != 0 && !(registers & -registers & (STOLEN | REGISTER(SP))) && offset <= PAIR_REACH) {
            emit_stp(code, host, __builtin_ctz(registers), X17, offset);
            registers &= registers - 1;
            word++;
        } else {
            emit_str(code, host, X17, offset);
        }
    }
    return word;
}

/* Its last word is stored first, since after a fault only the register that points at the record follows it. */
static void emit_vector(struct builder *builder, struct logged_vector vector, uint32_t word) {
    uint32_t store = vector.number >= FIRST_PREDICATE ? 0xe5800000 : 0xe5804000;
    claim_log_cursor(builder);
    emit_str(&builder->code, ZR, X17, offset_of_value(word + logged_vector_words(vector) - 1));
    emit_add(&builder->code, claim(builder, X16), X17, offset_of_value(word));
    emit(&builder->code, store | X16 << FIELD_N | vector.number % FIRST_PREDICATE);
}

void emit_log_values(struct builder *builder, const struct instruction *instruction, unsigned index,
                     const struct log_values *values) {
    const struct logged_vector *vectors = values->vectors;
    (void)instruction;
    if ((values->late | values->registers | vectors[0].size | vectors[1].size) == 0) {
        return;
    }
    mark_place(builder, AT_INSTRUCTION, index);
    uint32_t word = emit_registers(builder, values->late, values->word);
    word = emit_registers(builder, values->registers, word);
    for (int i = 0; i < LOGGED_VECTORS; i++) {
        if (vectors[i].size != 0) {
            emit_vector(builder, vectors[i], word);
            word += logged_vector_words(vectors[i]);
        }
    }
}

void log_emit_header(struct builder *builder, uint32_t words) {
    struct code *code = &builder->code;
    claim_log_cursor(builder);
    emit_constant(builder, claim(builder, X16), builder->count.counter | (uint64_t)words * sizeof(uint64_t) << 32);
    emit_str(code, X16, X17, 0);
    emit_add(code, claim(builder, X17), X17, offset_of_value(words));
    emit_add(code, X16, X18, SLOT(log));
    emit_stlr(code, X17, X16);
    mark_flags(builder, MARK_LOGGED, 0);
}

void emit_log_record(struct builder *builder, const struct instruction *last, unsigned count,
                     const struct log_values *values, uint32_t words) {
    mark_place(builder, AT_INSTRUCTION, last->form.kind < FORM_JUMP ? count : count - 1);
    emit_registers(builder, values->late, values->word);
    log_emit_header(builder, words);
}
