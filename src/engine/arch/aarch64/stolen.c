/* The three registers that translated code keeps for itself, and the program's values of them.
 *
 * Those values live in the scratch. An instruction that uses one finds it in a temporary: its x16 and x17 in their own,
 * and its x18 in whichever of the two it does not use. A value stays there until the temporary is needed, and a new one
 * is stored only then, or before an exit.
 *
 *     ldr x17, [x18, X18]         add x18, x18, x0
 *     add x17, x17, x0            cmp x18, x1
 *     cmp x17, x1
 *     str x17, [x18, X18]
 *
 * Where x18 cannot be renamed, another register points at the scratch for a moment:
 *
 *     mov x17, x18
 *     ldr x18, [x17, X18]
 *     INSTRUCTION
 *     str x18, [x17, X18]
 *     mov x18, x17 */
#include "engine/arch/aarch64/sequences.h"

/* The bits of a mark's `spilled`. The first are for x0 and up. The others say that the scratch is out of date. */
enum {
    SPARES = 11,
    ALL_SPARES = (1 << SPARES) - 1,
    OWN_IN_X16 = 1 << SPARES,
    OWN_IN_X17 = OWN_IN_X16 << 1,
    X18_IN_X16 = OWN_IN_X16 << 2,
    X18_IN_X17 = OWN_IN_X16 << 3,
    X18_IN_X18 = OWN_IN_X16 << 4,
};

/* What x16 and x17 hold at the point being written. The engine's lock guards it. */
static uint8_t held[2];

static uint8_t *held_by(enum reg temporary) {
    return &held[temporary - X16];
}

static unsigned slot_of(enum reg reg) {
    return reg == X18 ? SLOT_X18 : reg == X17 ? SLOT_X17 : SLOT_X16;
}

static unsigned unstored_bit(enum reg reg, enum reg host) {
    return (reg == X18 ? X18_IN_X16 : OWN_IN_X16) << (host - X16);
}

static void store(struct builder *builder, enum reg temporary) {
    unsigned unstored = builder->state.spilled & (OWN_IN_X16 | X18_IN_X16) << (temporary - X16);
    if (unstored != 0) {
        emit_str(&builder->code, temporary, X18, slot_of(*held_by(temporary)));
        builder->state.spilled &= ~unstored;
        mark(builder);
    }
}

void write_back(struct builder *builder) {
    if (builder->state.spilled == (OWN_IN_X16 | OWN_IN_X17)) {
        emit_stp(&builder->code, X16, X17, X18, SLOT_X16);
        builder->state.spilled = 0;
        mark(builder);
    } else if (builder->state.spilled != 0) {
        store(builder, X16);
        store(builder, X17);
    }
}

enum reg claim(struct builder *builder, enum reg temporary) {
    store(builder, temporary);
    *held_by(temporary) = HOLDS_NOTHING;
    return temporary;
}

void claim_log_cursor(struct builder *builder) {
    if (*held_by(X17) != HOLDS_LOG) {
        emit_ldr(&builder->code, claim(builder, X17), X18, SLOT(log));
        *held_by(X17) = HOLDS_LOG;
    }
}

void forget_temporaries(void) {
    held[0] = held[1] = HOLDS_NOTHING;
}

static enum reg other_temporary(enum reg temporary) {
    return X16 + X17 - temporary;
}

/* Makes `host` stand for the program's `reg`. */
static void assign(struct builder *builder, enum reg reg, enum reg host, bool needs_value) {
    if (*held_by(host) == reg) {
        return;
    }
    if (*held_by(other_temporary(host)) == reg) {
        claim(builder, other_temporary(host));
    }
    claim(builder, host);
    if (needs_value) {
        emit_ldr(&builder->code, host, X18, slot_of(reg));
    }
    *held_by(host) = reg;
}

static enum reg host_for(enum reg reg, register_set taken) {
    if (reg != X18) {
        return taken & REGISTER(reg) ? other_temporary(reg) : reg;
    }
    bool is_x16_better = *held_by(X16) == X18 || (*held_by(X17) != X18 && *held_by(X17) != HOLDS_NOTHING);
    return (taken & REGISTER(X17)) || (is_x16_better && !(taken & REGISTER(X16))) ? X16 : X17;
}

enum reg fetch(struct builder *builder, enum reg reg, register_set taken) {
    if (!(STOLEN & REGISTER(reg))) {
        return reg;
    }
    enum reg host = host_for(reg, taken);
    if (reg == X18 || host == reg) {
        assign(builder, reg, host, true);
    } else { /* only a copy */
        store(builder, reg);
        emit_ldr(&builder->code, claim(builder, host), X18, slot_of(reg));
    }
    return host;
}

