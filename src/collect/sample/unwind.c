#include "collect/sample/unwind.h"

#include <dwarf.h>

void unwind_begin(struct unwinder *unwinder, const struct user_state *start) {
    *unwinder = (struct unwinder){.start = start, .interrupted = true};
    memcpy(unwinder->registers, start->registers, sizeof unwinder->registers);
}

uint64_t unwind_address(const struct unwinder *unwinder) {
    return unwinder->registers[REGISTER_PC] - !unwinder->interrupted;
}

static bool read_word(const struct unwinder *unwinder, uint64_t address, uint64_t *word) {
    const struct user_state *start = unwinder->start;
    uint64_t offset = address - start->registers[REGISTER_STACK];
    if (offset >= start->stack_size || start->stack_size - offset < sizeof *word) {
        return false;
    }
    memcpy(word, start->stack + offset, sizeof *word);
    return true;
}

/* ---- DWARF expressions: what compilers, linkers and hand-written assembly use in call frame information ---- */

static bool is_operand(const struct unwinder *unwinder, const Dwarf_Op *op, uint64_t frame_address, uint64_t *value) {
    const uint64_t *registers = unwinder->registers;
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
        *value = op->atom - DW_OP_lit0;
    } else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
        *value = op->number;
    } else if (op->atom >= DW_OP_breg0 && op->atom < DW_OP_breg0 + REGISTER_COUNT) {
        *value = registers[op->atom - DW_OP_breg0] + op->number;
    } else if ((op->atom == DW_OP_bregx || op->atom == DW_OP_regx) && op->number < REGISTER_COUNT) {
        *value = registers[op->number] + (op->atom == DW_OP_bregx ? op->number2 : 0);
    } else if (op->atom == DW_OP_call_frame_cfa) {
        *value = frame_address;
    } else {
        return false;
    }
    return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right) {
    switch (atom) {
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left <<= right & 63;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

static bool evaluate(const struct unwinder *unwinder, const Dwarf_Op *ops, size_t count, uint64_t frame_address,
                     uint64_t *result) {
    uint64_t stack[8] = {0};
    size_t top = 0; /* the first element is never used */
    bool ok = true;
    for (const Dwarf_Op *op = ops; ok && op < ops + count; op++) {
        if (top + 1 < COUNT_OF(stack) && is_operand(unwinder, op, frame_address, &stack[top + 1])) {
            top++;
        } else if (op->atom == DW_OP_plus_uconst) {
            stack[top] += op->number;
        } else if (op->atom == DW_OP_deref) {
            ok = read_word(unwinder, stack[top], &stack[top]);
        } else if (op->atom != DW_OP_stack_value) {
            ok = top >= 2 && combine(op->atom, &stack[top - 1], stack[top]);
            top--;
        }
    }
    *result = ok ? stack[top] : 0;
    return ok && top > 0;
}

/* ---- Steps ---- */

/* Leaves `value` alone if the rule does not give one. So in an epilogue, where the rule still points at a slot that
 * has been popped and is below the copy, the register keeps the value that was restored from it. */
static enum unwind_result restore(const struct unwinder *unwinder, Dwarf_Frame *frame, int number,
                                  uint64_t frame_address, uint64_t *value) {
    Dwarf_Op room[3], *ops;
    size_t count;
    uint64_t result;
    if (dwarf_frame_register(frame, number, room, &ops, &count) != 0) {
        return UNWIND_LOST;
    }
    if (count == 0) {
        return ops == room ? UNWIND_OUTERMOST : UNWIND_LOST;
    }
    bool is_value = ops[count - 1].atom == DW_OP_stack_value || ops[count - 1].atom == DW_OP_regx;
    if (!evaluate(unwinder, ops, count, frame_address, &result) ||
        (!is_value && !read_word(unwinder, result, &result))) {
        return UNWIND_LOST;
    }
    *value = result;
    return UNWIND_CALLER;
}

static enum unwind_result step_by_table(const struct unwinder *unwinder, Dwarf_Frame *frame, struct unwinder *caller) {
    Dwarf_Op *ops;
    size_t count;
    uint64_t frame_address;
    if (dwarf_frame_info(frame, NULL, NULL, &caller->interrupted) != REGISTER_RETURN ||
        dwarf_frame_cfa(frame, &ops, &count) != 0 || !evaluate(unwinder, ops, count, 0, &frame_address)) {
        return UNWIND_LOST;
    }
    caller->registers[REGISTER_STACK] = frame_address;
    for (int number = 0; number < REGISTER_RETURN; number++) {
        restore(unwinder, frame, number, frame_address, &caller->registers[number]);
    }
    enum unwind_result result =
        restore(unwinder, frame, REGISTER_RETURN, frame_address, &caller->registers[REGISTER_RETURN]);
    caller->registers[REGISTER_PC] = caller->registers[REGISTER_RETURN];
    /* A link register has the address before a function has saved it, and after it has restored it. */
    bool is_in_link_register = REGISTER_RETURN != REGISTER_PC && unwinder->interrupted;
    return result == UNWIND_LOST && is_in_link_register ? UNWIND_CALLER : result;
}

static enum unwind_result step_by_pointer(const struct unwinder *unwinder, struct unwinder *caller) {
    uint64_t pointer = unwinder->registers[REGISTER_FRAME];
    caller->interrupted = false;
    caller->registers[REGISTER_STACK] = pointer + 16;
    bool found = pointer >= unwinder->registers[REGISTER_STACK] &&
                 read_word(unwinder, pointer, &caller->registers[REGISTER_FRAME]) &&
                 read_word(unwinder, pointer + 8, &caller->registers[REGISTER_PC]);
    return found ? UNWIND_CALLER : UNWIND_LOST;
}

enum unwind_result unwind_step(struct unwinder *unwinder, Dwarf_Frame *frame) {
    struct unwinder caller = *unwinder;
    enum unwind_result result =
        frame != NULL ? step_by_table(unwinder, frame, &caller) : step_by_pointer(unwinder, &caller);
    caller.registers[REGISTER_PC] = plain_return_address(caller.registers[REGISTER_PC]);
    *unwinder = caller;
    return result == UNWIND_CALLER && caller.registers[REGISTER_PC] == 0 ? UNWIND_OUTERMOST : result;
}
