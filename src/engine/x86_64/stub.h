/* Stubs enter the engine with an exit's number. A large program has most of a million, so they share what they can:
 *
 *     stub: mov byte gs:[EXIT_IN_GROUP], number % 16        eight of these lie on each side of
 *           jmp tail
 *     tail: mov dword gs:[EXIT], number - number % 16
 *           jmp enter */
#pragma once

#include "engine/x86_64/emit.h"

enum { STUBS_PER_GROUP = 16, STUB_SIZE = 11, STUB_TAIL_SIZE = 17 };
enum { STUB_GROUP_SIZE = STUBS_PER_GROUP * STUB_SIZE + STUB_TAIL_SIZE };

static inline size_t stub_offset(uint32_t exit) {
    size_t place = exit % STUBS_PER_GROUP;
    return (size_t)(exit / STUBS_PER_GROUP) * STUB_GROUP_SIZE + place * STUB_SIZE +
           (place >= STUBS_PER_GROUP / 2 ? STUB_TAIL_SIZE : 0);
}

/* Writes the group that begins with that exit. Doing so at once also spares the processor from seeing code change. */
static inline void stub_emit_group(uint8_t *stubs, uint32_t first, const uint8_t *enter) {
    uint8_t *tail = stubs + stub_offset(first + STUBS_PER_GROUP / 2) - STUB_TAIL_SIZE;
    for (unsigned place = 0; place < STUBS_PER_GROUP; place++) {
        struct code stub = {stubs + stub_offset(first + place)};
        emit_set_slot_byte(&stub, SLOT_EXIT_IN_GROUP, place);
        emit_short_jump(&stub, JUMP_SHORT, tail);
    }
    struct code code = {tail};
    emit_set_slot_32(&code, SLOT_EXIT, first);
    emit_fixed_jump(&code, enter);
}
