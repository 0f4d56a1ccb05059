/* What follows a fragment's last branch: its detours, and then its literals.
 *
 * A conditional branch reaches as little as 32 KiB, and must not be changed while another thread may run it. So it
 * leads to a detour, where a plain `b` is the exit. */
#include "engine/arch/aarch64/sequences.h"

/* A trace has up to 256 instructions in 64 blocks. */
enum { MOST_DETOURS = 128, MOST_LITERALS = 512 };

/* Of the fragment being written. The engine's lock guards it. */
static struct {
    unsigned detour_count, literal_count;
    struct detour detours[MOST_DETOURS];
    struct literal {
        uint32_t *load;
        uint64_t value;
    } literals[MOST_LITERALS];
} owed;

void emit_constant(struct builder *builder, enum reg reg, uint64_t value) {
    if (value <= UINT16_MAX) {
        emit_movz(&builder->code, reg, value, 0);
    } else if (value % IMMEDIATE_LIMIT != 0 || !emit_adrp(&builder->code, reg, value)) {
        ASSERT(owed.literal_count < MOST_LITERALS);
        owed.literals[owed.literal_count++] = (struct literal){emit(&builder->code, OPCODE_LDR_LITERAL | reg), value};
    }
}

unsigned emit_address(struct builder *builder, enum reg reg, uint64_t address, unsigned size) {
    unsigned offset = address % size == 0 ? address % IMMEDIATE_LIMIT : 0;
    emit_constant(builder, reg, address - offset);
    return offset;
}

void emit_detour(struct builder *builder, uint32_t conditional_branch, struct detour detour) {
    ASSERT(owed.detour_count < MOST_DETOURS && builder->state.spilled == 0);
    detour.from = emit(&builder->code, conditional_branch);
    detour.path = builder->path;
    detour.state = builder->state;
    owed.detours[owed.detour_count++] = detour;
}

static void emit_literals(struct code *code) {
    if (owed.literal_count != 0 && (uintptr_t)code->at % sizeof(uint64_t) != 0) {
        emit(code, 0);
    }
    for (const struct literal *literal = owed.literals; literal < owed.literals + owed.literal_count; literal++) {
        land(code, literal->load);
        *(uint64_t *)code->at = literal->value;
        code->at += sizeof(uint64_t);
    }
}

void emit_finish(struct builder *builder) {
    for (const struct detour *detour = owed.detours; detour < owed.detours + owed.detour_count; detour++) {
        land(&builder->code, detour->from);
        builder->path = detour->path;
        builder->state = detour->state;
        detour->write(builder, detour);
    }
    emit_literals(&builder->code);
    owed.detour_count = owed.literal_count = 0;
    forget_temporaries();
    publish_code(builder->start, builder->code.at);
}

size_t emit_room(const struct instruction *instructions, unsigned count, unsigned fragments, bool pairs_calls) {
    enum { FRAGMENT = 64, END = 128, FOR_STOLEN = 56, FOR_OPERATION = 32, FOR_INDIRECT = 96, FOR_EXCLUSIVE = 160 };
    (void)pairs_calls;
    size_t size = END + fragments * FRAGMENT;
    for (const struct instruction *instruction = instructions; instruction < instructions + count; instruction++) {
        const struct form *form = &instruction->form;
        enum rewriting operation = encoding_of(form).operation;
        size += INSTRUCTION_SIZE + (form->used & STOLEN ? FOR_STOLEN : 0);
        size += operation == OP_LOAD_EXCLUSIVE || operation == OP_STORE_EXCLUSIVE ? FOR_EXCLUSIVE
                : form_is_indirect(form)                                          ? FOR_INDIRECT
                : operation >= OP_ADDRESS                                         ? FOR_OPERATION
                                                                                  : 0;
    }
    return size;
}
