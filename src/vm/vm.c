#include "vm/vm.h"

#include "base/memory.h"
#include "vm/names.h"
#include "vm/stripped.h"

#include <string.h>

enum { FEWEST_HANDLERS = 2, FEWEST_KNOWN_HANDLERS = 64 /* a smaller `switch` is some handler's own */ };

bool runtime_is_described(const struct runtime *flags) {
    return flags->table != NULL || flags->loop != NULL || flags->prefix != NULL;
}

static void add_range(struct range **ranges, const struct symbol *symbol) {
    if (symbol->size > 0 && !ranges_contain(*ranges, symbol->address)) {
        arrput(*ranges, ((struct range){symbol->address, symbol->address + symbol->size}));
    }
}

/* Adds the function that holds `address`, and what the compiler split off it. */
static void add_function(const struct binary *binary, struct range **ranges, uint64_t address) {
    const struct symbol *function = ranges_contain(*ranges, address) ? NULL : binary_symbol_at(binary, address);
    if (function == NULL) {
        return;
    }
    const char *cold = strstr(function->name, ".cold");
    size_t length = cold ? (size_t)(cold - function->name) : strlen(function->name);
    add_range(ranges, function);
    for (size_t i = 0; i < arrlenu(binary->symbols); i++) {
        const struct symbol *other = &binary->symbols[i];
        if (other->is_code && strncmp(other->name, function->name, length) == 0 &&
            (cold ? other->name[length] == '\0' : strncmp(other->name + length, ".cold", strlen(".cold")) == 0)) {
            add_range(ranges, other);
        }
    }
}

static void add_named_loop(struct vm *vm) {
    for (size_t i = 0; vm->runtime.loop != NULL && i < arrlenu(vm->binary->symbols); i++) {
        const struct symbol *symbol = &vm->binary->symbols[i];
        if (symbol->is_code && symbol_matches(symbol, vm->runtime.loop)) {
            add_range(&vm->loop, symbol);
        }
    }
}

/* Cold parts come last: control enters them from the hot ones, with the registers that those have set. */
static struct jump_table *find_tables(struct vm *vm, const struct range *ranges) {
    uint64_t *entries = NULL, *labels = NULL;
    for (size_t i = 0; i < arrlenu(ranges); i++) {
        const struct symbol *function = binary_symbol_at(vm->binary, ranges[i].start);
        if (function == NULL || strstr(function->name, ".cold") == NULL) {
            arrput(entries, ranges[i].start);
        }
    }
    for (size_t i = 0; i < arrlenu(vm->handlers); i++) {
        arrput(labels, vm->handlers[i].address);
    }
    struct jump_table *tables = jump_tables_find(&vm->decoder, ranges, entries, labels);
    arrfree(entries);
    arrfree(labels);
    return tables;
}

struct jump_table *vm_jump_tables(struct vm *vm) {
    return find_tables(vm, vm->loop);
}

static size_t count_distinct(const struct handler *rows) {
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(rows); i++) {
        size_t first = 0;
        while (rows[first].address != rows[i].address) {
            first++;
        }
        count += first == i;
    }
    return count;
}

/* Keeps whichever table has more handlers, and frees the other. */
static void keep_larger(struct vm *vm, struct handler **best, struct handler *rows, uint64_t table) {
    size_t distinct = count_distinct(rows);
    if (distinct >= FEWEST_HANDLERS && distinct > count_distinct(*best)) {
        arrfree(*best);
        *best = rows;
        vm->table = table;
    } else {
        arrfree(rows);
    }
}

static struct handler *read_table(struct vm *vm, const struct symbol *table) {
    struct handler *rows = NULL;
    size_t size = 0;
    binary_bytes(vm->binary, table->address, &size);
    for (uint64_t i = 0; i < (table->size < size ? table->size : size) / vm->binary->pointer_size; i++) {
        struct handler row = {.opcode = i};
        if (binary_code_pointer(vm->binary, table->address + i * vm->binary->pointer_size, &row.address)) {
            arrput(rows, row);
        }
    }
    return rows;
}

static struct handler *from_named_table(struct vm *vm) {
    struct handler *best = NULL;
    for (size_t i = 0; vm->runtime.table != NULL && i < arrlenu(vm->binary->symbols); i++) {
        const struct symbol *symbol = &vm->binary->symbols[i];
        if (!symbol->is_code && symbol_matches(symbol, vm->runtime.table)) {
            keep_larger(vm, &best, read_table(vm, symbol), symbol->address);
        }
    }
    return best;
}

