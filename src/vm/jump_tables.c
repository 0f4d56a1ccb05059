/* Runs the code on symbolic values. A table's address is the same on every path to its jump, so each instruction is
 * visited once, with the values of the first path that reaches it, and paths are never merged. */
#include "vm/jump_tables.h"

#include "base/memory.h"

#include <elf.h>

enum { MOST_TARGETS = 4096, RANGE_CHECK_REACH = 24, POWERPC_TOC = 2, POWERPC_ENTRY = 12 };

/* Of `count` values from `first` on. */
struct range_check {
    int64_t first, count;
    uint64_t otherwise;
};

enum term { TERM_UNKNOWN, TERM_NONE, TERM_ELEMENT };

/* constant + (term << shift) */
struct value {
    enum term term;
    unsigned shift;
    uint64_t constant;
    int64_t first; /* what was subtracted from the term before it became an index */
    struct {
        uint64_t table;
        unsigned width;
        bool is_signed;
    } element;
};

struct state {
    uint64_t address;
    struct value registers[REGISTER_COUNT];
    struct range_check compared, checked;
    unsigned since_check; /* instructions */
};

struct search {
    struct decoder *decoder;
    const struct range *ranges;
    struct state *pending;
    struct state at_dispatch; /* at the first indirect jump */
    struct {
        uint64_t key;
    } * visited;
    struct jump_table *tables;
};

static struct value constant(uint64_t value) {
    return (struct value){.term = TERM_NONE, .constant = value};
}

static struct value read_register(const struct state *state, uint8_t number) {
    return number == REGISTER_NONE ? constant(0) : state->registers[number];
}

static struct value sum(const struct state *state, const struct effect *effect) {
    struct value base = read_register(state, effect->base), index = read_register(state, effect->index);
    if (effect->kind == EFFECT_SUM && effect->is_signed && index.element.width == effect->width) {
        index.element.is_signed = true;
    }
    /* In `table[opcode - 1]` the table starts where `table` says, and its first row is for opcode 1. */
    bool is_scaled = effect->shift != 0 || (effect->kind == EFFECT_LOAD && effect->width == 1);
    bool is_biased = is_scaled && index.term != TERM_NONE && index.shift == 0;
    index.first = is_biased ? (int64_t)-index.constant : index.first;
    index.constant = is_biased ? 0 : index.constant << effect->shift;
    index.shift += effect->shift;
    if (base.term != TERM_NONE && index.term != TERM_NONE) {
        return (struct value){0};
    }
    struct value result = base.term != TERM_NONE ? base : index;
    result.constant = base.constant + index.constant + effect->offset;
    return result;
}

static struct value load(struct binary *binary, const struct state *state, const struct effect *effect) {
    struct value address = sum(state, effect);
    if (binary->pointer_size == 4) {
        address.constant = (uint32_t)address.constant;
    }
    uint64_t pointer;
    if (address.term == TERM_NONE) {
        bool is_pointer = effect->index == REGISTER_NONE && effect->width == binary->pointer_size &&
                          binary_pointer(binary, address.constant, &pointer);
        return is_pointer ? constant(pointer) : (struct value){0};
    }
    if (address.shift > 3 || 1U << address.shift != effect->width) {
        return (struct value){0};
    }
    return (struct value){
        .term = TERM_ELEMENT, .first = address.first, .element = {address.constant, effect->width, effect->is_signed}};
}

static void execute(struct binary *binary, struct state *state, const struct instruction *instruction) {
    const struct effect *effect = &instruction->effect;
    struct value result = {0};
    if (effect->kind == EFFECT_SUM) {
        result = sum(state, effect);
    } else if (effect->kind == EFFECT_LOAD) {
        result = load(binary, state, effect);
    }
    if (effect->kind == EFFECT_COMPARE || effect->compares) {
        int64_t limit = effect->compares ? -effect->offset : effect->offset;
        state->compared =
            (struct range_check){.first = -read_register(state, effect->base).constant, .count = limit + 1};
    }
    for (uint64_t set = instruction->clobbered; set != 0; set &= set - 1) {
        state->registers[__builtin_ctzll(set)] = (struct value){0};
    }
    if (effect->kind == EFFECT_SUM || effect->kind == EFFECT_LOAD) {
        state->registers[effect->destination] = result;
    }
    if (instruction->tests_range) {
        state->checked = state->compared;
        state->since_check = 0;
    } else if (instruction->is_conditional || ++state->since_check > RANGE_CHECK_REACH) {
        state->checked.count = 0;
    }
}

static bool read_target(struct binary *binary, const struct value *value, int64_t index, uint64_t *target) {
    unsigned width = value->element.width, unused_bits = 64 - 8 * width;
    uint64_t address = value->element.table + index * width, element;
    if (!(width == binary->pointer_size ? binary_pointer(binary, address, &element)
                                        : binary_integer(binary, address, width, &element))) {
        return false;
    }
    if (value->element.is_signed) {
        element = (int64_t)(element << unused_bits) >> unused_bits;
    }
    *target = value->constant + (element << (value->shift & 63));
    if (binary->pointer_size == 4) {
        *target = (uint32_t)*target;
    }
    return true;
}

