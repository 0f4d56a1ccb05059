#include "engine/arch/builder.h"

#include "engine/runtime/fail.h"

void mark(struct builder *builder) {
    struct array *marks = &builder->space->marks;
    struct mark *last = ARRAY_AT(marks, struct mark, marks->count - 1);
    ASSERT(builder->code.at - builder->start <= UINT16_MAX);
    builder->state.offset = builder->code.at - builder->start;
    *(last->offset == builder->state.offset ? last : ARRAY_PUSH(marks, struct mark)) = builder->state;
    builder->copy_end = NULL;
}

void mark_place(struct builder *builder, enum place place, unsigned instruction) {
    builder->state.place = place;
    builder->state.instruction = instruction;
    mark(builder);
}

void mark_flags(struct builder *builder, unsigned set, unsigned clear) {
    builder->state.flags = (builder->state.flags | set) & ~clear;
    mark(builder);
}

const uint64_t *space_add_literal(struct code_space *space, uint64_t value) {
    *--space->literals = value;
    return space->literals;
}
