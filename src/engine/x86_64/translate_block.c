#include "engine/block.h"
#include "engine/linux/guest.h"
#include "engine/path.h"
#include "engine/regime.h"
#include "engine/x86_64/body.h"
#include "engine/x86_64/branch.h"
#include "engine/x86_64/log.h"
#include "engine/x86_64/translate.h"

#include <string.h>

void translate_block(uint32_t block) {
    struct instruction instructions[MAX_BLOCK_INSTRUCTIONS];
    unsigned count = block_decode(block, instructions);
    const struct instruction *last = &instructions[count - 1];
    uint32_t path = path_extend(NONE, block);
    struct count_plan plan = body_plan_cold(instructions, count);
    plan.counter = path_counter(path);
    bool syscall = last->form.kind == FORM_SYSCALL;
    size_t room = body_has_checks(block, BLOCK_VOLATILE) ? ANY_SIZE : body_room(instructions, count, 1);
    struct builder builder = builder_begin(cache_lane(STREAM_COLD, last->address, room), path, 1);
    builder.pairs_calls = regime.can_pair_calls;
    uint8_t *hot = plan.how == COUNT_AT_START && !syscall ? count_emit_hot_exit(&builder) : NULL;
    block_get(block)->code.cold = cache_offset(builder.code.at);
    mark_place(&builder, AT_INSTRUCTION, 0);
    if (hot != NULL) {
        count_and_test_heat(&builder, plan.counter, hot);
    } else if (syscall) {
        count_with_spill(&builder, plan.counter, RCX);
    }
    log_begin_path(instructions, count);
    body_emit(&builder, block, instructions, &plan);
    log_emit_record(&builder, last, count);
    if (syscall) {
        branch_emit_syscall(&builder, last, block);
    } else {
        branch_emit_final(&builder, last, count, true);
    }
    builder_end(&builder);
}

const uint8_t *translate_probe(uint64_t address) {
    struct builder builder = builder_begin(cache_lane(STREAM_COLD, address, ANY_SIZE), NONE, 1);
    memset(builder.code.at, 0, MAX_INSTRUCTION + 1);
    for (unsigned i = 0; i < MAX_INSTRUCTION && guest_read_code(builder.code.at + i, address + i, 1); i++) {
    }
    builder.code.at += MAX_INSTRUCTION + 1;
    builder_end(&builder);
    return builder.start;
}
