#include "vm/names.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { MOST_SHARED_NAMES = 4, FURTHEST_LABEL = 64, LARGEST_ROW = 1024 };

/* Clang puts a label before the padding that aligns its handler. */
static uint64_t skip_padding(struct vm *vm, uint64_t address) {
    struct instruction instruction;
    uint64_t end = address;
    while (decode(&vm->decoder, end, true, &instruction) && strncmp(instruction.text, "nop", strlen("nop")) == 0) {
        end += instruction.size;
    }
    return end;
}

struct debug_names read_prefixed_names(struct vm *vm, uint64_t address) {
    struct debug_names names = debug_names_read(vm->binary->image, vm->runtime.prefix, address);
    for (size_t i = 0; i < arrlenu(vm->binary->symbols); i++) {
        const struct symbol *symbol = &vm->binary->symbols[i];
        if (!symbol->is_code || strstr(symbol->name, ".cold") != NULL || strstr(symbol->name, ".part") != NULL) {
            continue;
        }
        char *name = symbol_demangle(symbol->name);
        name[strcspn(name, ".(")] = '\0';
        const char *scope = strrchr(name, ':'),
                   *rest = skip_prefix(scope ? scope + 1 : name, vm->runtime.prefix, false);
        if (rest != NULL) {
            arrput(names.labels, ((struct debug_name){symbol->address, arena_text(&vm->arena, rest)}));
        }
        free(name);
    }
    return names;
}

static void from_offsets(struct vm *vm, struct handler *rows, const struct symbol *strings,
                         const struct symbol *offsets) {
    unsigned width = offsets->size / arrlenu(rows);
    for (size_t i = 0; i < arrlenu(rows) && width >= 1 && width <= 8; i++) {
        uint64_t offset;
        if (binary_integer(vm->binary, offsets->address + rows[i].opcode * width, width, &offset)) {
            rows[i].name = binary_string(vm->binary, strings->address + offset);
        }
    }
}

static bool is_name(const char *text) {
    char *printable = text != NULL ? text_printable(text) : NULL;
    bool is_plain = printable != NULL && *text != '\0' && strcmp(printable, text) == 0;
    free(printable);
    return is_plain;
}

/* Sets `name`, to NULL for a null row or one past the end. False if the row begins with something else. */
static bool read_name(struct vm *vm, const struct symbol *array, uint64_t offset, const char **name) {
    uint64_t pointer = 0;
    bool is_read = offset >= array->size || binary_pointer(vm->binary, array->address + offset, &pointer);
    const char *text = binary_string(vm->binary, pointer);
    *name = is_read && is_name(text) ? text : NULL;
    return *name != NULL || (is_read && (pointer == 0 || (text != NULL && *text == '\0')));
}

/* 0 if any row would begin with what is not a name. */
static size_t count_names(struct vm *vm, const struct handler *rows, const struct symbol *array, uint64_t stride) {
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(rows); i++) {
        const char *name;
        if (!read_name(vm, array, rows[i].opcode * stride, &name)) {
            return 0;
        }
        count += name != NULL;
    }
    return count;
}

/* The array may have more or fewer rows than there are handlers, so its size does not give that of a row. Failing its
 * type, the size that names the most handlers wins; of several, the largest, as rows may hold further strings. */
static uint64_t find_stride(struct vm *vm, const struct handler *rows, const struct symbol *array) {
    uint64_t word = vm->binary->pointer_size, best = word;
    if (vm->runtime.marker == NULL) { /* the DWARF of a known runtime is large, and its rows need none */
        uint64_t length = debug_array_length(vm->binary->image, array->address);
        if (length != 0) {
            return array->size / length;
        }
    }
    size_t most = 1;
    for (uint64_t stride = word; stride <= array->size && stride <= LARGEST_ROW; stride += word) {
        size_t count = array->size % stride == 0 ? count_names(vm, rows, array, stride) : 0;
        if (count >= most) {
            most = count;
            best = stride;
        }
    }
    return best;
}

static void from_pointers(struct vm *vm, struct handler *rows, const struct symbol *array) {
    uint64_t stride = find_stride(vm, rows, array);
    for (size_t i = 0; i < arrlenu(rows); i++) {
        read_name(vm, array, rows[i].opcode * stride, &rows[i].name);
    }
}

