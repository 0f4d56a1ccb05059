/* The further names of a function. Compilers and linkers merge functions whose code is the same, and most leave each
 * symbol pointing at the one copy. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <dwarf.h>
#include <string.h>

const struct alias *alias_at(const struct alias *aliases, uint64_t address) {
    size_t low = 0;
    for (size_t high = arrlenu(aliases); low < high;) {
        size_t middle = (low + high) / 2;
        if (aliases[middle].start < address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low < arrlenu(aliases) && aliases[low].start == address ? &aliases[low] : NULL;
}

/* A static function of C++ has only its plain name in GCC's DWARF, which the symbol holds after its length. */
static bool is_symbol_of(const char *symbol, const char *name) {
    char *part = xformat("%zu%.*s", strcspn(name, "<"), (int)strcspn(name, "<"), name);
    bool is_mangled = strncmp(symbol, "_Z", 2) == 0 && strncmp(name, "_Z", 2) != 0;
    bool is_same = is_mangled ? strstr(symbol, part) != NULL || name[0] == '~' || strncmp(name, "operator", 8) == 0
                              : strcmp(symbol, name) == 0;
    free(part);
    return is_same;
}

static int note_if_folded(Dwarf_Die *function, void *context) {
    struct image *image = context;
    Dwarf_Attribute attribute;
    Dwarf_Addr start = 0;
    const char *name = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
    name = name != NULL ? name : dwarf_diename(function);
    const char *kept =
        name != NULL && dwarf_lowpc(function, &start) == 0 ? symbol_starting_at(image, start, STT_FUNC) : NULL;
    if (kept != NULL && !is_symbol_of(kept, name)) {
        arrput(image->folded, ((struct alias){start, name}));
    }
    return DWARF_CB_OK;
}

static int by_start(const void *left, const void *right) {
    const struct alias *a = left;
    const struct alias *b = right;
    return a->start != b->start ? ORDER(a->start, b->start) : strcmp(a->symbol, b->symbol);
}

/* Only gold drops the local symbols of what it folds, so no other image has its DWARF read for this. */
const struct alias *image_folded_functions(struct image *image) {
    if (!image->folded_ready && section_named(image->sections, ".note.gnu.gold-version") != NULL) {
        Dwarf_CU *unit = NULL;
        Dwarf_Die die;
        while (dwarf_get_units(image_dwarf(image), unit, &unit, NULL, NULL, &die, NULL) == 0) {
            dwarf_getfuncs(&die, note_if_folded, image, 0);
        }
        arrsort(image->folded, by_start);
    }
    image->folded_ready = true;
    return image->folded;
}

/* A library's names for its own use, such as `__libc_free` for `free`, and obsolete ones would only confuse a pattern
 * such as `_*`. */
static bool is_private(const char *alias, const char *name) {
    bool is_mangled = alias[0] == '_' && (alias[1] == 'Z' || alias[1] == 'R');
    const char *version = strchr(alias, '@');
    if (version != NULL && version[1] != '@') {
        return true;
    }
    return !is_mangled && (strspn(alias, "_") > strspn(name, "_") || strncmp(alias, "__GI_", 5) == 0);
}

static void add_aliases(const char ***symbols, const struct alias *aliases, const struct function *function) {
    const struct alias *first = alias_at(aliases, function->start);
    for (const struct alias *alias = first; first != NULL && alias < arrend(aliases) && alias->start == function->start;
         alias++) {
        if (!is_private(alias->symbol, function->symbol)) {
            arrput(*symbols, alias->symbol);
        }
    }
}

const char **image_function_aliases(struct image *image, const struct function *function) {
    if (function->kind != FUNCTION_NAMED) {
        return NULL;
    }
    const char **symbols = NULL;
    add_aliases(&symbols, image_variants(image), function);
    size_t position = keys_up_to(image, image->functions, image->function_count, function->start);
    while (position > 0 && key_address(image, image->functions[--position]) == function->start) {
        struct symbol symbol;
        if (image_symbol(image, (uint32_t)image->functions[position], &symbol) && symbol.type == STT_FUNC &&
            symbol.name != function->symbol && !is_private(symbol.name, function->symbol)) {
            arrput(symbols, symbol.name);
        }
    }
    add_aliases(&symbols, image_folded_functions(image), function);
    return symbols;
}
