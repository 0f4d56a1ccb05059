/* The last instruction of a block. A call gives lr the program's address, and is then a jump. */
#include "engine/arch/aarch64/sequences.h"

static void emit_link(struct builder *builder, enum exit_kind kind, unsigned count, bool taken) {
    mark_place(builder, taken ? AT_TARGET : AT_INSTRUCTION, count);
    emit_exit(builder, kind, taken);
}

static void write_link(struct builder *builder, const struct detour *detour) {
    emit_link(builder, detour->kind, detour->count, detour->taken);
}

/* Takes an exit if the branch is taken; or, without `taken`, if it is not. */
static void emit_conditional_exit(struct builder *builder, const struct instruction *branch, unsigned count,
                                  enum exit_kind kind, bool taken) {
    enum { ALWAYS = 14, IF_NOT_ZERO = 1 << 24 };
    uint32_t word = word_of(branch);
    if (encoding_of(&branch->form).operation != OP_CONDITION) {
        word = with_register(word, FIELD_D, fetch(builder, register_in(word, FIELD_D), 0)) ^ (taken ? 0 : IF_NOT_ZERO);
    } else if (bits(word, 0, 4) >= ALWAYS) { /* which has no opposite */
        word = (taken ? OPCODE_CBZ : OPCODE_CBNZ) | ZR;
    } else {
        word ^= !taken;
    }
    emit_detour(builder, word, (struct detour){write_link, .count = count, .kind = kind, .taken = taken});
}

/*     mov   x17, POINTER
 *     autia x17, MODIFIER      or autib, autiza or autizb */
static enum reg emit_authentication(struct builder *builder, const struct instruction *branch) {
    enum { KEY_B = 1 << 10, HAS_MODIFIER = 1 << 24, ZERO_MODIFIER = 1 << 13 };
    uint32_t word = word_of(branch);
    bool returns = branch->form.kind == FORM_RETURN;
    enum reg pointer = fetch(builder, returns ? LR : register_in(word, FIELD_N), REGISTER(X16));
    enum reg modifier = fetch(builder, register_in(word, FIELD_D), REGISTER(X17));
    emit_mov(&builder->code, claim(builder, X17), pointer);
    emit(&builder->code, 0xdac11000 | (word & KEY_B) | (returns || (word & HAS_MODIFIER) ? 0 : ZERO_MODIFIER) |
                             modifier << FIELD_N | X17);
    return X17;
}

/* Returns the register that has an indirect branch's target, and frees x16. */
static enum reg emit_target(struct builder *builder, const struct instruction *branch) {
    enum reg target = encoding_of(&branch->form).operation == OP_AUTHENTICATED
                          ? emit_authentication(builder, branch)
                          : fetch(builder, register_in(word_of(branch), FIELD_N), REGISTER(X16));
    claim(builder, X16);
    return target;
}

void emit_last_branch(struct builder *builder, const struct instruction *last, unsigned count, uint64_t next,
                      bool falls_through) {
    enum form_kind kind = last->form.kind;
    ASSERT(!falls_through);
    (void)falls_through;
    mark_place(builder, AT_INSTRUCTION, kind < FORM_JUMP ? count : count - 1);
    write_back(builder);
    if (!(builder->state.flags & MARK_COUNTED)) {
        emit_count(builder);
    }
    if (form_is_indirect(&last->form)) {
        lookup_emit_branch(builder, last, count, emit_target(builder, last));
        return;
    }
    bool taken = kind >= FORM_JUMP;
    if (kind == FORM_CONDITIONAL) {
        taken = next != instruction_end(last);
        emit_conditional_exit(builder, last, count, EXIT_LINK, !taken);
    } else if (kind == FORM_CALL) {
        emit_constant(builder, LR, instruction_end(last));
    }
    emit_link(builder, EXIT_LINK, count, taken);
}

/*     ldr  x16, =next
 *     eor  x16, x16, TARGET
 *     cbnz x16, miss */