static void follow(struct search *search, const struct state *state, uint64_t address) {
    if (hmgeti(search->visited, address) < 0) {
        arrput(search->pending, *state);
        arrlast(search->pending).address = address;
    }
}

static void add_table(struct search *search, struct state *state, const struct value *value) {
    bool is_bounded = state->checked.count > 0 && state->checked.count <= MOST_TARGETS;
    struct jump_table table = {.jump = state->address,
                               .address = value->element.table,
                               .width = value->element.width,
                               .first = is_bounded ? state->checked.first : value->first,
                               .is_bounded = is_bounded,
                               .otherwise = is_bounded ? state->checked.otherwise : 0};
    int64_t count = is_bounded ? state->checked.count : MOST_TARGETS;
    state->checked.count = 0;
    uint64_t target;
    for (int64_t i = 0; i < count && read_target(search->decoder->binary, value, i, &target); i++) {
        /* An impossible case may point just past the function. */
        if (!ranges_contain(search->ranges, target) && !ranges_contain(search->ranges, target - 1)) {
            break;
        }
        arrput(table.targets, target);
    }
    for (size_t i = arrlenu(table.targets); i-- > 0;) {
        follow(search, state, table.targets[i]);
    }
    arrput(search->tables, table);
}

static void run(struct search *search, struct state state) {
    struct instruction instruction;
    while (ranges_contain(search->ranges, state.address) && hmgeti(search->visited, state.address) < 0 &&
           decode(search->decoder, state.address, false, &instruction)) {
        hmputs(search->visited, (__typeof__(*search->visited)){state.address});
        execute(search->decoder->binary, &state, &instruction);
        if (instruction.flow == FLOW_JUMP && !instruction.is_indirect) {
            state.checked.otherwise =
                instruction.tests_range ? state.address + instruction.size : state.checked.otherwise;
            follow(search, &state, instruction.reference);
            state.checked.otherwise = instruction.tests_range ? instruction.reference : state.checked.otherwise;
        } else if (instruction.is_indirect) {
            if (instruction.flow == FLOW_JUMP && search->at_dispatch.address == 0) {
                search->at_dispatch = state;
            }
            struct value target = read_register(&state, instruction.target_register);
            if (target.term == TERM_ELEMENT) {
                add_table(search, &state, &target);
            }
        }
        if (!instruction_falls_through(&instruction)) {
            return;
        }
        state.address += instruction.size;
    }
}

/* 64-bit PowerPC reaches its tables through r2, which a function derives from its own address in r12, or which the
 * caller takes from a descriptor. */
static struct state entry_state(struct binary *binary, uint64_t entry) {
    struct state state = {.address = entry};
    uint64_t toc;
    if (binary->machine == EM_PPC64) {
        state.registers[POWERPC_ENTRY] = constant(entry);
        if (binary->descriptors.end != 0 && binary_pointer(binary, binary->descriptors.start + 8, &toc)) {
            state.registers[POWERPC_TOC] = constant(toc);
        }
    }
    return state;
}

/* Tables lie back to back, so one without a range check ends where the next begins. */
static void trim_unbounded(struct jump_table *tables, struct binary *binary) {
    for (size_t i = 0; i < arrlenu(tables); i++) {
        const struct symbol *symbol = binary_symbol_at(binary, tables[i].address);
        uint64_t end = symbol != NULL && !symbol->is_code ? symbol->address + symbol->size : UINT64_MAX;
        for (size_t j = 0; j < arrlenu(tables); j++) {
            end = tables[j].address > tables[i].address && tables[j].address < end ? tables[j].address : end;
        }
        uint64_t room = (end - tables[i].address) / tables[i].width;
        if (!tables[i].is_bounded && room < arrlenu(tables[i].targets)) {
            arrsetlen(tables[i].targets, room);
        }
    }
}

static void explore(struct search *search, struct state state) {
    run(search, state);
    while (arrlen(search->pending) > 0) {
        run(search, arrpop(search->pending));
    }
}

struct jump_table *jump_tables_find(struct decoder *decoder, const struct range *ranges, const uint64_t *entries,
                                    const uint64_t *labels) {
    struct search search = {.decoder = decoder, .ranges = ranges};
    for (size_t i = 0; i < arrlenu(entries); i++) {
        explore(&search, entry_state(decoder->binary, entries[i]));
    }
    for (size_t i = 0; i < arrlenu(labels); i++) {
        struct state state = search.at_dispatch;
        state.address = labels[i];
        explore(&search, state);
    }
    trim_unbounded(search.tables, decoder->binary);
    arrfree(search.pending);
    hmfree(search.visited);
    return search.tables;
}

void jump_tables_free(struct jump_table *tables) {
    for (size_t i = 0; i < arrlenu(tables); i++) {
        arrfree(tables[i].targets);
    }
    arrfree(tables);
}
