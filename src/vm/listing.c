#include "vm/listing.h"

#include "base/memory.h"
#include "vm/flow.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* An interpreter's error and rescheduling paths can dwarf every handler that leads to them. They are left out where
 * this many handlers share them and they are longer than this. */
enum { SHARED_BY = 8, LONGEST_SHARED_SHOWN = 32, MOST_ALIGNED_CELLS = 1 << 26 };

enum mark { MARK_ABSENT, MARK_WANTED, MARK_SHORTEST };

/* For each node of the graph, while one handler is listed. */
struct place {
    enum mark mark;
    bool is_placed;
    const char *label;
};

struct lister {
    struct vm *vm;
    struct flow_node *nodes;
    struct place *places;
    uint32_t *order;
    uint64_t pages; /* the set of registers that hold the upper half of an address */
};

static unsigned mark_nodes(struct lister *lister, const struct flow_reach *reach, bool keeps_shared) {
    for (size_t i = 0; i < arrlenu(reach->shortest); i++) {
        lister->places[reach->shortest[i]].mark = MARK_SHORTEST;
    }
    unsigned shared = 0;
    for (size_t i = 0; i < arrlenu(reach->nodes); i++) {
        shared +=
            lister->places[reach->nodes[i]].mark == MARK_ABSENT && lister->nodes[reach->nodes[i]].handlers >= SHARED_BY;
    }
    keeps_shared |= shared <= LONGEST_SHARED_SHOWN;
    for (size_t i = 0; i < arrlenu(reach->nodes); i++) {
        struct place *place = &lister->places[reach->nodes[i]];
        if (place->mark == MARK_ABSENT && (keeps_shared || lister->nodes[reach->nodes[i]].handlers < SHARED_BY)) {
            place->mark = MARK_WANTED;
        }
    }
    return keeps_shared ? 0 : shared;
}

static uint32_t successor_at(const struct lister *lister, uint32_t node, uint64_t address) {
    for (size_t i = 0; i < arrlenu(lister->nodes[node].successors); i++) {
        uint32_t successor = lister->nodes[node].successors[i];
        if (lister->nodes[successor].instruction.address == address) {
            return successor;
        }
    }
    return FLOW_NONE;
}

static uint32_t fall_through(const struct lister *lister, uint32_t node) {
    const struct instruction *instruction = &lister->nodes[node].instruction;
    return instruction_falls_through(instruction) ? successor_at(lister, node, instruction->address + instruction->size)
                                                  : FLOW_NONE;
}

static void place_run(struct lister *lister, uint32_t node) {
    while (node != FLOW_NONE && lister->places[node].mark != MARK_ABSENT && !lister->places[node].is_placed) {
        lister->places[node].is_placed = true;
        arrput(lister->order, node);
        node = fall_through(lister, node);
    }
}

/* Lists straight runs whole: first those on the shortest path, then the others, the nearest first. */
static void order_nodes(struct lister *lister, const struct flow_reach *reach) {
    arrclear(lister->order);
    for (size_t i = 0; i < arrlenu(reach->shortest); i++) {
        place_run(lister, reach->shortest[i]);
    }
    for (size_t i = 0; i < arrlenu(reach->nodes); i++) {
        place_run(lister, reach->nodes[i]);
    }
}

static void label_nodes(struct lister *lister) {
    static const char wanted[] = "";
    size_t count = arrlenu(lister->order);
    for (size_t i = 0; i < count; i++) {
        const struct flow_node *node = &lister->nodes[lister->order[i]];
        for (size_t j = 0; j < arrlenu(node->successors); j++) {
            uint32_t to = node->successors[j];
            if (i + 1 == count || to != lister->order[i + 1] || to != fall_through(lister, lister->order[i])) {
                lister->places[to].label = wanted;
            }
        }
    }
    for (size_t i = 0, labels = 0; i < count; i++) {
        struct place *place = &lister->places[lister->order[i]];
        const struct handler *handler = vm_handler_at(lister->vm, lister->nodes[lister->order[i]].instruction.address);
        if (handler != NULL && (i > 0 || place->label != NULL)) {
            place->label = handler->name;
        } else if (place->label != NULL) {
            place->label = arena_format(&lister->vm->arena, ".L%zu", ++labels);
        }
    }
}

static const char *symbol_text(struct vm *vm, const char *name, uint64_t offset) {
    char *readable = symbol_demangle(name);
    const char *text =
        offset ? arena_format(&vm->arena, "%s+0x%" PRIx64, readable, offset) : arena_text(&vm->arena, readable);
    free(readable);
    return text;
}

/* As a local static variable is, in the order of the file. */
static bool is_numbered(const struct symbol *symbol) {
    return strchr(symbol->name, '.') != NULL;
}

