#include "profile/function_pairing.h"

#include <string.h>

/* How many folders above a script may have to agree, to tell it from a namesake. */
enum { MOST_FOLDERS = 8 };

/* A stable name that a function has in either profile. Those that go together form a tree. */
struct paired_name {
    char *key; /* the image's key and the name */
    const char *image, *name;
    bool is_in[2];
    ptrdiff_t parent;
    const char *shown; /* in a root, if it is not `name` */
    size_t members;
};

static ptrdiff_t find(struct paired_name *names, const char *image, const char *name) {
    char *key = xformat("%s\n%s", image, name);
    ptrdiff_t found = names != NULL ? shgeti(names, key) : -1;
    free(key);
    return found;
}

static ptrdiff_t find_stable(struct paired_name *names, const char *image, const char *name) {
    char *stable = xstrdup(name);
    name_make_stable(stable);
    ptrdiff_t found = find(names, image, stable);
    free(stable);
    return found;
}

static ptrdiff_t root_of(const struct paired_name *names, ptrdiff_t index) {
    while (names[index].parent != index) {
        index = names[index].parent;
    }
    return index;
}

static void add_name(struct paired_name **names, int side, const char *image, const char *name, struct arena *arena) {
    char *key = arena_format(arena, "%s\n%s", image, name);
    char *stable = key + strlen(image) + 1;
    name_make_stable(stable);
    ptrdiff_t index = shgeti(*names, key);
    if (index < 0) {
        index = shlen(*names);
        shputs(*names, ((struct paired_name){key, image, stable, .parent = index}));
    }
    (*names)[index].is_in[side] = true;
}

/* An alias that has a row of its own only in the other profile was merged in this one. */
static void join_merged(struct paired_name *names, int side, const char *image,
                        const struct profile_function *function) {
    for (size_t i = 0; i < arrlenu(function->aliases); i++) {
        ptrdiff_t alias = find_stable(names, image, function->aliases[i]);
        if (alias >= 0 && !names[alias].is_in[side]) {
            names[root_of(names, alias)].parent = root_of(names, find_stable(names, image, function->name));
        }
    }
}

static void name_merged(struct paired_name *names, struct arena *arena) {
    enum { MOST_SHOWN = 3 };
    for (ptrdiff_t i = 0; i < shlen(names); i++) {
        struct paired_name *root = &names[root_of(names, i)];
        if (root != &names[i] && ++root->members <= MOST_SHOWN) {
            root->shown = arena_format(arena, "%s = %s", root->shown != NULL ? root->shown : root->name,
                                       root->members < MOST_SHOWN ? names[i].name : "...");
        }
    }
}

/* The name with only the last `parts` parts of its script's path. The caller frees it. */
static char *shorten(const char *name, const char *script, int parts) {
    const char *tail = script + strlen(script);
    while (parts > 0 && tail > script) {
        parts -= *--tail == '/';
    }
    return xformat("%.*s%s", (int)(script - name), name, tail);
}

/* Joins each two functions that have no counterpart yet, and are the only ones whose paths end in that way. */
static void join_scripts(struct paired_name *names, int parts) {
    struct {
        char *key;
        size_t counts[2];
        ptrdiff_t rows[2];
    } *endings = NULL;
    sh_new_arena(endings);
    for (ptrdiff_t i = 0; i < shlen(names); i++) {
        const char *script = names[i].is_in[0] != names[i].is_in[1] ? name_script(names[i].name) : NULL;
        if (script != NULL) {
            char *ending = shorten(names[i].name, script, parts);
            if (shgeti(endings, ending) < 0) {
                shputs(endings, (__typeof__(*endings)){ending});
            }
            int side = names[i].is_in[1];
            shgetp(endings, ending)->counts[side]++;
            shgetp(endings, ending)->rows[side] = i;
            free(ending);
        }
    }
    for (ptrdiff_t i = 0; names != NULL && i < shlen(endings); i++) {
        if (endings[i].counts[0] == 1 && endings[i].counts[1] == 1) {
            const ptrdiff_t *rows = endings[i].rows;
            names[root_of(names, rows[0])].parent = root_of(names, rows[1]);
            names[rows[0]].is_in[1] = names[rows[1]].is_in[0] = true;
        }
    }
    shfree(endings);
}

struct function_pairing functions_pair(const struct profile *const profiles[2], const struct image_pairing *images,
                                       struct arena *arena) {
    struct paired_name *names = NULL;
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < arrlenu(profiles[side]->functions); i++) {
            const struct profile_function *function = &profiles[side]->functions[i];
            add_name(&names, side, images->keys[side][function->image], function->name, arena);
        }
    }
    for (int side = 0; side < 2; side++) {
        for (size_t i = 0; i < arrlenu(profiles[side]->functions); i++) {
            const struct profile_function *function = &profiles[side]->functions[i];
            join_merged(names, side, images->keys[side][function->image], function);
        }
    }
    name_merged(names, arena);
    for (int parts = MOST_FOLDERS + 1; parts >= 0; parts--) {
        join_scripts(names, parts);
    }
    struct function_pairing pairing = {names};
    for (ptrdiff_t i = 0; i < shlen(names); i++) {
        pairing.has_joins |= names[i].parent != i;
    }
    return pairing;
}

const char *function_pairing_name(const struct function_pairing *pairing, const char *image, const char *name) {
    ptrdiff_t found = pairing->has_joins ? find(pairing->names, image, name) : -1;
    if (found < 0) {
        return name;
    }
    const struct paired_name *root = &pairing->names[root_of(pairing->names, found)];
    return root->shown != NULL ? root->shown : root->name;
}

void function_pairing_free(struct function_pairing *pairing) {
    shfree(pairing->names);
}
