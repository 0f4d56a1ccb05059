#include "engine/x86_64/builder.h"

#include "engine/block.h"
#include "engine/link.h"

struct builder builder_begin(struct lane *lane, uint32_t path, unsigned alignment) {
    uint32_t start = (lane->next + alignment - 1) & -alignment;
    *ARRAY_PUSH(&cache.pieces, struct piece) = (struct piece){start, path, cache.marks.count, lane->last_piece};
    *ARRAY_PUSH(&cache.marks, struct mark) = (struct mark){.place = ENTERING_ENGINE};
    lane->last_piece = cache.pieces.count - 1;
    return (struct builder){
        .code = {cache.base + start}, .lane = lane, .start = cache.base + start, .whole_path = path, .path = path};
}

void builder_end(struct builder *builder) {
    cache_end_piece(builder->lane, builder->code.at);
}

struct builder builder_begin_entry(uint32_t block) {
    enum stream stream = block_get(block)->code.trace != 0 ? STREAM_HOT : STREAM_COLD;
    return builder_begin(cache_lane(stream, block_row(block)->address, ENTRY_ROOM), path_extend(NONE, block), 1);
}

uint8_t *builder_end_entry(struct builder *builder, uint32_t block) {
    emit_jump(&builder->code, ALWAYS, link_entry(block));
    builder_end(builder);
    return builder->start;
}

void mark(struct builder *builder) {
    struct array *marks = &cache.marks;
    struct mark *last = (struct mark *)marks->rows + marks->count - 1;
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

void mark_copy(struct builder *builder, unsigned instruction) {
    if (builder->copy_end != builder->code.at) {
        mark_place(builder, IN_COPY, instruction);
    }
}

void spill(struct builder *builder, enum reg reg) {
    if (builder->pen != 1U << reg) {
        emit_store_slot(&builder->code, SLOT_SPILL(reg), reg);
    }
    builder->pen &= ~(1U << reg);
    builder->state.spilled |= 1U << reg;
    mark(builder);
}

void restore(struct builder *builder, enum reg reg) {
    emit_load_slot(&builder->code, reg, SLOT_SPILL(reg));
    builder->state.spilled &= ~(1U << reg);
    mark(builder);
}

enum reg free_register(unsigned taken) {
    /* Those that compilers use least come first, since a spill delays whatever waits for the register. */
    static const uint8_t order[] = {R11, R10, R9, R8, R15, R14, R13, RCX, RSI, RDI, RDX, RBX, RBP, RAX};
    for (size_t i = 0; i < sizeof order; i++) {
        if (!(taken & 1U << order[i])) {
            return order[i];
        }
    }
    return R11;
}

uint8_t *builder_exit(struct builder *builder, uint8_t *site, enum exit_kind kind, bool taken) {
    struct exit exit = {.site = cache_offset(site), .path = builder->path, .kind = kind, .taken = taken};
    uint8_t *stub = cache_add_exit(exit);
    patch_jump(site, stub);
    return stub;
}

uint8_t *builder_jump_to_exit(struct builder *builder, enum condition condition, enum exit_kind kind, bool taken) {
    return builder_exit(builder, emit_jump(&builder->code, condition, builder->code.at), kind, taken);
}

void builder_save_flags(struct builder *builder) {
    spill(builder, RAX);
    emit_flags_to_ax(&builder->code);
    mark_flags(builder, MARK_FLAGS_IN_AX, 0);
}

void builder_restore_flags(struct builder *builder) {
    emit_overflow_from_al(&builder->code);
    emit_sahf(&builder->code);
    builder->state.flags &= ~MARK_FLAGS_IN_AX;
    restore(builder, RAX);
}
