/* Exits, and the stubs through which they enter the engine with their number. A large program has most of a million, so
 * they share what they can:
 *
 *     stub: mov byte gs:[EXIT_IN_GROUP], number % 16        eight of these lie on each side of
 *           jmp tail
 *     tail: mov dword gs:[EXIT], number - number % 16
 *           jmp enter */
#include "engine/arch/x86_64/sequences.h"

enum { STUBS_PER_GROUP = 16, STUB_SIZE = 11, TAIL_SIZE = 17, GROUP_SIZE = STUBS_PER_GROUP * STUB_SIZE + TAIL_SIZE };

/* No instruction starts with this byte. */
enum { POISON = 0x06 };

void emit_gates(struct code_space *space) {
    struct code code = {space->enter = space->base};
    emit_far_jump(&code, switch_enter);
    space->miss = code.at;
    emit_far_jump(&code, switch_miss);
    space->syscall =
        code.at; /* only a word: in a gate a signal would wait for the engine, which a call may not reach */
    emit_int64(&code, (uintptr_t)switch_syscall);
}

uint8_t *space_stub(const struct code_space *space, uint32_t exit) {
    size_t place = exit % STUBS_PER_GROUP;
    return space->stubs + (size_t)(exit / STUBS_PER_GROUP) * GROUP_SIZE + place * STUB_SIZE +
           (place >= STUBS_PER_GROUP / 2 ? TAIL_SIZE : 0);
}

/* Writing a whole group at once also spares the processor from seeing code change. */
static void emit_group(const struct code_space *space, uint32_t first) {
    uint8_t *tail = space_stub(space, first + STUBS_PER_GROUP / 2) - TAIL_SIZE;
    for (unsigned place = 0; place < STUBS_PER_GROUP; place++) {
        struct code stub = {space_stub(space, first + place)};
        emit_set_slot_byte(&stub, SLOT_EXIT_IN_GROUP, place);
        emit_short_jump(&stub, JUMP_SHORT, tail);
    }
    struct code code = {tail};
    emit_set_slot_32(&code, SLOT_EXIT, first);
    emit_fixed_jump(&code, space->enter);
}

uint8_t *space_add_exit(struct code_space *space, struct exit exit) {
    uint32_t number = space->exits.count;
    *ARRAY_PUSH(&space->exits, struct exit) = exit;
    if (number % STUBS_PER_GROUP == 0) {
        emit_group(space, number);
    }
    return space_stub(space, number);
}

uint8_t *exit_at(struct builder *builder, uint8_t *site, enum exit_kind kind, bool taken) {
    struct exit exit = {.site = site - builder->space->base, .path = builder->path, .kind = kind, .taken = taken};
    uint8_t *stub = space_add_exit(builder->space, exit);
    patch_jump(site, stub);
    return stub;
}

uint8_t *emit_exit(struct builder *builder, enum condition condition, enum exit_kind kind, bool taken) {
    return exit_at(builder, emit_jump(&builder->code, condition, builder->code.at), kind, taken);
}

void emit_goto(struct builder *builder, const uint8_t *code) {
    emit_jump(&builder->code, ALWAYS, code);
}

void patch_jump(uint8_t *site, const void *target) {
    *(volatile loose_int32 *)(site - 4) = (int32_t)((const uint8_t *)target - site);
}

uint8_t *jump_target(uint8_t *site) {
    return site + *(loose_int32 *)(site - 4);
}

/* Any instruction can be poisoned. */
void emit_poison_site(struct builder *builder) {
    (void)builder;
}

void emit_finish(struct builder *builder) {
    (void)builder;
}

void poison_code(uint8_t *code) {
    *(volatile uint8_t *)code = POISON;
}

bool is_poisoned(const uint8_t *code) {
    return *code == POISON;
}
