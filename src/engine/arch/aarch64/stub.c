/* Exits, the stubs through which they enter the engine with their number, and all changes to code that may be running.
 *
 *     stub: mov  w16, number % 65536          miss: mov w16, EXIT_INDIRECT
 *           movk w16, number / 65536         enter: ldr x17, =switch_enter
 *           b    enter                              br  x17 */
#include "engine/arch/aarch64/sequences.h"

enum { STUBS_PER_GROUP = 16, STUB_SIZE = 3 * INSTRUCTION_SIZE };

#define POISON (0xd4200000U | 0x7a11 << 5) /* brk */

void emit_gates(struct code_space *space) {
    const void **routines = (const void **)LAYOUT_ROUTINES;
    routines[ROUTINE_SYSCALL] = switch_syscall;
    routines[ROUTINE_LOOKUP] = switch_lookup;

    *(const void **)space->base = switch_enter;
    struct code code = {space->miss = space->base + sizeof(void *)};
    emit(&code, 0x12800000 | ~EXIT_INDIRECT << 5 | X16); /* movn */
    space->enter = code.at;
    emit_branch(&code, OPCODE_LDR_LITERAL | X17, space->base);
    emit_br(&code, X17);
    publish_code(space->base, code.at);
}

/* Not through a gate, where a signal would wait for the engine, which the thread may not reach. */
void emit_goto_routine(struct builder *builder, enum routine routine) {
    emit_movz(&builder->code, X16, LAYOUT_ROUTINES >> 16, 1);
    emit_ldr(&builder->code, X16, X16, routine * sizeof(void *));
    emit_br(&builder->code, X16);
}

uint8_t *space_stub(const struct code_space *space, uint32_t exit) {
    return space->stubs + (size_t)exit * STUB_SIZE;
}

static void emit_group(const struct code_space *space, uint32_t first) {
    struct code code = {space_stub(space, first)};
    for (uint32_t number = first; number < first + STUBS_PER_GROUP; number++) {
        emit_movz(&code, X16, number, 0);
        emit_movk(&code, X16, number >> 16, 1);
        emit_branch(&code, OPCODE_B, space->enter);
    }
    publish_code(space_stub(space, first), code.at);
}

uint8_t *space_add_exit(struct code_space *space, struct exit exit) {
    uint32_t number = space->exits.count;
    *ARRAY_PUSH(&space->exits, struct exit) = exit;
    if (number % STUBS_PER_GROUP == 0) {
        emit_group(space, number);
    }
    return space_stub(space, number);
}

void emit_exit(struct builder *builder, enum exit_kind kind, bool taken) {
    ASSERT(builder->state.spilled == 0);
    uint32_t site = builder->code.at + INSTRUCTION_SIZE - builder->space->base;
    struct exit exit = {.site = site, .path = builder->path, .kind = kind, .taken = taken};
    emit_goto(builder, space_add_exit(builder->space, exit));
}

/* The mark must reach the exit's site. */
static void write_stop(struct builder *builder, const struct detour *detour) {
    mark(builder);
    emit_exit(builder, detour->kind, false);
    emit(&builder->code, 0);
}

void emit_stop(struct builder *builder, uint32_t conditional_branch, enum exit_kind kind) {
    emit_detour(builder, conditional_branch, (struct detour){write_stop, .kind = kind});
}

void emit_goto(struct builder *builder, const uint8_t *code) {
    emit_branch(&builder->code, OPCODE_B, code);
}

/* The manual lets a few instructions be replaced by one another while another processor may be running them. */
static bool is_replaceable(uint32_t word) {
    return (word & 0xfc000000) == OPCODE_B || word == NOP || word == POISON;
}

static void replace(uint32_t *at, uint32_t word) {
    if (!is_replaceable(*at) || !is_replaceable(word)) {
        engine_fail(0, "the engine would change an instruction that may be running; please report this");
    }
    __atomic_store_n(at, word, __ATOMIC_RELAXED);
    publish_code(at, at + 1);
}

void patch_jump(uint8_t *site, const void *target) {
    uint32_t *jump = (uint32_t *)site - 1;
    replace(jump, aimed(OPCODE_B, jump, target));
}

static bool leads_to(const uint32_t *at, const uint32_t *target) {
    bool is_conditional = (*at & 0x7c000000) == 0x34000000 || (*at & 0xff000000) == 0x54000000;
    return is_conditional && at + signed_bits(*at, 5, distance_bits(*at)) == target;
}

void bypass_detour(uint8_t *site, const uint8_t *code) {
    uint32_t *detour = (uint32_t *)site - 1, *branch = detour - 1;
    while (!leads_to(branch, detour)) {
        branch--;
    }
    if (fits_signed((const uint32_t *)code - branch, distance_bits(*branch))) {
        *branch = aimed(*branch, branch, code);
        publish_code(branch, branch + 1);
    }
}

uint8_t *jump_target(uint8_t *site) {
    uint32_t *jump = (uint32_t *)site - 1;
    return (uint8_t *)(jump + signed_bits(*jump, 0, 26));
}

void emit_poison_site(struct builder *builder) {
    mark_place(builder, AT_INSTRUCTION, 0);
    emit(&builder->code, NOP);
}

void poison_code(uint8_t *code) {
    if (*(uint32_t *)code == NOP) {
        replace((uint32_t *)code, POISON);
    }
}

bool is_poisoned(const uint8_t *code) {
    return *(const uint32_t *)code == POISON;
}