static void emit_target_check(struct builder *builder, const struct instruction *branch, uint64_t next) {
    write_back(builder);
    enum reg target = emit_target(builder, branch);
    emit_constant(builder, X16, next);
    emit_eor(&builder->code, X16, X16, target);
    emit_stop(builder, OPCODE_CBNZ | X16, EXIT_MISS);
}

/* Whether the matching call lies after `first`, and lr has not been written since. */
static bool return_is_certain(const struct instruction *first, const struct instruction *ret) {
    bool is_plain = encoding_of(&ret->form).operation == OP_INDIRECT && ret->form.used == REGISTER(LR);
    for (const struct instruction *earlier = ret; is_plain && earlier-- > first;) {
        if (earlier->form.written & REGISTER(LR)) {
            return form_kind_is_call(earlier->form.kind) && instruction_end(earlier) == ret[1].address;
        }
    }
    return false;
}

void emit_inner_branch(struct builder *builder, const struct instruction *first, const struct instruction *last,
                       unsigned count) {
    uint64_t next = last[1].address;
    enum form_kind kind = last->form.kind;
    if (kind <= FORM_JUMP || (kind == FORM_RETURN && return_is_certain(first, last))) {
        return;
    }
    if (builder->state.spilled == 0 && !(last->form.used & STOLEN) && !form_is_indirect(&last->form)) {
        mark_copy(builder, count - 1);
    } else {
        mark_place(builder, AT_INSTRUCTION, count - 1);
    }
    if (kind == FORM_CONDITIONAL) {
        write_back(builder);
        emit_conditional_exit(builder, last, count, EXIT_SIDE, next == instruction_end(last));
    } else if (form_is_indirect(&last->form)) {
        emit_target_check(builder, last, next);
    }
    if (form_kind_is_call(kind)) {
        emit_constant(builder, LR, instruction_end(last));
    }
}

/* For the last code that an exit will lead to. */
static void lead_here(const struct builder *builder, const struct exit *exit) {
    if (builder->is_alone) {
        bypass_detour(builder->space->base + exit->site, builder->start);
    }
}

/* Every exit comes after a write_back. */
void emit_side_entry(struct builder *builder, const struct exit *exit, const struct mark *at_exit) {
    (void)at_exit;
    lead_here(builder, exit);
    mark_place(builder, AT_INSTRUCTION, 0);
}

uint8_t *emit_side_exit(struct builder *builder, const struct side_exit *side) {
    bool missed = side->exit.kind == EXIT_MISS;
    uint32_t *hot = side->hot_runs != 0 ? emit(&builder->code, OPCODE_B) : NULL;
    uint8_t *entry = builder->code.at;
    if (hot == NULL) {
        lead_here(builder, &side->exit);
    }
    mark_place(builder, side->exit.taken ? AT_TARGET : AT_INSTRUCTION, side->count - missed);
    if (builder->logs) {
        log_emit_header(builder, side->log_words);
    }
    emit_count(builder);
    if (hot != NULL) {
        count_test_heat(builder, hot, side->hot_runs, (struct exit){.next = side->number, .kind = EXIT_HOT_SIDE});
    }
    if (missed) {
        lookup_emit_branch(builder, builder->end - 1, side->count, emit_target(builder, builder->end - 1));
    } else {
        emit_exit(builder, EXIT_LINK, side->exit.taken);
    }
    return entry;
}

void emit_syscall(struct builder *builder, const struct instruction *syscall, uint32_t block) {
    mark_place(builder, AT_INSTRUCTION, 0);
    emit_constant(builder, claim(builder, X16), block);
    emit_access(&builder->code, OPCODE_STR_32, X16, X18, SLOT(syscall_block));
    emit_constant(builder, X16, instruction_end(syscall));
    emit_str(&builder->code, X16, X18, SLOT_TARGET);
    emit_goto_routine(builder, ROUTINE_SYSCALL);
}
