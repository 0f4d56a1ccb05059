#include "collect/exact/chosen.h"

#include "profile/names.h"
#include "profile/select.h"

#include <string.h>

struct chosen_name {
    char *key;
    bool value;
};

struct choice {
    struct chosen_name *names; /* the functions that it has matched */
    bool lacks_variants;       /* it is the very name of an indirect function whose code is not known */
};

struct chosen_starts {
    struct code_image *key;
    uint64_t *value;
};

void chosen_open(struct chosen_functions *chosen, const char **patterns) {
    *chosen = (struct chosen_functions){patterns, xcalloc(arrlenu(patterns), sizeof *chosen->choices), NULL};
    for (size_t i = 0; i < arrlenu(patterns); i++) {
        sh_new_arena(chosen->choices[i].names);
    }
}

/* Text that every matching symbol holds even while mangled, which spares demangling the rest; "" if none is known.
 * Mangling abbreviates operators and parts of the standard library. */
static const char *telltale(const char *pattern) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:";
    if (pattern[strspn(pattern, plain)] != '\0' || strstr(pattern, "std::") || strstr(pattern, "operator")) {
        return "";
    }
    const char *last = strrchr(pattern, ':');
    return last != NULL ? last + 1 : pattern;
}

/* A cold part is jumped to, not called. */
static bool is_entry(const struct symbol *symbol) {
    return symbol->is_code && symbol->type != STT_OBJECT && strstr(symbol->name, ".cold") == NULL;
}

/* What a pattern may leave out of a name: parameters, template arguments with their return type, an ABI tag. */
static char **spellings_of(const char *pattern) {
    static const struct {
        const char *before, *after;
    } omissions[] = {{"", ""}, {"", "(*"}, {"* ", "<*>(*"}, {"", "[[]abi:*"}};
    char **spellings = NULL;
    for (size_t i = 0; i < COUNT_OF(omissions); i++) {
        arrput(spellings, xformat("%s%s%s", omissions[i].before, pattern, omissions[i].after));
    }
    return spellings;
}

static bool is_spelt(char **spellings, const char *symbol) {
    char *name = symbol_demangle(symbol);
    bool matches = pattern_matches(spellings[0], symbol);
    for (size_t i = 0; !matches && i < arrlenu(spellings); i++) {
        matches = pattern_matches(spellings[i], name);
    }
    free(name);
    return matches;
}

/* A compiler's copy of a function goes with it. */
static bool symbol_matches(char **spellings, const char *symbol) {
    bool matches = is_spelt(spellings, symbol);
    if (!matches && strchr(symbol, '.') != NULL) {
        char *original = xstrdup(symbol);
        name_make_stable(original);
        matches = strcmp(original, symbol) != 0 && is_spelt(spellings, original);
        free(original);
    }
    return matches;
}

static void choose(struct chosen_name **names, uint64_t **starts, struct image *image, uint64_t start) {
    struct function function = image_function_at(image, start);
    char *name = image_function_name(image, &function);
    shput(*names, name, true);
    free(name);
    arrput(*starts, start);
}

static void choose_nameless(const char *pattern, struct chosen_name **names, uint64_t **starts, struct image *image) {
    size_t length = strlen(image_name(image));
    if (strncmp(pattern, image_name(image), length) != 0 || strncmp(pattern + length, "+0x", 3) != 0) {
        return;
    }
    char *end = NULL;
    uint64_t start = strtoull(pattern + length + 1, &end, 16);
    if (*end == '\0' && start != 0 && image_function_at(image, start).start == start) {
        choose(names, starts, image, start);
    }
}

static void choose_aliases(char **spellings, const struct alias *aliases, struct choice *choice, uint64_t **starts,
                           struct image *image) {
    for (size_t i = 0; i < arrlenu(aliases); i++) {
        if (symbol_matches(spellings, aliases[i].symbol)) {
            choose(&choice->names, starts, image, aliases[i].start);
        }
    }
}

static bool has_variants(struct image *image, const struct symbol *indirect) {
    const struct alias *variants = image_variants(image);
    for (size_t i = 0; i < arrlenu(variants); i++) {
        if (variants[i].symbol == indirect->name) {
            return true;
        }
    }
    return false;
}

/* The symbol of an indirect function is its resolver, so its variants are chosen instead. */
static void choose_in(const char *pattern, struct choice *choice, uint64_t **starts, struct image *image) {
    const char *needed = telltale(pattern);
    char **spellings = spellings_of(pattern);
    for (size_t i = 0; i < image_symbol_count(image); i++) {
        struct symbol symbol;
        if (!image_symbol(image, i, &symbol) || strstr(symbol.name, needed) == NULL) {
            continue;
        }
        if (symbol.type == STT_GNU_IFUNC) {
            choice->lacks_variants |=
                needed[0] != '\0' && symbol_matches(spellings, symbol.name) && !has_variants(image, &symbol);
        } else if (is_entry(&symbol) && symbol_matches(spellings, symbol.name)) {
            choose(&choice->names, starts, image, symbol.address);
        }
    }
    choose_aliases(spellings, image_variants(image), choice, starts, image);
    choose_aliases(spellings, image_folded_functions(image), choice, starts, image);
    choose_nameless(pattern, &choice->names, starts, image);
    for (size_t i = 0; i < arrlenu(spellings); i++) {
        free(spellings[i]);
    }
    arrfree(spellings);
}

const uint64_t *chosen_starts(struct chosen_functions *chosen, struct code_image *image) {
    if (hmgeti(chosen->starts, image) < 0) {
        uint64_t *starts = NULL;
        for (size_t i = 0; i < arrlenu(chosen->patterns); i++) {
            choose_in(chosen->patterns[i], &chosen->choices[i], &starts, code_image_symbols(image));
        }
        hmput(chosen->starts, image, starts);
    }
    return hmget(chosen->starts, image);
}

static bool any_ran(struct chosen_name *names, const struct profile *profile) {
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        if (shgeti(names, profile->functions[i].name) >= 0) {
            return true;
        }
    }
    return false;
}

bool chosen_all_ran(struct chosen_functions *chosen, struct profile *profile, struct error *error) {
    for (size_t i = 0; i < arrlenu(chosen->patterns); i++) {
        const char *pattern = chosen->patterns[i];
        if (chosen->choices[i].lacks_variants) {
            return fail(
                error,
                "--only-in '%s' names an indirect function, and its resolver does not show which code it picks; "
                "choose that code by the name that `tally count --by function` gives it",
                pattern);
        }
        if (shlen(chosen->choices[i].names) == 0) {
            return fail(error,
                        "--only-in '%s' matches no function in the program's files; it may be inlined, merged with an "
                        "identical function, stripped or generated, so see `tally count --by function` for the names",
                        pattern);
        }
        if (!any_ran(chosen->choices[i].names, profile)) {
            return fail(error, "--only-in '%s': the function %s never ran; its callers may have inlined it", pattern,
                        chosen->choices[i].names[0].key);
        }
    }
    return true;
}

void chosen_close(struct chosen_functions *chosen) {
    for (size_t i = 0; i < arrlenu(chosen->patterns); i++) {
        shfree(chosen->choices[i].names);
    }
    for (size_t i = 0; i < hmlenu(chosen->starts); i++) {
        arrfree(chosen->starts[i].value);
    }
    hmfree(chosen->starts);
    free(chosen->choices);
}