/* Its size is not known, so it is taken to hold as many rows as are asked for. */
static bool find_array_in_function(struct vm *vm, struct symbol *array) {
    enum { REACH = 8 };
    struct symbol function;
    if (vm->runtime.name_function == NULL ||
        !image_find_symbol(vm->binary->image, vm->runtime.name_function, &function)) {
        return false;
    }
    struct instruction instruction;
    uint64_t address = function.address, page = 0, first;
    for (int i = 0; i < REACH && decode(&vm->decoder, address, false, &instruction); i++, address += instruction.size) {
        uint64_t candidate = page != 0 ? page + instruction.effect.offset : instruction.reference;
        page = instruction.makes_page ? instruction.reference : page;
        if (instruction.flow == FLOW_NEXT && !instruction.makes_page && binary_pointer(vm->binary, candidate, &first) &&
            is_name(binary_string(vm->binary, first))) {
            *array = (struct symbol){.address = candidate};
            return true;
        }
    }
    return false;
}

/* Rows are as far apart as the first two names. The array ends before the first row with something else. */
static void from_unbounded_array(struct vm *vm, struct handler *rows, struct symbol array) {
    enum { MOST_ROWS = 256 };
    const char *name = NULL;
    uint64_t stride = 0, count = 0;
    array.size = UINT64_MAX;
    while (name == NULL && stride < LARGEST_ROW) {
        read_name(vm, &array, stride += vm->binary->pointer_size, &name);
    }
    while (count < MOST_ROWS && read_name(vm, &array, count * stride, &name)) {
        count++;
    }
    array.size = count * stride;
    for (size_t i = 0; i < arrlenu(rows); i++) {
        read_name(vm, &array, rows[i].opcode * stride, &rows[i].name);
    }
}

static bool from_array(struct vm *vm, struct handler *rows) {
    struct symbol unbounded;
    if (rows[0].opcode >= 0 && find_array_in_function(vm, &unbounded)) {
        from_unbounded_array(vm, rows, unbounded);
        return true;
    }
    const struct symbol *array = binary_find(vm->binary, vm->runtime.names, false);
    const struct symbol *offsets = binary_find(vm->binary, vm->runtime.name_offsets, false);
    if (array == NULL || rows[0].opcode < 0) {
        return false;
    }
    if (offsets != NULL) {
        from_offsets(vm, rows, array, offsets);
    } else {
        from_pointers(vm, rows, array);
    }
    return true;
}

static void take_names(struct vm *vm, struct handler *rows, const char *list) {
    char *names = arena_text(&vm->arena, list);
    int64_t opcode = 0;
    for (char *name; (name = strsep(&names, " ")) != NULL; opcode++) {
        if (isdigit((unsigned char)*name)) {
            opcode = strtol(name, &name, 10);
            name++;
        }
        for (size_t i = 0; i < arrlenu(rows); i++) {
            rows[i].name = rows[i].opcode == opcode ? name : rows[i].name;
        }
    }
}

static bool from_list(struct vm *vm, struct handler *rows) {
    char version[VERSION_SIZE];
    vm_version(vm, version);
    for (const struct runtime_names *list = vm->runtime.name_lists; list != NULL && list->names != NULL; list++) {
        if (rows[0].opcode >= 0 &&
            (list->version != NULL ? strcmp(list->version, version) == 0 : list->count == arrlenu(rows))) {
            take_names(vm, rows, list->names);
            return true;
        }
    }
    return false;
}

/* Takes the `skipped`th name that has this value, or failing that the last. */
static const char *find_name(const struct debug_name *names, uint64_t value, size_t skipped) {
    const char *name = NULL;
    for (size_t i = 0; i < arrlenu(names); i++) {
        if (names[i].value == value) {
            name = names[i].name;
            if (skipped-- == 0) {
                break;
            }
        }
    }
    return name;
}

static size_t count_named(const struct handler *rows) {
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(rows); i++) {
        count += rows[i].name != NULL;
    }
    return count;
}

static bool has_row(const struct handler *rows, uint64_t address) {
    for (size_t i = 0; i < arrlenu(rows); i++) {
        if (rows[i].address == address) {
            return true;
        }
    }
    return false;
}

