/* Which function an address is in.
 *
 * In order of trust: a symbol with a size, a PLT stub, a label (a symbol with no size), an unwinding entry. A label
 * reaches only to the next symbol, unwinding entry or section. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

static struct symbol symbol_of(struct image *image, size_t position) {
    struct symbol symbol = {.name = ""};
    image_symbol(image, (uint32_t)image->functions[position], &symbol);
    return symbol;
}

static bool is_function(const struct image *image, const struct symbol *symbol) {
    /* Arm marks its runs of code and data with symbols named `$x` and `$d`. */
    bool is_marker = image->header.e_machine == EM_AARCH64 && symbol->name[0] == '$';
    return symbol->is_code && symbol->type != STT_OBJECT && !is_marker;
}

void image_index_functions(struct image *image) {
    if (image->functions_ready) {
        return;
    }
    image->functions_ready = true;
    size_t rows = image_symbol_count(image);
    size_t count = 0;
    image->functions = xrealloc(NULL, rows * sizeof(address_key));
    for (size_t i = 0; i < rows; i++) {
        struct symbol symbol;
        if (image_symbol(image, i, &symbol) && is_function(image, &symbol)) {
            count += key_of(image, symbol.address, i, &image->functions[count]);
            if (symbol.type == STT_GNU_IFUNC) {
                arrput(image->indirect_functions, symbol);
            }
        }
    }
    void *spare = xrealloc(NULL, count * sizeof(address_key));
    keys_sort(image->functions, spare, count);
    image->function_count = count;
    image->reach = spare;
    uint64_t reach = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t end = (image->functions[i] >> 32) + symbol_of(image, i).size;
        reach = MAX(reach, end);
        image->reach[i] = MIN(reach, UINT32_MAX);
    }
}

/* Lower is better. This picks `free` from `__libc_free`, `__GI___libc_free`, `cfree@GLIBC_2.2.5` and `free`. */
static uint64_t obscurity(const struct symbol *symbol, uint8_t type) {
    size_t length = strcspn(symbol->name, "@");
    bool is_obsolete = symbol->name[length] == '@' && symbol->name[length + 1] != '@';
    const uint8_t ranks[] = {
        symbol->type != type, symbol->binding == STB_LOCAL, MIN(strspn(symbol->name, "_"), UINT8_MAX),
        is_obsolete,          MIN(length, UINT8_MAX),       symbol->binding == STB_WEAK,
    };
    uint64_t result = 0;
    for (size_t i = 0; i < COUNT_OF(ranks); i++) {
        result = result << 8 | ranks[i];
    }
    return result;
}

static bool is_better(const struct symbol *one, const struct symbol *other, uint8_t type) {
    if (other->name == NULL) {
        return true;
    }
    uint64_t first = obscurity(one, type);
    uint64_t second = obscurity(other, type);
    return first != second ? first < second : strcmp(one->name, other->name) < 0;
}

const char *symbol_starting_at(struct image *image, uint64_t address, uint8_t type) {
    image_index_functions(image);
    struct symbol best = {0};
    size_t position = keys_up_to(image, image->functions, image->function_count, address);
    while (position > 0 && key_address(image, image->functions[--position]) == address) {
        struct symbol symbol = symbol_of(image, position);
        if (is_better(&symbol, &best, type)) {
            best = symbol;
        }
    }
    return best.name;
}

/* The innermost symbol whose size covers `address`, of the first `count`. Its name is NULL if there is none. */
static struct symbol covering_symbol(struct image *image, size_t count, uint64_t address) {
    struct symbol best = {0};
    while (count > 0 && image->base + image->reach[--count] > address) {
        struct symbol symbol = symbol_of(image, count);
        if (best.name != NULL && symbol.address != best.address) {
            break;
        }
        if (address - symbol.address < symbol.size && is_better(&symbol, &best, STT_FUNC)) {
            best = symbol;
        }
    }
    return best;
}

/* Whether the last of the first `count` symbols is a label outside all sized symbols, at or after `floor`. */
static bool ends_in_label(const struct image *image, size_t count, uint64_t floor) {
    if (count == 0) {
        return false;
    }
    uint64_t start = key_address(image, image->functions[count - 1]);
    return start >= floor && image->base + image->reach[count - 1] == start;
}

static struct function unsized_function_at(struct image *image, size_t before, uint64_t address) {
    const struct section *section = code_section_at(image, address);
    struct function function = {.from = address, .end = address + 1, .kind = FUNCTION_UNKNOWN};
    if (section == NULL || plt_at(image, section, address, &function)) {
        return function;
    }
    struct span frame;
    bool framed = frame_at(image, address, &frame);
    bool by_stubs = strstr(section->name, "plt") != NULL;
    function.end = by_stubs ? address + 1 : MIN(frame.end, section->address + section->size);
    function.from = by_stubs ? address : MAX(frame.start, section->address);
    if (ends_in_label(image, before, MAX(frame.start, section->address))) {
        function.start = key_address(image, image->functions[before - 1]);
        function.symbol = symbol_starting_at(image, function.start, STT_FUNC);
    } else if (by_stubs || strcmp(section->name, ".init") == 0 || strcmp(section->name, ".fini") == 0) {
        function.start = section->address;
        function.symbol = section->name;
    } else if (framed) {
        function.start = frame.start;
        function.kind = FUNCTION_NAMELESS;
    }
    if (function.symbol != NULL) {
        function.kind = FUNCTION_NAMED;
    }
    return function;
}

struct function function_by_own_symbol(struct image *image, uint64_t address) {
    image_index_functions(image);
    size_t before = keys_up_to(image, image->functions, image->function_count, address);
    struct symbol symbol = covering_symbol(image, before, address);
    struct function function = {symbol.address, symbol.address, symbol.address + symbol.size, symbol.name,
                                symbol.type == STT_GNU_IFUNC ? FUNCTION_RESOLVER : FUNCTION_NAMED};
    if (symbol.name == NULL) {
        function = unsized_function_at(image, before, address);
    }
    if (before > 0) {
        /* The last symbol to start either is the answer, or may hold addresses up to this one. */
        uint64_t last = key_address(image, image->functions[before - 1]);
        uint64_t floor = symbol.name == NULL ? image->base + image->reach[before - 1] : address;
        function.from = MAX(function.from, last == function.start ? last : floor);
    }
    if (before < image->function_count) {
        function.end = MIN(function.end, key_address(image, image->functions[before]));
    }
    return function;
}

struct function image_function_at(struct image *image, uint64_t address) {
    struct function function = function_by_own_symbol(image, address);
    const struct alias *variant =
        function.kind == FUNCTION_NAMELESS ? alias_at(image_variants(image), function.start) : NULL;
    if (variant != NULL) {
        function.symbol = variant->symbol;
        function.kind = FUNCTION_NAMED;
    }
    return function;
}

char *image_function_name(const struct image *image, const struct function *function) {
    switch (function->kind) {
    case FUNCTION_NAMED:
        return symbol_demangle(function->symbol);
    case FUNCTION_PLT:
    case FUNCTION_RESOLVER: {
        char *target = symbol_demangle(function->symbol);
        char *name = xformat("%s%s", target, function->kind == FUNCTION_PLT ? "@plt" : ".resolver");
        free(target);
        return name;
    }
    case FUNCTION_NAMELESS:
        return xformat("%s+0x%" PRIx64, image->name, function->start);
    default:
        return xstrdup(UNKNOWN_FUNCTION);
    }
}