enum reg borrow(struct builder *builder, register_set *taken) {
    register_set temporaries = ~*taken & (REGISTER(X16) | REGISTER(X17));
    enum reg reg = __builtin_ctz(temporaries != 0 ? temporaries : ~*taken);
    *taken |= REGISTER(reg);
    if (temporaries != 0) {
        return claim(builder, reg);
    }
    ASSERT((int)reg < SPARES);
    emit_str(&builder->code, reg, X18, SLOT_SPARE(reg));
    builder->state.spilled |= REGISTER(reg);
    mark(builder);
    return reg;
}

static uint32_t rename_x18(uint32_t word, unsigned roles, enum reg host) {
    static const uint8_t fields[] = {FIELD_D, FIELD_N, FIELD_A, FIELD_M};
    for (unsigned i = 0; i < sizeof fields; i++) {
        if ((roles & (READS_D | WRITES_D) << i) && register_in(word, fields[i]) == X18) {
            word = with_register(word, fields[i], host);
        }
    }
    return word;
}

struct prepared prepare_instruction(struct builder *builder, const struct instruction *instruction,
                                    register_set taken) {
    const struct form *form = &instruction->form;
    struct prepared prepared = {word_of(instruction), X18};
    unsigned roles = encoding_of(form).roles;
    register_set reads = instruction_reads(instruction);
    unsigned updates = 0;
    taken |= form->used;
    for (register_set left = form->used & STOLEN; left != 0; left &= left - 1) {
        enum reg reg = __builtin_ctz(left);
        enum reg host = reg;
        if (reg == X18 && ((roles & FIXED) || (taken & STOLEN) == STOLEN)) {
            prepared.slots = borrow(builder, &taken);
            if (*held_by(X16) == X18 || *held_by(X17) == X18) {
                claim(builder, *held_by(X16) == X18 ? X16 : X17);
            }
            emit_mov(&builder->code, prepared.slots, X18);
            emit_ldr(&builder->code, X18, prepared.slots, SLOT_X18);
        } else {
            host = reg == X18 ? host_for(X18, taken) : reg;
            assign(builder, reg, host, reads & REGISTER(reg));
            prepared.word = reg == X18 ? rename_x18(prepared.word, roles, host) : prepared.word;
        }
        unsigned result = form->written & REGISTER(reg) ? unstored_bit(reg, host) : 0;
        prepared.results |= result;
        updates |= reads & REGISTER(reg) ? result : 0;
    }
    /* An instruction that copies memory moves its registers on before it is complete. */
    builder->state.spilled |= updates;
    mark(builder);
    return prepared;
}

void mark_completed(struct builder *builder, const struct prepared *prepared, unsigned index) {
    builder->state.spilled |= prepared->results;
    mark_place(builder, AT_INSTRUCTION, index + 1);
}

void end_instruction(struct builder *builder, const struct prepared *prepared) {
    if (builder->state.spilled & X18_IN_X18) {
        emit_str(&builder->code, X18, prepared->slots, SLOT_X18);
        builder->state.spilled &= ~X18_IN_X18;
        mark(builder);
    }
    if (prepared->slots != X18) {
        emit_mov(&builder->code, X18, prepared->slots);
    }
    for (unsigned spares = builder->state.spilled & ALL_SPARES; spares != 0; spares &= spares - 1) {
        enum reg reg = __builtin_ctz(spares);
        emit_ldr(&builder->code, reg, X18, SLOT_SPARE(reg));
        builder->state.spilled &= ~REGISTER(reg);
        mark(builder);
    }
}

void recover_registers(struct scratch *scratch, const struct mark *mark) {
    struct registers *registers = &scratch->cpu->registers;
    static const struct {
        uint8_t host, slot;
    } places[] = {{X16, SLOT_X16}, {X17, SLOT_X17}, {X16, SLOT_X18}, {X17, SLOT_X18}, {X18, SLOT_X18}};
    for (unsigned spilled = mark->spilled; spilled != 0; spilled &= spilled - 1) {
        unsigned bit = __builtin_ctz(spilled);
        if (bit < SPARES) {
            registers->r[bit] = *slot_in(scratch, SLOT_SPARE(bit));
        } else {
            *slot_in(scratch, places[bit - SPARES].slot) = registers->r[places[bit - SPARES].host];
        }
    }
    cpu_recover_stolen(scratch, registers);
}
