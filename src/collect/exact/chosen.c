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
    struct chosen_start *value;
};

struct chosen_row {
    char *key;
};

/* A function that a pattern has matched. */
struct match {
    uint64_t address;
    char *name; /* of its row */
};

void chosen_open(struct chosen_functions *chosen, const char **patterns) {
    *chosen = (struct chosen_functions){patterns, xcalloc(arrlenu(patterns), sizeof *chosen->choices)};
    sh_new_arena(chosen->rows);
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

/* A row goes by the symbol that matched, so copies and variants share one, and it is the same in the next build. */
static void choose(struct chosen_name **names, struct match **matches, struct image *image, uint64_t start,
                   const char *symbol) {
    struct function function = image_function_at(image, start);
    char *name = image_function_name(image, &function);
    shput(*names, name, true);
    free(name);
    char *row = symbol_demangle(symbol);
    name_make_stable(row);
    arrput(*matches, ((struct match){start, row}));
}

static void choose_nameless(const char *pattern, struct chosen_name **names, struct match **matches,
                            struct image *image) {
    size_t length = strlen(image_name(image));
    if (strncmp(pattern, image_name(image), length) != 0 || strncmp(pattern + length, "+0x", 3) != 0) {
        return;
    }
    char *end = NULL;
    uint64_t start = strtoull(pattern + length + 1, &end, 16);
    if (*end == '\0' && start != 0 && image_function_at(image, start).start == start) {
        choose(names, matches, image, start, pattern);
    }
}

static void choose_aliases(char **spellings, const struct alias *aliases, struct choice *choice, struct match **matches,
                           struct image *image) {
    for (size_t i = 0; i < arrlenu(aliases); i++) {
        if (symbol_matches(spellings, aliases[i].symbol)) {
            choose(&choice->names, matches, image, aliases[i].start, aliases[i].symbol);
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
static void choose_in(const char *pattern, struct choice *choice, struct match **matches, struct image *image) {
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
            choose(&choice->names, matches, image, symbol.address, symbol.name);
        }
    }
    choose_aliases(spellings, image_variants(image), choice, matches, image);
    choose_aliases(spellings, image_folded_functions(image), choice, matches, image);
    choose_nameless(pattern, &choice->names, matches, image);
    for (size_t i = 0; i < arrlenu(spellings); i++) {
        free(spellings[i]);
    }
    arrfree(spellings);
}

/* A pattern that spells one function names its row, so that the row outlasts a change of parameters. */
static void name_as_spelt(const char *pattern, struct match *matches, size_t count) {
    bool is_one = strpbrk(pattern, "*?[") == NULL;
    for (size_t i = 1; i < count; i++) {
        is_one &= strcmp(matches[i].name, matches[0].name) == 0;
    }
    for (size_t i = 0; is_one && i < count; i++) {
        free(matches[i].name);
        matches[i].name = xstrdup(pattern);
    }
}

/* Of several names for one address, the shortest comes first. */
static int compare_matches(const void *left, const void *right) {
    const struct match *a = left, *b = right;
    int order = a->address != b->address ? ORDER(a->address, b->address) : ORDER(strlen(a->name), strlen(b->name));
    return order != 0 ? order : strcmp(a->name, b->name);
}

static struct chosen_start *find_starts(struct chosen_functions *chosen, struct image *image) {
    struct match *matches = NULL;
    for (size_t i = 0; i < arrlenu(chosen->patterns); i++) {
        size_t first = arrlenu(matches);
        choose_in(chosen->patterns[i], &chosen->choices[i], &matches, image);
        if (arrlenu(matches) > first) {
            name_as_spelt(chosen->patterns[i], matches + first, arrlenu(matches) - first);
        }
    }
    arrsort(matches, compare_matches);
    struct chosen_start *starts = NULL;
    for (size_t i = 0; i < arrlenu(matches); i++) {
        if (i == 0 || matches[i].address != matches[i - 1].address) {
            if (!chosen_has_row(chosen, matches[i].name)) {
                shputs(chosen->rows, (struct chosen_row){matches[i].name});
            }
            arrput(starts, ((struct chosen_start){matches[i].address, shgeti(chosen->rows, matches[i].name)}));
        }
        free(matches[i].name);
    }
    arrfree(matches);
    return starts;
}

const struct chosen_start *chosen_starts(struct chosen_functions *chosen, struct code_image *image) {
    if (hmgeti(chosen->starts, image) < 0) {
        struct chosen_start *starts = find_starts(chosen, code_image_symbols(image));
        hmput(chosen->starts, image, starts);
    }
    return hmget(chosen->starts, image);
}

const char *chosen_row_name(struct chosen_functions *chosen, uint32_t row) {
    return row < shlenu(chosen->rows) ? chosen->rows[row].key : NULL;
}

bool chosen_has_row(struct chosen_functions *chosen, const char *name) {
    return shgeti(chosen->rows, name) >= 0;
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
    shfree(chosen->rows);
    free(chosen->choices);
}
