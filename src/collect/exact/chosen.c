#include "collect/exact/chosen.h"

#include "collect/exact/hosts.h"
#include "collect/exact/spelling.h"
#include "profile/names.h"
#include "profile/select.h"

#include <string.h>

struct chosen_name {
    char *key;
    bool value;
};

struct choice {
    struct spelling spelling;
    struct chosen_name *names; /* the functions that it has matched, or their hosts */
    bool has_region;           /* it has matched a marked one */
    bool lacks_variants;       /* it is the very name of an indirect function whose code is not known */
};

struct chosen_hooks {
    struct code_image *key;
    struct counts_hook *value;
};

struct chosen_row {
    char *key;
};

/* A function that a pattern has matched. */
struct match {
    uint64_t address;
    char *name;          /* of its row */
    const char *inlined; /* its symbol, if this is a stretch of an inlined copy */
};

void chosen_open(struct chosen_functions *chosen, const char **patterns) {
    *chosen = (struct chosen_functions){patterns, xcalloc(arrlenu(patterns), sizeof *chosen->choices)};
    sh_new_arena(chosen->rows);
    for (size_t i = 0; i < arrlenu(patterns); i++) {
        chosen->choices[i].spelling = spelling_of(patterns[i]);
        sh_new_arena(chosen->choices[i].names);
    }
}

/* NULL if the pattern is for functions, as `region::f` is. */
static const char *region_glob(const char *pattern) {
    static const char prefix[] = "region:";
    size_t length = sizeof prefix - 1;
    return strncmp(pattern, prefix, length) == 0 && pattern[length] != ':' ? pattern + length : NULL;
}

static bool has_glob(const char *pattern) {
    return strpbrk(pattern, "*?[") != NULL;
}