/* An array of about as many pointers into the labels' functions as there are labels. */
static struct handler *from_labelled_table(struct vm *vm, const struct range *functions, size_t labels) {
    struct handler *best = NULL;
    for (size_t i = 0; labels > 0 && i < arrlenu(vm->binary->symbols); i++) {
        const struct symbol *symbol = &vm->binary->symbols[i];
        struct handler *rows = symbol->is_code ? NULL : read_table(vm, symbol);
        size_t inside = 0;
        for (size_t j = 0; j < arrlenu(rows); j++) {
            inside += ranges_contain(functions, rows[j].address);
        }
        if (inside * 2 > labels) {
            keep_larger(vm, &best, rows, symbol->address);
        } else {
            arrfree(rows);
        }
    }
    return best;
}

static void from_jump_tables(struct vm *vm, const struct range *ranges, struct handler **best) {
    struct jump_table *tables = find_tables(vm, ranges);
    for (size_t i = 0; i < arrlenu(tables); i++) {
        struct handler *rows = NULL;
        for (size_t j = 0; j < arrlenu(tables[i].targets); j++) {
            if (ranges_contain(ranges, tables[i].targets[j])) {
                arrput(rows, ((struct handler){.address = tables[i].targets[j], .opcode = tables[i].first + j}));
            }
        }
        keep_larger(vm, best, rows, tables[i].address);
    }
    jump_tables_free(tables);
}

/* The `switch` is in the loop if that is named; else beside the labels, or in a file that knows the enumerators. */
static struct handler *from_switch(struct vm *vm, const struct debug_names *debug, const struct range *labelled) {
    struct handler *best = NULL;
    from_jump_tables(vm, vm->loop ? vm->loop : labelled, &best);
    for (size_t i = 0; vm->loop == NULL && labelled == NULL && i < arrlenu(debug->functions); i++) {
        struct range *ranges = NULL;
        add_function(vm->binary, &ranges, debug->functions[i]);
        from_jump_tables(vm, ranges, &best);
        arrfree(ranges);
    }
    /* With far fewer cases than there are labels, it is some handler's own `switch`. */
    if (count_distinct(best) * 3 < arrlenu(debug->labels) * 2) {
        arrfree(best);
        vm->table = 0;
    }
    return best;
}

static struct handler *from_labels(const struct debug_name *labels) {
    struct handler *rows = NULL;
    for (size_t i = 0; arrlenu(labels) >= FEWEST_HANDLERS && i < arrlenu(labels); i++) {
        arrput(rows, ((struct handler){.address = labels[i].value, .opcode = -1}));
    }
    return rows;
}

static void find_unnamed_table(struct vm *vm) {
    struct debug_names debug = read_prefixed_names(vm, 0);
    struct range *labelled = NULL;
    for (size_t i = 0; i < arrlenu(debug.labels); i++) {
        add_function(vm->binary, &labelled, debug.labels[i].value);
    }
    struct handler *rows = from_labelled_table(vm, labelled, arrlenu(debug.labels));
    rows = rows ? rows : from_switch(vm, &debug, labelled);
    if (vm->runtime.marker != NULL && count_distinct(rows) < FEWEST_KNOWN_HANDLERS) {
        struct symbol labels = stripped_find_labels(vm);
        arrfree(rows);
        keep_larger(vm, &rows, read_table(vm, &labels), labels.address);
    }
    rows = rows ? rows : from_labels(debug.labels);
    if (rows != NULL) {
        name_handlers(vm, rows, &debug);
    }
    arrfree(rows);
    arrfree(labelled);
    debug_names_free(&debug);
}

static bool find_handlers(struct vm *vm) {
    add_named_loop(vm);
    if (vm->runtime.marker != NULL && image_is_stripped(vm->binary->image)) {
        stripped_find_loop(vm);
    }
    struct handler *rows = from_named_table(vm);
    if (rows != NULL) {
        name_handlers(vm, rows, NULL);
    } else if (vm->runtime.table == NULL || vm->runtime.marker != NULL) {
        find_unnamed_table(vm);
    }
    arrfree(rows);
    for (size_t i = 0; i < arrlenu(vm->handlers); i++) {
        add_function(vm->binary, &vm->loop, vm->handlers[i].address);
    }
    return vm->handlers != NULL;
}

static bool has_function(struct image *image, const char *name) {
    struct symbol symbol;
    return name != NULL && image_find_symbol(image, name, &symbol) && symbol.is_code;
}