/* What to show for the address in an instruction, or NULL. `is_local` is set if that differs from build to build. */
static const char *name_reference(struct lister *lister, uint32_t node, bool *is_local) {
    struct vm *vm = lister->vm;
    const struct instruction *instruction = &lister->nodes[node].instruction;
    uint32_t target = instruction->is_indirect ? FLOW_NONE : successor_at(lister, node, instruction->reference);
    *is_local = true;
    if (instruction->flow == FLOW_JUMP && target != FLOW_NONE) {
        return lister->places[target].mark == MARK_ABSENT ? "<shared>" : lister->places[target].label;
    }
    const char *name = instruction->flow == FLOW_CALL || !ranges_contain(vm->loop, instruction->reference)
                           ? flow_callee(vm, instruction)
                           : NULL;
    name = name ? name : binary_import(vm->binary, instruction->reference);
    if (name != NULL) {
        *is_local = false;
        return symbol_text(vm, name, 0);
    }
    const struct symbol *symbol = binary_symbol_at(vm->binary, instruction->reference);
    if (symbol == NULL || instruction->makes_page) {
        return NULL;
    }
    *is_local = symbol->is_code || is_numbered(symbol);
    return symbol_text(vm, symbol->name, instruction->reference - symbol->address);
}

/* Cuts out the last number of an instruction: an immediate or a displacement. */
static const char *without_number(struct arena *arena, const char *text) {
    const char *number = NULL;
    for (const char *next = text; *next != '\0'; next++) {
        number = strchr(" #", *next) != NULL && next[1] != '\0' && strchr("-0123456789", next[1]) != NULL ? next + 1
                                                                                                          : number;
    }
    return number ? arena_format(arena, "%.*s%s", (int)(number - text), text,
                                 number + strspn(number, "-x0123456789abcdef"))
                  : arena_text(arena, text);
}

/* Whether the instruction holds half of an address, which differs from build to build. */
static bool has_half_address(struct lister *lister, const struct instruction *instruction) {
    bool completes = lister->pages >> instruction->offset_register & 1;
    lister->pages &= ~instruction->clobbered;
    lister->pages |= (uint64_t)instruction->makes_page << instruction->effect.destination;
    return completes || instruction->makes_page;
}

/* Names a number that is an address, in a binary that is not position-independent. */
static void name_number(struct vm *vm, struct vm_line *line) {
    for (const char *number = line->text; (number = strstr(number, "0x")) != NULL; number++) {
        char *end;
        uint64_t value = strtoull(number, &end, 16);
        size_t size;
        const struct symbol *symbol = binary_symbol_at(vm->binary, value);
        if (symbol != NULL || binary_bytes(vm->binary, value, &size) != NULL) {
            int before = number - line->text;
            line->shape = arena_format(&vm->arena, "%.*s%s", before, line->text, end);
            if (symbol != NULL) {
                const char *name = symbol_text(vm, symbol->name, value - symbol->address);
                line->text = arena_format(&vm->arena, "%.*s%s%s", before, line->text, name, end);
                line->shape = is_numbered(symbol) ? line->shape : line->text;
            }
            return;
        }
    }
}

static void write_text(struct lister *lister, uint32_t node, struct vm_line *line) {
    struct arena *arena = &lister->vm->arena;
    const struct instruction *instruction = &lister->nodes[node].instruction;
    const char *text = instruction->text;
    char address[24];
    int size = snprintf(address, sizeof address, "0x%" PRIx64, instruction->reference);
    const char *found = instruction->reference ? strstr(text, address) : NULL;
    line->text = line->shape = arena_text(arena, text);
    if (has_half_address(lister, instruction)) {
        line->shape = without_number(arena, text);
        return;
    }
    if (found == NULL) {
        if (lister->vm->binary->is_fixed) {
            name_number(lister->vm, line);
        }
        return;
    }
    int before = found - text - (found[-1] == '#');
    bool is_local;
    const char *name = name_reference(lister, node, &is_local);
    if (name != NULL) {
        line->text = arena_format(arena, "%.*s%s%s", before, text, name, found + size);
    }
    line->shape = is_local ? arena_format(arena, "%.*s%s", before, text, found + size) : line->text;
}

static void add_counts(struct vm_counts *counts, const struct vm_line *line) {
    counts->instructions++;
    counts->loads += line->loads;
    counts->stores += line->stores;
}

