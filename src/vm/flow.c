#include "vm/flow.h"

#include "base/memory.h"

#include <string.h>

enum { DEEPEST_CALL = 6, MOST_NODES = 1 << 20 };

/* What follows a call to one of these belongs to other code. The binary's own such functions are found by analysis. */
static const char never_return[] =
    "abort,exit,_exit,_Exit,quick_exit,pthread_exit,*longjmp,__longjmp_chk,__stack_chk_fail*,__assert_fail,err,errx,"
    "__cxa_throw,__cxa_rethrow,_Unwind_Resume,_ZSt*__throw_*,_ZSt9terminatev";

struct builder {
    struct vm *vm;
    bool wants_text;
    struct flow_graph graph;
    struct jump_table *tables;
    struct {
        uint64_t key;
        uint32_t value;
    } * node_at, *returns;
};

const char *flow_callee(struct vm *vm, const struct instruction *instruction) {
    uint64_t target = instruction->reference;
    if (instruction->is_indirect && (target == 0 || !binary_pointer(vm->binary, target, &target))) {
        return binary_import(vm->binary, instruction->reference);
    }
    struct function function = image_function_at(vm->binary->image, target);
    if (function.kind == FUNCTION_PLT) {
        return function.symbol;
    }
    const struct symbol *symbol = binary_symbol_at(vm->binary, target);
    return symbol != NULL && symbol->is_code ? symbol->name : NULL;
}

static bool call_returns(struct builder *builder, const struct instruction *call, int depth);

static bool function_returns(struct builder *builder, uint64_t entry, int depth) {
    uint64_t *pending = NULL;
    __typeof__(builder->returns) visited = NULL;
    bool returns = false;
    arrput(pending, entry);
    while (!returns && arrlen(pending) > 0) {
        struct instruction instruction;
        uint64_t address = arrpop(pending);
        if (hmgeti(visited, address) >= 0 || !decode(&builder->vm->decoder, address, false, &instruction)) {
            continue;
        }
        hmput(visited, address, true);
        returns = instruction.flow == FLOW_RETURN || (instruction.flow == FLOW_JUMP && instruction.is_indirect);
        if (instruction.flow == FLOW_JUMP && !returns) {
            arrput(pending, instruction.reference);
        }
        uint64_t next = address + instruction.size;
        if (instruction_falls_through(&instruction) &&
            binary_symbol_at(builder->vm->binary, next) == binary_symbol_at(builder->vm->binary, address) &&
            (instruction.flow != FLOW_CALL || call_returns(builder, &instruction, depth + 1))) {
            arrput(pending, next);
        }
    }
    arrfree(pending);
    hmfree(visited);
    return returns;
}

static bool call_returns(struct builder *builder, const struct instruction *call, int depth) {
    if (call->reference == 0 || call->is_conditional || depth > DEEPEST_CALL) {
        return true;
    }
    if (hmgeti(builder->returns, call->reference) < 0) {
        hmput(builder->returns, call->reference, true); /* in case it is recursive */
        const char *callee = flow_callee(builder->vm, call);
        uint64_t entry = call->reference;
        bool is_local = !call->is_indirect || binary_code_pointer(builder->vm->binary, entry, &entry);
        bool returns = !(callee != NULL && globs_match(never_return, callee)) &&
                       (!is_local || function_returns(builder, entry, depth));
        hmput(builder->returns, call->reference, returns);
    }
    return hmget(builder->returns, call->reference);
}

/* Decodes the instruction when first asked. */
static uint32_t node_at(struct builder *builder, uint64_t address) {
    if (hmgeti(builder->node_at, address) < 0) {
        struct flow_node node = {0};
        bool is_valid = arrlen(builder->graph.nodes) < MOST_NODES &&
                        decode(&builder->vm->decoder, address, builder->wants_text, &node.instruction);
        hmput(builder->node_at, address, is_valid ? arrlenu(builder->graph.nodes) : FLOW_NONE);
        if (is_valid) {
            arrput(builder->graph.nodes, node);
        }
    }
    return hmget(builder->node_at, address);
}

static bool is_dispatch_table(const struct vm *vm, const struct jump_table *table) {
    size_t handlers = 0;
    for (size_t i = 0; i < arrlenu(table->targets); i++) {
        handlers += vm_handler_at(vm, table->targets[i]) != NULL;
    }
    return table->address == vm->table || handlers * 2 > arrlenu(table->targets);
}

/* A `switch` dispatches to its default by a range check; one without a table dispatches by comparisons. */
static bool is_direct_dispatch(const struct builder *builder, const struct instruction *from, uint64_t to) {
    const struct symbol *named = binary_symbol_at(builder->vm->binary, builder->vm->table);
    for (size_t i = 0; from->tests_range && (named == NULL || named->is_code) && i < arrlenu(builder->tables); i++) {
        if (builder->tables[i].address == builder->vm->table && builder->tables[i].otherwise == to) {
            return true;
        }
    }
    return builder->vm->table == 0 && vm_handler_at(builder->vm, to) != NULL;
}