static bool choose_runtime(struct image *image, const struct runtime *flags, struct runtime *runtime) {
    *runtime = *flags;
    runtime->name = image_name(image);
    if (runtime_is_described(flags)) {
        return true;
    }
    for (const struct runtime *known = runtimes; known->name != NULL; known++) {
        if (has_function(image, known->marker)) {
            *runtime = *known;
            runtime->names = flags->names ? flags->names : known->names;
            runtime->fused = flags->fused ? flags->fused : known->fused;
            return true;
        }
    }
    return false;
}

static void explain_absence(const struct vm *vm, struct error *error) {
    const struct runtime *runtime = &vm->runtime;
    const char *path = image_path(vm->binary->image);
    bool is_seen = runtime->marker != NULL;
    if (image_is_stripped(vm->binary->image) && runtime->stripped_advice != NULL) {
        fail(error, "%s is a stripped %s, and finding its handlers needs its symbols: %s", path, runtime->name,
             runtime->stripped_advice);
    } else if (image_is_stripped(vm->binary->image) && vm->loop == NULL) {
        fail(error, "%s is stripped, and finding handlers needs its symbols: %s", path,
             "build it with -g and do not strip it, or install its debug file");
    } else if (runtime->marker != NULL) {
        fail(error,
             "%s is %s, but this build has no dispatch table that tally knows; describe it with --table or --loop",
             path, runtime->name);
    } else if (runtime->table != NULL) {
        is_seen = binary_find(vm->binary, runtime->table, false) != NULL;
        fail(error,
             is_seen ? "in %s, '%s' holds no pointers to code; if it is filled at run time or holds offsets, use "
                       "--prefix or --loop instead"
                     : "%s has no table named '%s'; `nm` lists its symbols",
             path, runtime->table);
    } else if (runtime->loop != NULL) {
        is_seen = vm->loop != NULL;
        fail(error,
             is_seen ? "in %s, '%s' has no jump table; name the handlers with --table or --prefix"
                     : "%s has no function named '%s'; if it was inlined, name the function that it is in",
             path, runtime->loop);
    } else {
        fail(error,
             "%s has no labels, functions or enumerators of a `switch` that begin with '%s'; labels and "
             "enumerators need -g",
             path, runtime->prefix);
    }
    error->status = is_seen ? 0 : VM_ABSENT;
}

bool vm_find_handlers(struct vm *vm, struct error *error) {
    struct image *image = vm->binary->image;
    const struct runtime *runtime = &vm->runtime;
    if (!find_handlers(vm)) {
        explain_absence(vm, error);
        return false;
    }
    if (runtime->marker == NULL && runtime->names != NULL && binary_find(vm->binary, runtime->names, false) == NULL) {
        return fail(error, "%s has no array named '%s'; the compiler drops one that is static and unused",
                    image_path(image), runtime->names);
    }
    if (runtime->marker == NULL && runtime->loop != NULL && binary_find(vm->binary, runtime->loop, true) == NULL) {
        return fail(error, "%s has no function named '%s'; if it was inlined, leave --loop out", image_path(image),
                    runtime->loop);
    }
    return true;
}

struct vm *vm_recognise(struct image *image, const struct runtime *flags, struct error *error) {
    struct vm *vm = xcalloc(1, sizeof *vm);
    bool is_found = choose_runtime(image, flags, &vm->runtime);
    if (!is_found) {
        fail(error,
             "%s is not BEAM, CPython, Lua, Ruby, Perl, PHP, Tcl or SQLite; describe your own interpreter with "
             "--table, --loop or --prefix%s",
             image_path(image), image_is_stripped(image) ? ", in a build that is not stripped of its symbols" : "");
        error->status = VM_ABSENT;
    }
    vm->is_jit = has_function(image, vm->runtime.jit_marker);
    is_found =
        is_found && (vm->binary = binary_open(image, error)) != NULL && decoder_open(&vm->decoder, vm->binary, error);
    if (!is_found) {
        vm_free(vm);
        return NULL;
    }
    return vm;
}

struct vm *vm_find(struct image *image, const struct runtime *flags, struct error *error) {
    struct vm *vm = vm_recognise(image, flags, error);
    if (vm != NULL && !vm->is_jit && !vm_find_handlers(vm, error)) {
        vm_free(vm);
        return NULL;
    }
    return vm;
}

void vm_free(struct vm *vm) {
    if (vm != NULL) {
        decoder_close(&vm->decoder);
        binary_close(vm->binary);
        arrfree(vm->handlers);
        arrfree(vm->loop);
        arena_free(&vm->arena);
        free(vm);
    }
}

const struct handler *vm_handler_at(const struct vm *vm, uint64_t address) {
    size_t count = arrlenu(vm->handlers);
    return count ? bsearch(&address, vm->handlers, count, sizeof *vm->handlers, compare_addresses) : NULL;
}