static struct vm_line make_line(struct lister *lister, size_t position) {
    uint32_t node = lister->order[position], next = fall_through(lister, node);
    const struct instruction *instruction = &lister->nodes[node].instruction;
    struct vm_line line = {.address = instruction->address,
                           .label = lister->places[node].label,
                           .loads = instruction->loads,
                           .stores = instruction->stores,
                           .is_on_shortest_path = lister->places[node].mark == MARK_SHORTEST};
    write_text(lister, node, &line);
    if (next != FLOW_NONE && (position + 1 == arrlenu(lister->order) || lister->order[position + 1] != next)) {
        const struct place *place = &lister->places[next];
        line.text = arena_format(&lister->vm->arena, "%s  ; on to %s", line.text,
                                 place->mark == MARK_ABSENT ? "<shared>" : place->label);
    }
    if (!image_line_at(lister->vm->binary->image, line.address, &line.source)) {
        line.source = (struct source_line){0};
    }
    return line;
}

static struct vm_listing make_listing(struct lister *lister, const struct flow_reach *reach, bool keeps_shared) {
    struct vm_listing listing = {.shared = mark_nodes(lister, reach, keeps_shared), .dispatches = reach->dispatches};
    order_nodes(lister, reach);
    label_nodes(lister);
    lister->pages = 0;
    for (size_t i = 0; i < arrlenu(lister->order); i++) {
        struct vm_line line = make_line(lister, i);
        add_counts(&listing.all, &line);
        if (line.is_on_shortest_path) {
            add_counts(&listing.shortest, &line);
        }
        arrput(listing.lines, line);
    }
    for (size_t i = 0; i < arrlenu(reach->nodes); i++) {
        lister->places[reach->nodes[i]] = (struct place){0};
    }
    return listing;
}

static int compare_listings(const void *left, const void *right) {
    const struct handler *a = ((const struct vm_listing *)left)->handler,
                         *b = ((const struct vm_listing *)right)->handler;
    return a->opcode != b->opcode ? ORDER(a->opcode, b->opcode) : strcmp(a->name, b->name);
}

struct vm_listing *vm_listings_make(struct vm *vm, bool keeps_shared) {
    struct flow_graph graph = flow_follow(vm, true);
    struct lister lister = {
        .vm = vm, .nodes = graph.nodes, .places = xcalloc(arrlenu(graph.nodes), sizeof(struct place))};
    struct vm_listing *listings = NULL;
    for (size_t i = 0; i < arrlenu(vm->handlers); i++) {
        arrput(listings, make_listing(&lister, &graph.reaches[i], keeps_shared));
        listings[i].handler = &vm->handlers[i];
    }
    arrsort(listings, compare_listings);
    free(lister.places);
    arrfree(lister.order);
    flow_free(&graph);
    return listings;
}

void vm_listings_free(struct vm_listing *listings) {
    for (size_t i = 0; i < arrlenu(listings); i++) {
        arrfree(listings[i].lines);
    }
    arrfree(listings);
}

static bool lines_match(const struct vm_line *a, const struct vm_line *b) {
    return strcmp(a->shape, b->shape) == 0;
}

/* Cell (i, j) is the length of the longest common subsequence of the lines from i and from j on. */
static uint32_t *common_lengths(const struct vm_line *a, const struct vm_line *b) {
    size_t rows = arrlenu(a), width = arrlenu(b) + 1;
    if ((rows + 1) * width > MOST_ALIGNED_CELLS) {
        return NULL;
    }
    uint32_t *lengths = xcalloc((rows + 1) * width, sizeof *lengths);
    for (size_t i = rows; i-- > 0;) {
        for (size_t j = width - 1; j-- > 0;) {
            uint32_t *cell = &lengths[i * width + j];
            *cell = lines_match(&a[i], &b[j]) ? cell[width + 1] + 1 : cell[width] > cell[1] ? cell[width] : cell[1];
        }
    }
    return lengths;
}

struct vm_line_pair *vm_listings_align(const struct vm_listing *left, const struct vm_listing *right) {
    const struct vm_line *a = left ? left->lines : NULL, *b = right ? right->lines : NULL;
    uint32_t *lengths = common_lengths(a, b);
    size_t width = arrlenu(b) + 1;
    struct vm_line_pair *pairs = NULL;
    for (size_t i = 0, j = 0; i < arrlenu(a) || j < arrlenu(b);) {
        bool takes_left = i < arrlenu(a), takes_right = j < arrlenu(b);
        bool is_same = takes_left && takes_right && lines_match(&a[i], &b[j]);
        const uint32_t *cell = lengths && takes_left && takes_right && !is_same ? &lengths[i * width + j] : NULL;
        /* Two lines that differ share a row, unless that would give up a later match. */
        if (cell != NULL && cell[width + 1] < cell[0]) {
            takes_left = cell[width] == cell[0];
            takes_right = !takes_left;
        }
        arrput(pairs, ((struct vm_line_pair){{takes_left ? &a[i] : NULL, takes_right ? &b[j] : NULL}, !is_same}));
        i += takes_left;
        j += takes_right;
    }
    free(lengths);
    return pairs;
}