/* A cold part is jumped to, not called. */
static bool is_entry(const struct symbol *symbol) {
    return symbol->is_code && symbol->type != STT_OBJECT && strstr(symbol->name, ".cold") == NULL;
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

static void choose_aliases(const struct alias *aliases, struct choice *choice, struct match **matches,
                           struct image *image) {
    for (size_t i = 0; i < arrlenu(aliases); i++) {
        if (spelling_matches(&choice->spelling, aliases[i].symbol)) {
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
static void choose_in(struct choice *choice, struct match **matches, struct image *image) {
    const struct spelling *spelling = &choice->spelling;
    for (size_t i = 0; i < image_symbol_count(image); i++) {
        struct symbol symbol;
        if (!image_symbol(image, i, &symbol) || !spelling_matches(spelling, symbol.name)) {
            continue;
        }
        if (symbol.type == STT_GNU_IFUNC) {
            choice->lacks_variants |= !has_glob(spelling->pattern) && !has_variants(image, &symbol);
        } else if (is_entry(&symbol)) {
            choose(&choice->names, matches, image, symbol.address, symbol.name);
        }
    }
    choose_aliases(image_variants(image), choice, matches, image);
    choose_aliases(image_folded_functions(image), choice, matches, image);
    choose_nameless(spelling->pattern, &choice->names, matches, image);
}

/* What a search for inlined copies keeps. */
struct seeker {
    const struct spelling *spelling;
    struct {
        const char *key; /* by its address */
        bool value;
    } * answers;
};

static bool is_wanted(void *context, const char *symbol) {
    struct seeker *seeker = context;
    if (strstr(symbol, seeker->spelling->word) == NULL) {
        return false;
    }
    if (hmgeti(seeker->answers, symbol) < 0) {
        hmput(seeker->answers, symbol, spelling_matches(seeker->spelling, symbol));
    }
    return hmget(seeker->answers, symbol);
}

/* Adds a match for each stretch of a host that is a copy's. */
static void choose_copies(struct choice *choice, struct match **matches, struct host_piece **hosts,
                          struct image *image) {
    struct seeker seeker = {&choice->spelling};
    struct host_piece *pieces =
        image_find_hosts(image, &(struct copy_search){choice->spelling.word, is_wanted, &seeker});
    for (const struct host_piece *piece = pieces; piece < arrend(pieces); piece++) {
        arrput(*hosts, *piece);
        const struct inlined_call *last = NULL;
        for (uint64_t address = piece->start; address < piece->end; address++) {
            const struct inlined_call *innermost = image_inlined_at(image, address);
            for (const struct inlined_call *copy = innermost; innermost != last && copy != NULL; copy = copy->outer) {
                if (is_wanted(&seeker, copy->symbol)) {
                    choose(&choice->names, matches, image, address, copy->symbol);
                    arrlast(*matches).inlined = copy->symbol;
                }
            }
            last = innermost;
        }
    }
    arrfree(pieces);
    hmfree(seeker.answers);
}

/* A pattern that spells one function names its row, so that the row outlasts a change of parameters. The debug
 * information may lack those. */
static void name_as_spelt(const char *pattern, struct match *matches, size_t count) {
    bool is_one = !has_glob(pattern);
    for (size_t i = 1; i < count; i++) {
        is_one &=
            strcmp(matches[i].name, matches[0].name) == 0 || (matches[i].inlined && !strcmp(matches[i].name, pattern));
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

static uint32_t row_of(struct chosen_functions *chosen, char *name) {
    if (!chosen_has_row(chosen, name)) {
        shputs(chosen->rows, (struct chosen_row){name});
    }
    return shgeti(chosen->rows, name);
}

static struct counts_hook *find_hooks(struct chosen_functions *chosen, struct image *image) {
    struct match *matches = NULL;
    struct host_piece *hosts = NULL;
    for (size_t i = 0; i < arrlenu(chosen->patterns); i++) {
        if (region_glob(chosen->patterns[i]) != NULL) {
            continue;
        }
        size_t first = arrlenu(matches);
        choose_in(&chosen->choices[i], &matches, image);
        choose_copies(&chosen->choices[i], &matches, &hosts, image);
        if (arrlenu(matches) > first) {
            name_as_spelt(chosen->patterns[i], matches + first, arrlenu(matches) - first);
        }
    }
    arrsort(matches, compare_matches);
    struct counts_hook *hooks = NULL;
    struct chosen_copy *copies = NULL;
    for (const struct match *match = matches; match < arrend(matches); match++) {
        if (match->inlined != NULL && hmgeti(copies, match->inlined) < 0) {
            hmput(copies, match->inlined, row_of(chosen, match->name));
        } else if (match->inlined == NULL && (hooks == NULL || arrlast(hooks).address != match->address)) {
            arrput(hooks, ((struct counts_hook){match->address, HOOK_CHOSEN_FUNCTION, row_of(chosen, match->name)}));
        }
        free(match->name);
    }
    struct counts_hook *more = hosts_hooks(image, hosts, copies, hooks);
    for (size_t i = 0; i < arrlenu(more); i++) {
        arrput(hooks, more[i]);
    }
    arrfree(more);
    hmfree(copies);
    arrfree(hosts);
    arrfree(matches);
    return hooks;
}

const struct counts_hook *chosen_hooks(struct chosen_functions *chosen, struct code_image *image) {
    if (hmgeti(chosen->hooks, image) < 0) {
        struct counts_hook *hooks = find_hooks(chosen, code_image_symbols(image));
        hmput(chosen->hooks, image, hooks);
    }
    return hmget(chosen->hooks, image);
}

size_t chosen_region_patterns(const struct chosen_functions *chosen) {
    size_t count = 0;
    for (size_t i = 0; i < arrlenu(chosen->patterns); i++) {
        count += region_glob(chosen->patterns[i]) != NULL;
    }
    return count;
}

bool chosen_takes_region(struct chosen_functions *chosen, const char *name) {
    bool any = false;
    for (size_t i = 0; i < arrlenu(chosen->patterns); i++) {
        const char *glob = region_glob(chosen->patterns[i]);
        if (glob != NULL && pattern_matches(glob, name)) {
            any = chosen->choices[i].has_region = true;
        }
    }
    return any;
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

static bool has_marker(const struct profile *profile, const char *pattern) {
    char *spelt = xformat("%s (marked)", pattern);
    bool any = false;
    for (size_t i = 0; i < arrlenu(profile->regions); i++) {
        any |= strcmp(spelt, profile->regions[i].name) == 0;
    }
    free(spelt);
    return any;
}

bool chosen_all_ran(struct chosen_functions *chosen, struct profile *profile, uint32_t in_scripts,
                    struct error *error) {
    for (size_t i = 0; i < arrlenu(chosen->patterns); i++, in_scripts >>= 1) {
        const char *pattern = chosen->patterns[i];
        if (chosen->choices[i].has_region || (in_scripts & 1)) {
            continue;
        }
        if (region_glob(pattern) != NULL) {
            return fail(error,
                        "--only-in '%s' matches no marked region that ran; see `tally count --by region` for the names",
                        pattern);
        }
        if (!any_ran(chosen->choices[i].names, profile) && has_marker(profile, pattern)) {
            return fail(error, "--only-in '%s' matches no function that ran; for the marked region, write 'region:%s'",
                        pattern, pattern);
        }
        if (profile->script != NULL && !any_ran(chosen->choices[i].names, profile)) {
            return fail(error,
                        "--only-in '%s' matches no function that ran; see `tally count --script --by script-function` "
                        "for the names. Those that a JIT runs cannot be chosen, but have their inclusive costs there",
                        pattern);
        }
        if (chosen->choices[i].lacks_variants) {
            return fail(
                error,
                "--only-in '%s' names an indirect function, and its resolver does not show which code it picks; "
                "choose that code by the name that `tally count --by function` gives it",
                pattern);
        }
        if (shlen(chosen->choices[i].names) == 0) {
            return fail(
                error,
                "--only-in '%s' matches no function in the program's files; it may be inlined and built without -g, "
                "stripped or generated, so see `tally count --inlined --by function` for the names",
                pattern);
        }
        if (!any_ran(chosen->choices[i].names, profile)) {
            return fail(
                error, "--only-in '%s': the function never ran; a caller that was built without -g may have inlined it",
                pattern);
        }
    }
    return true;
}

void chosen_close(struct chosen_functions *chosen) {
    for (size_t i = 0; i < arrlenu(chosen->patterns); i++) {
        shfree(chosen->choices[i].names);
        spelling_free(&chosen->choices[i].spelling);
    }
    for (size_t i = 0; i < hmlenu(chosen->hooks); i++) {
        arrfree(chosen->hooks[i].value);
    }
    hmfree(chosen->hooks);
    shfree(chosen->rows);
    free(chosen->choices);
}