static void add_edge(struct builder *builder, uint32_t from, uint64_t address) {
    if (is_direct_dispatch(builder, &builder->graph.nodes[from].instruction, address)) {
        builder->graph.nodes[from].dispatches |= builder->vm->table == 0;
        return;
    }
    uint32_t to = node_at(builder, address);
    if (to != FLOW_NONE) {
        arrput(builder->graph.nodes[from].successors, to);
    }
}

static void add_indirect_edges(struct builder *builder, uint32_t from, const struct instruction *jump) {
    for (size_t i = 0; i < arrlenu(builder->tables); i++) {
        const struct jump_table *table = &builder->tables[i];
        if (table->jump == jump->address && !is_dispatch_table(builder->vm, table)) {
            for (size_t j = 0; j < arrlenu(table->targets); j++) {
                add_edge(builder, from, table->targets[j]);
            }
            return;
        }
    }
    builder->graph.nodes[from].dispatches = binary_import(builder->vm->binary, jump->reference) == NULL;
}

/* A tail call that the compiler left as a call. */
static bool calls_handler(const struct builder *builder, const struct instruction *call) {
    for (size_t i = 0; i < arrlenu(builder->tables); i++) {
        if (builder->tables[i].jump == call->address && builder->tables[i].address == builder->vm->table) {
            return true;
        }
    }
    return false;
}

static void add_edges(struct builder *builder, uint32_t from) {
    struct binary *binary = builder->vm->binary;
    struct instruction instruction = builder->graph.nodes[from].instruction;
    uint64_t next = instruction.address + instruction.size;
    if (instruction_falls_through(&instruction) &&
        (instruction.flow != FLOW_CALL ||
         (binary_symbol_at(binary, next) == binary_symbol_at(binary, instruction.address) &&
          call_returns(builder, &instruction, 0)))) {
        add_edge(builder, from, next);
    }
    if (instruction.flow != FLOW_JUMP) {
        builder->graph.nodes[from].dispatches |= instruction.is_indirect && calls_handler(builder, &instruction);
        return;
    }
    if (instruction.is_indirect) {
        add_indirect_edges(builder, from, &instruction);
    } else if (image_function_at(binary->image, instruction.reference).kind != FUNCTION_PLT) {
        add_edge(builder, from, instruction.reference);
    }
}

/* How good an end of the shortest path a node is. */
static int ending_rank(const struct flow_node *node) {
    return node->dispatches ? 3 : node->instruction.flow == FLOW_RETURN ? 2 : node->successors == NULL;
}

/* Searches breadth first. `previous` holds FLOW_NONE for every node, before and after. */
static struct flow_reach reach_from(struct flow_node *nodes, uint32_t entry, uint32_t *previous) {
    struct flow_reach reach = {0};
    uint32_t end = entry;
    arrput(reach.nodes, entry);
    previous[entry] = entry;
    for (size_t i = 0; i < arrlenu(reach.nodes); i++) {
        uint32_t from = reach.nodes[i];
        nodes[from].handlers++;
        end = ending_rank(&nodes[from]) > ending_rank(&nodes[end]) ? from : end;
        for (size_t j = 0; j < arrlenu(nodes[from].successors); j++) {
            uint32_t to = nodes[from].successors[j];
            if (previous[to] == FLOW_NONE) {
                previous[to] = from;
                arrput(reach.nodes, to);
            }
        }
    }
    reach.dispatches = nodes[end].dispatches;
    for (; end != entry; end = previous[end]) {
        arrins(reach.shortest, 0, end);
    }
    arrins(reach.shortest, 0, entry);
    for (size_t i = 0; i < arrlenu(reach.nodes); i++) {
        previous[reach.nodes[i]] = FLOW_NONE;
    }
    return reach;
}

struct flow_graph flow_follow(struct vm *vm, bool wants_text) {
    struct builder builder = {.vm = vm, .wants_text = wants_text, .tables = vm_jump_tables(vm)};
    for (size_t i = 0; i < arrlenu(vm->handlers); i++) {
        node_at(&builder, vm->handlers[i].address);
    }
    for (uint32_t node = 0; node < arrlenu(builder.graph.nodes); node++) {
        add_edges(&builder, node);
    }
    uint32_t *previous = xcalloc(arrlenu(builder.graph.nodes), sizeof *previous);
    memset(previous, 0xff, arrlenu(builder.graph.nodes) * sizeof *previous);
    for (size_t i = 0; i < arrlenu(vm->handlers); i++) {
        uint32_t entry = node_at(&builder, vm->handlers[i].address);
        struct flow_reach reach = entry < arrlenu(builder.graph.nodes)
                                      ? reach_from(builder.graph.nodes, entry, previous)
                                      : (struct flow_reach){0};
        arrput(builder.graph.reaches, reach);
    }
    free(previous);
    jump_tables_free(builder.tables);
    hmfree(builder.node_at);
    hmfree(builder.returns);
    return builder.graph;
}

void flow_free(struct flow_graph *graph) {
    for (size_t i = 0; i < arrlenu(graph->nodes); i++) {
        arrfree(graph->nodes[i].successors);
    }
    for (size_t i = 0; i < arrlenu(graph->reaches); i++) {
        arrfree(graph->reaches[i].nodes);
        arrfree(graph->reaches[i].shortest);
    }
    arrfree(graph->nodes);
    arrfree(graph->reaches);
}
