#include "vm/stripped.h"

#include "base/memory.h"

#include <gelf.h>

enum { FEWEST_LABELS = 64, MOST_STRAYS = 8 /* in a row, into cold parts that are not known yet */ };

/* Pointers in a row, nearly all into the middle of one function. */
struct labels {
    uint64_t address;
    struct range function;
    size_t count;
};

static struct labels labels_at(struct binary *binary, const struct range *loop, uint64_t address, uint64_t end) {
    struct labels labels = {address};
    uint64_t target;
    if (!binary_code_pointer(binary, address, &target)) {
        return labels;
    }
    struct function function = image_function_at(binary->image, target);
    if (function.kind == FUNCTION_UNKNOWN || function.start == target) {
        return labels;
    }
    labels.function = (struct range){function.start, function.end};
    for (size_t seen = 1; address < end && binary_code_pointer(binary, address, &target); seen++) {
        if (ranges_contain(loop, target) || (target > function.start && target < function.end)) {
            labels.count = seen;
        } else if (seen > labels.count + MOST_STRAYS) {
            break;
        }
        address += binary->pointer_size;
    }
    return labels;
}

static bool is_dispatch_table(const struct runtime *runtime, size_t count) {
    bool fits = (runtime->name_lists == NULL || runtime->name_lists->count == 0) && count >= FEWEST_LABELS;
    for (const struct runtime_names *list = runtime->name_lists; list != NULL && list->count != 0; list++) {
        fits |= list->count == count;
    }
    return fits;
}

/* In position-independent code a table of pointers is writable, for the loader, and those of `switch` hold offsets. */
static struct labels find_labels(struct vm *vm) {
    struct binary *binary = vm->binary;
    struct labels best = {0};
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image_elf(binary->image), section)) != NULL;) {
        if (gelf_getshdr(section, &header) == NULL || header.sh_type != SHT_PROGBITS ||
            (header.sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) != SHF_ALLOC ||
            header.sh_addralign < binary->pointer_size || !(binary->is_fixed || (header.sh_flags & SHF_WRITE))) {
            continue;
        }
        size_t size = 0;
        binary_bytes(binary, header.sh_addr, &size);
        uint64_t end = header.sh_addr + (header.sh_size < size ? header.sh_size : size);
        for (uint64_t address = header.sh_addr; address < end;) {
            struct labels labels = labels_at(binary, vm->loop, address, end);
            bool is_in_loop = vm->loop == NULL || ranges_contain(vm->loop, labels.function.start);
            best = is_in_loop && labels.count > best.count && is_dispatch_table(&vm->runtime, labels.count) ? labels
                                                                                                            : best;
            address += (labels.count != 0 ? labels.count : 1) * binary->pointer_size;
        }
    }
    return best;
}

/* The targets of a range's direct jumps that leave it, as an stb_ds array. */
static uint64_t *exits_of(struct vm *vm, struct range range) {
    uint64_t *targets = NULL;
    struct instruction instruction;
    for (uint64_t at = range.start; at < range.end && decode(&vm->decoder, at, false, &instruction);
         at += instruction.size) {
        if (instruction.flow == FLOW_JUMP && !instruction.is_indirect &&
            (instruction.reference < range.start || instruction.reference >= range.end)) {
            arrput(targets, instruction.reference);
        }
    }
    return targets;
}

/* Unlike the target of a tail call, a cold part is entered in its middle, or jumps back into the middle. */
static void add_cold_parts(struct vm *vm, struct range hot) {
    uint64_t *targets = exits_of(vm, hot);
    for (size_t i = 0; i < arrlenu(targets); i++) {
        struct function function = image_function_at(vm->binary->image, targets[i]);
        if (function.kind != FUNCTION_NAMELESS || ranges_contain(vm->loop, targets[i])) {
            continue;
        }
        struct range part = {function.start, function.end};
        uint64_t *returns = exits_of(vm, part);
        bool is_cold = targets[i] != part.start;
        for (size_t j = 0; j < arrlenu(returns); j++) {
            is_cold |= returns[j] > hot.start && returns[j] < hot.end;
        }
        if (is_cold) {
            arrput(vm->loop, part);
        }
        arrfree(returns);
    }
    arrfree(targets);
}

static struct range largest_function(const struct binary *binary) {
    struct range best = {0};
    for (size_t i = 0; i < arrlenu(binary->code); i++) {
        for (uint64_t address = binary->code[i].start; address < binary->code[i].end;) {
            struct function function = image_function_at(binary->image, address);
            if (function.kind == FUNCTION_NAMELESS && function.end - function.start > best.end - best.start) {
                best = (struct range){function.start, function.end};
            }
            address = function.end > address ? function.end : address + 1;
        }
    }
    return best;
}

struct symbol stripped_find_labels(struct vm *vm) {
    struct labels labels = vm->loop != NULL ? find_labels(vm) : (struct labels){0};
    return (struct symbol){.address = labels.address, .size = labels.count * vm->binary->pointer_size};
}

void stripped_find_loop(struct vm *vm) {
    if (vm->loop == NULL) {
        struct range loop = vm->runtime.loop_is_largest ? largest_function(vm->binary) : find_labels(vm).function;
        if (loop.start != loop.end) {
            arrput(vm->loop, loop);
        }
    }
    if (vm->loop != NULL) {
        add_cold_parts(vm, vm->loop[0]);
    }
}
