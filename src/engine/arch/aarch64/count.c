/* The sequence that adds one to a counter. A trace has it before its last branch, and a block alone at its start.
 *
 *      hot: b    engine                  in cold code
 *    entry: add  x17, x18, upper bits    unless x18 reaches the counter
 *           ldr  x16, [x17, lower bits]
 *           add  x16, x16, 1
 *           str  x16, [x17, lower bits]
 *           (the same to the fuel, if that is on, in x17)
 *           and  x16, x16, 255           in cold code
 *           cbz  x16, hot */
#include "engine/arch/aarch64/sequences.h"

void emit_count(struct builder *builder) {
    struct code *code = &builder->code;
    uint64_t slot = SLOT(counters) + (uint64_t)builder->count.counter * sizeof(uint64_t);
    enum reg base = X18;
    write_back(builder);
    if (slot >= SLOT_REACH) {
        base = claim(builder, X17);
        emit_add(code, base, X18, slot - slot % SLOT_REACH);
    }
    emit_ldr(code, claim(builder, X16), base, slot % SLOT_REACH);
    emit_add(code, X16, X16, 1);
    emit_str(code, X16, base, slot % SLOT_REACH);
    if (builder->count.fuel != 0) {
        mark_flags(builder, MARK_COUNTED | MARK_OWES_FUEL, 0);
        emit_ldr(code, claim(builder, X17), X18, SLOT(fuel));
        emit_add(code, X17, X17, builder->count.fuel);
        emit_str(code, X17, X18, SLOT(fuel));
    }
    mark_flags(builder, MARK_COUNTED, MARK_OWES_FUEL);
}

void count_test_heat(struct builder *builder, uint32_t *hot, unsigned hot_runs, struct exit exit) {
    emit_low_bits(&builder->code, X16, X16, __builtin_ctz(hot_runs));
    emit_branch(&builder->code, OPCODE_CBZ | X16, hot);
    exit.site = builder->code.at - builder->space->base; /* the engine comes back there */
    exit.path = builder->path;
    *hot = aimed(OPCODE_B, hot, space_add_exit(builder->space, exit));
}

uint8_t *emit_cold_start(struct builder *builder, const struct instruction *instructions, unsigned hot_runs) {
    bool heats = instructions->form.kind != FORM_SYSCALL; /* which is never in a trace */
    uint32_t *hot = heats ? emit(&builder->code, OPCODE_B) : NULL;
    uint8_t *entry = builder->code.at;
    mark_place(builder, AT_INSTRUCTION, 0);
    emit_count(builder);
    if (heats) {
        count_test_heat(builder, hot, hot_runs, (struct exit){.kind = EXIT_HOT});
    }
    return entry;
}

/* Counting costs the same anywhere. Ticks are for paired calls. */
void emit_plan_count(struct builder *builder, const struct instruction *instructions, bool ticks) {
    (void)builder, (void)instructions, (void)ticks;
}
