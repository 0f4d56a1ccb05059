/* Exclusive loads and stores.
 *
 * The processor promises progress only to a pair with no other access between the two, and there may be counters,
 * records of the log or a trip into the engine. So the program's load only notes what it found, and its store is a pair
 * of its own, which stores if memory still holds that:
 *
 *     str   address, [x18, MONITOR]                 ldr   found, [x18, MONITOR]
 *     ldxr  REG, [address]                          str   xzr, [x18, MONITOR]
 *     str   REG, [x18, MONITOR_VALUES]              sub   found, address, found
 *                                                   cbnz  found, fail
 *                                                   ldr   noted, [x18, MONITOR_VALUES]
 *                                            retry: ldaxr found, [address]
 *                                                   eor   found, found, noted
 *                                                   cbnz  found, fail
 *                                                   stxr  STATUS, VALUE, [address]
 *                                                   cbnz  STATUS, retry
 *                                                   b     done
 *                                             fail: mov   STATUS, 1
 *
 * An interrupt never makes the program's store fail, so its counts repeat. As with compare-and-swap, a value that
 * another thread has changed and changed back goes unnoticed. */
#include "engine/arch/aarch64/sequences.h"

enum { IS_PAIR = 1 << 21 };

static const uint8_t value_fields[] = {FIELD_D, FIELD_A};

static unsigned value_count(uint32_t word) {
    return word & IS_PAIR ? 2 : 1;
}

static unsigned value_slot(unsigned value) {
    return SLOT_MONITOR_VALUES + value * sizeof(uint64_t);
}

/* The monitor is real too, for a `wfe` that follows. */
static void emit_load(struct builder *builder, const struct instruction *instruction, unsigned index) {
    struct code *code = &builder->code;
    uint32_t word = word_of(instruction);
    register_set taken = instruction->form.used;
    enum reg address = register_in(word, FIELD_N);
    enum reg noted = address == SP ? borrow(builder, &taken) : address;
    for (unsigned i = 0; i < value_count(word); i++) {
        if (register_in(word, value_fields[i]) == ZR) {
            word = with_register(word, value_fields[i], borrow(builder, &taken));
        }
    }
    struct prepared prepared = prepare_instruction(builder, instruction, taken);
    emit_add(code, noted, address, 0);
    emit_str(code, noted, prepared.slots, SLOT_MONITOR);
    emit(code, word);
    mark_completed(builder, &prepared, index);
    for (unsigned i = 0; i < value_count(word); i++) {
        emit_str(code, register_in(word, value_fields[i]), prepared.slots, value_slot(i));
    }
    end_instruction(builder, &prepared);
}

/* The acquiring load of the same size and address as a store. */
static uint32_t load_for(uint32_t store, const enum reg found[2]) {
    enum { LOADS = 1 << 22, ACQUIRES = 1 << 15 };
    uint32_t load = with_register(store | LOADS | ACQUIRES, FIELD_M, ZR);
    return with_register(with_register(load, FIELD_D, found[0]), FIELD_A, found[1]);
}

static void emit_store(struct builder *builder, const struct instruction *instruction, unsigned index) {
    struct code *code = &builder->code;
    uint32_t word = word_of(instruction);
    unsigned values = value_count(word);
    enum reg status = register_in(word, FIELD_M);
    register_set taken = instruction->form.used;
    enum reg found[2] = {ZR, ZR};
    enum reg noted[2] = {ZR, ZR};
    for (unsigned i = 0; i < values; i++) {
        found[i] = borrow(builder, &taken);
        noted[i] = borrow(builder, &taken);
    }
    if (status != ZR && (STOLEN & REGISTER(status))) {
        write_back(builder); /* a failed try must not change the program's value */
    }
    struct prepared prepared = prepare_instruction(builder, instruction, taken);
    struct mark before = builder->state;

    uint32_t *failures[3];
    emit_ldr(code, found[0], prepared.slots, SLOT_MONITOR);
    emit_str(code, ZR, prepared.slots, SLOT_MONITOR);
    emit_sub(code, found[0], register_in(word, FIELD_N), found[0]);
    failures[0] = emit(code, OPCODE_CBNZ | found[0]);
    for (unsigned i = 0; i < values; i++) {
        emit_ldr(code, noted[i], prepared.slots, value_slot(i));
    }
    const uint32_t *retry = emit(code, load_for(word, found));
    for (unsigned i = 0; i < values; i++) {
        emit_eor(code, found[i], found[i], noted[i]);
        failures[1 + i] = emit(code, OPCODE_CBNZ | found[i]);
    }
    emit(code, word);
    mark_completed(builder, &prepared, index);
    emit_branch(code, OPCODE_CBNZ | status, retry);
    uint32_t *done = emit(code, OPCODE_B);

    for (unsigned i = 0; i <= values; i++) {
        land(code, failures[i]);
    }
    builder->state = before;
    mark(builder);
    emit_movz(code, status, 1, 0);
    land(code, done);
    mark_completed(builder, &prepared, index);
    end_instruction(builder, &prepared);
}

void emit_exclusive(struct builder *builder, const struct instruction *instruction, unsigned index) {
    enum rewriting operation = encoding_of(&instruction->form).operation;
    if (operation == OP_LOAD_EXCLUSIVE) {
        emit_load(builder, instruction, index);
    } else if (operation == OP_STORE_EXCLUSIVE) {
        emit_store(builder, instruction, index);
    } else {
        emit_str(&builder->code, ZR, X18, SLOT_MONITOR);
        emit(&builder->code, word_of(instruction));
    }
}
