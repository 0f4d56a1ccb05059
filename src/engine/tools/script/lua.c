/* Lua 5.4. Every function comes from lua_load, so all are read as that returns. They have no names of their own: each
 * is called after the variable or field that the code around it first puts it in. */
#include "engine/runtime/guest.h"
#include "engine/tools/script/runtime.h"

#include <string.h>

struct proto {
    uint64_t next;
    uint8_t type, marked, parameters, is_vararg, stack_size;
    _Alignas(4) uint32_t upvalue_count;
    uint32_t constant_count, code_count, step_count, child_count, local_count, anchor_count, first_line, last_line;
    uint64_t constants, code, children, upvalues, steps, anchors, locals, source;
};

struct local {
    uint64_t name;
    uint32_t start, end;
};

/* Offsets in lua_State, TValue, GCObject, LClosure and TString, and the sizes of TValue and Upvaldesc. */
enum { TOP = 16, VALUE_TAG = 8, PROTO = 24, CHARACTERS = 24, VALUE_SIZE = 16, UPVALUE_SIZE = 16 };
enum { STRING = 4, CLOSURE = 6, COLLECTABLE = 1 << 6, BASIC_TYPE = 15 };
enum { INSTRUCTION_SHIFT = 2, MOST_INSTRUCTIONS = 1 << 28, DEEPEST = 256 };

enum opcode {
    OP_MOVE = 0,
    OP_GETUPVAL = 9,
    OP_SETUPVAL,
    OP_GETTABUP,
    OP_GETFIELD = 14,
    OP_SETTABUP,
    OP_SETFIELD = 18,
    OP_CLOSURE = 79,
};

union instruction_word {
    struct {
        uint32_t opcode : 7, a : 8, k : 1, b : 8, c : 8;
    };
    struct {
        uint32_t : 15, bx : 17;
    };
};

/* The states of the loads that have begun. A load may run a function that loads. */
static struct array loads;

struct load {
    const struct thread *thread; /* NULL once it has ended */
    uint64_t state;
};

static union instruction_word instruction_at(const struct proto *proto, uint32_t index) {
    union instruction_word word = {.opcode = OP_CLOSURE};
    if (index < proto->code_count) {
        guest_read(&word, proto->code + index * sizeof word, sizeof word);
    }
    return word;
}

/* ---- Names. Each of these returns a TString, or 0. ---- */

static uint64_t constant_name(const struct proto *proto, uint32_t index) {
    uint64_t value = proto->constants + (uint64_t)index * VALUE_SIZE;
    return (word_at(value + VALUE_TAG) & BASIC_TYPE) == STRING ? word_at(value) : 0;
}

static uint64_t upvalue_name(const struct proto *proto, uint32_t index) {
    return word_at(proto->upvalues + (uint64_t)index * UPVALUE_SIZE);
}

/* Registers go to the variables that are live, in their order. */
static uint64_t local_name(const struct proto *proto, unsigned reg, uint32_t at) {
    struct local local;
    for (uint32_t i = 0; i < proto->local_count && guest_read(&local, proto->locals + i * sizeof local, sizeof local) &&
                         local.start <= at;
         i++) {
        if (at < local.end && reg-- == 0) {
            return local.name;
        }
    }
    return 0;
}

static bool add_string(struct text *text, const char *separator, uint64_t string) {
    char *bytes = draft_room(0, PATH_MAX);
    if (string == 0 || guest_read_string(bytes, string + CHARACTERS, PATH_MAX) == 0) {
        return false;
    }
    text_add(text, text->length != 0 ? separator : "");
    text_add(text, bytes);
    return true;
}

/* Of the table that a register holds before the instruction `at`, as `a.b` in `function a.b.c()`. */
static void add_table_name(struct text *name, const struct proto *proto, unsigned reg, uint32_t at) {
    if (add_string(name, ".", local_name(proto, reg, at))) {
        return;
    }
    uint32_t first = at;
    while (instruction_at(proto, first - 1).opcode == OP_GETFIELD && instruction_at(proto, first - 1).a == reg &&
           instruction_at(proto, first - 1).b == reg) {
        first--;
    }
    union instruction_word root = instruction_at(proto, first - 1);
    bool is_known = root.a == reg;
    if (is_known && root.opcode == OP_GETFIELD) {
        add_string(name, ".", local_name(proto, root.b, first - 1));
    }
    is_known =
        is_known && add_string(name, ".",
                               root.opcode == OP_GETUPVAL                                 ? upvalue_name(proto, root.b)
                               : root.opcode == OP_GETTABUP || root.opcode == OP_GETFIELD ? constant_name(proto, root.c)
                                                                                          : 0);
    for (; is_known && first < at; first++) {
        add_string(name, ".", constant_name(proto, instruction_at(proto, first).c));
    }
}