/* Clang may also put a label a few instructions into its handler. Returns the first before the next handler. */
static const char *find_late_label(const struct handler *rows, const struct debug_name *labels, uint64_t address) {
    uint64_t end = address + FURTHEST_LABEL;
    for (size_t i = 0; i < arrlenu(rows); i++) {
        end = rows[i].address > address && rows[i].address < end ? rows[i].address : end;
    }
    const char *name = NULL;
    for (size_t i = 0; i < arrlenu(labels); i++) {
        if (labels[i].value > address && labels[i].value < end) {
            end = labels[i].value;
            name = labels[i].name;
        }
    }
    return name;
}

/* A label whose address is in the table is exact. One beside a `case` is wherever the optimiser left it, so then the
 * enumerators are the better guide. */
static void from_debug(struct vm *vm, struct handler *rows, const struct debug_names *debug) {
    for (size_t i = 0; i < arrlenu(debug->labels); i++) {
        uint64_t *address = &debug->labels[i].value;
        *address = has_row(rows, *address) ? *address : skip_padding(vm, *address);
    }
    size_t enumerated = 0;
    for (size_t i = 0; i < arrlenu(rows); i++) {
        size_t sharers = 0;
        for (size_t j = 0; j < i; j++) {
            sharers += rows[j].address == rows[i].address;
        }
        rows[i].name = find_name(debug->labels, rows[i].address, sharers);
        enumerated += find_name(debug->enumerators, rows[i].opcode, 0) != NULL;
    }
    if (count_named(rows) < enumerated) {
        for (size_t i = 0; i < arrlenu(rows); i++) {
            rows[i].name = find_name(debug->enumerators, rows[i].opcode, 0);
        }
        return;
    }
    for (size_t i = 0; i < arrlenu(rows); i++) {
        rows[i].name = rows[i].name ? rows[i].name : find_late_label(rows, debug->labels, rows[i].address);
    }
}

static int compare_rows(const void *left, const void *right) {
    const struct handler *a = left, *b = right;
    return a->address != b->address ? ORDER(a->address, b->address) : ORDER(a->opcode, b->opcode);
}

static const char *join_names(struct vm *vm, const struct handler *rows, size_t count) {
    const char *joined = NULL, *last = "";
    for (size_t i = 0, names = 0; i < count && names <= MOST_SHARED_NAMES; i++) {
        if (rows[i].name != NULL && strcmp(rows[i].name, last) != 0) {
            last = rows[i].name;
            const char *name = names++ < MOST_SHARED_NAMES ? last : "...";
            joined = joined ? arena_format(&vm->arena, "%s|%s", joined, name) : name;
        }
    }
    if (joined != NULL) {
        return joined;
    }
    struct function function = image_function_at(vm->binary->image, rows->address);
    if (function.kind == FUNCTION_NAMED && function.start == rows->address) {
        char *name = image_function_name(vm->binary->image, &function);
        joined = arena_text(&vm->arena, name);
        free(name);
        vm->lacks_names = false;
        return joined;
    }
    return arena_format(&vm->arena, count > 1 ? "#%" PRId64 "|..." : "#%" PRId64, rows->opcode);
}

void name_handlers(struct vm *vm, struct handler *rows, const struct debug_names *debug) {
    struct handler *numbered =
        vm->runtime.number_handlers != NULL ? vm->runtime.number_handlers(vm->binary, rows) : NULL;
    rows = numbered != NULL ? numbered : rows;
    if (!vm->skips_names && !from_array(vm, rows) && !from_list(vm, rows)) {
        struct debug_names read = debug ? (struct debug_names){0} : read_prefixed_names(vm, rows[0].address);
        from_debug(vm, rows, debug ? debug : &read);
        debug_names_free(&read);
    }
    vm->lacks_names = count_named(rows) == 0;
    arrsort(rows, compare_rows);
    for (size_t first = 0, end = 0; first < arrlenu(rows); first = end) {
        while (end < arrlenu(rows) && rows[end].address == rows[first].address) {
            end++;
        }
        struct handler handler = {rows[first].address, join_names(vm, &rows[first], end - first), rows[first].opcode};
        arrput(vm->handlers, handler);
    }
    arrfree(numbered);
}