static bool is_method(const struct proto *proto) {
    uint64_t first = proto->parameters != 0 && proto->local_count != 0 ? word_at(proto->locals) : 0;
    char name[sizeof "self"];
    return guest_read_string(name, first + CHARACTERS, sizeof name) != 0 && strcmp(name, "self") == 0;
}

/* For the function that the instruction `at` of `outer` makes. */
static void find_name(struct text *name, const struct proto *proto, const struct proto *outer, uint32_t at) {
    unsigned reg = instruction_at(outer, at).a;
    union instruction_word next = instruction_at(outer, at + 1);
    uint64_t last = local_name(outer, reg, at + 1);
    if (last != 0) {
        /* It is in a variable already. */
    } else if ((next.opcode == OP_SETFIELD || next.opcode == OP_SETTABUP) && next.c == reg && !next.k) {
        last = constant_name(outer, next.b);
        if (next.opcode == OP_SETFIELD) {
            add_table_name(name, outer, next.a, at);
        }
    } else if (next.opcode == OP_SETUPVAL && next.a == reg) {
        last = upvalue_name(outer, next.b);
    } else if (next.opcode == OP_MOVE && next.b == reg) {
        last = local_name(outer, next.a, at + 1);
    }
    if (!add_string(name, is_method(proto) ? ":" : ".", last)) {
        text_set(name, "<anonymous>");
    }
}

/* ---- Functions ---- */

/* A chunk is named "@" and its file, "=" and anything, or else by its own text. */
static void find_file(struct text *file, uint64_t source) {
    char mark = (char)(source != 0 ? word_at(source + CHARACTERS) : 0);
    text_set(file, mark == '@' ? "" : "<");
    if ((mark != '@' && mark != '=') || !add_string(file, "", source + 1)) {
        text_set(file, "<string>");
    } else if (mark == '=') {
        text_add(file, ">");
    }
}

/* Each instruction has the step from the line before, or a mark that the next anchor has its line. */
static void read_lines(struct draft *draft, const struct proto *proto) {
    const int8_t *steps = draft_read(0, proto->steps, proto->step_count);
    const uint32_t(*anchors)[2] = draft_read(1, proto->anchors, proto->anchor_count * sizeof *anchors);
    uint32_t line = proto->first_line, anchor = 0;
    for (uint32_t i = 0; steps != NULL && anchors != NULL && i < proto->step_count && i < draft->count; i++) {
        line = steps[i] == INT8_MIN && anchor < proto->anchor_count ? anchors[anchor++][1] : line + steps[i];
        draft->lines[i] = line;
    }
}

static void add_functions(uint64_t address, const struct proto *outer, uint32_t made_at, unsigned depth) {
    struct proto proto;
    if (depth == DEEPEST || !guest_read(&proto, address, sizeof proto) || proto.code_count - 1 >= MOST_INSTRUCTIONS) {
        return;
    }
    struct draft *draft = draft_begin(proto.code_count, INSTRUCTION_SHIFT);
    draft->first_line = proto.first_line != 0 ? proto.first_line : 1;
    if (outer != NULL) {
        find_name(&draft->name, &proto, outer, made_at);
    } else {
        text_set(&draft->name, proto.first_line == 0 ? "<main chunk>" : "<anonymous>");
    }
    find_file(&draft->file, proto.source);
    read_lines(draft, &proto);
    bytecode_add(proto.code, draft);
    for (uint32_t i = 0; proto.child_count != 0 && i < proto.code_count; i++) {
        union instruction_word word = instruction_at(&proto, i);
        if (word.opcode == OP_CLOSURE && word.bx < proto.child_count) {
            add_functions(word_at(proto.children + word.bx * sizeof address), &proto, i, depth + 1);
        }
    }
}

static uint64_t end_load(const struct thread *thread) {
    uint64_t state = 0;
    for (uint32_t row = loads.count; state == 0 && row-- > 0;) {
        struct load *load = ARRAY_AT(&loads, struct load, row);
        state = load->thread == thread ? load->state : 0;
        load->thread = state == 0 ? load->thread : NULL;
    }
    while (loads.count > 0 && ARRAY_AT(&loads, struct load, loads.count - 1)->thread == NULL) {
        loads.count--;
    }
    return state;
}

/* A load leaves its function on the top of the stack, or else a message. */
static void visit(struct thread *thread, union counts_probe probe) {
    if (probe.role == PROBE_LOAD) {
        *ARRAY_PUSH(&loads, struct load) = (struct load){thread, thread->cpu.registers.r[probe.first]};
        return;
    }
    uint64_t value = word_at(end_load(thread) + TOP) - VALUE_SIZE;
    if ((uint8_t)word_at(value + VALUE_TAG) == (CLOSURE | COLLECTABLE)) {
        read_all_logs(thread);
        add_functions(word_at(word_at(value) + PROTO), NULL, 0, 0);
    }
}

const struct script_runtime lua_runtime = {.visit = visit, .suspends_frames = true};
