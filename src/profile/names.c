#include "profile/names.h"

#include <string.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum { RUST_HASH_DIGITS = 16, LEAST_CRATE_DIGITS = 8 };

/* GCC's and LLVM's names for the copies and pieces of a function. Those that end in a point always have a number after
 * it, which tells them from names such as Go's "runtime.clone". */
static const char *const suffixes[] = {"isra.",     "constprop.", "part.",   "cold",   "llvm.",
                                       "lto_priv.", "localalias", "__uniq.", "clone.", "specialized.",
                                       "__part.",   "argprom",    "argelim"};

static bool is_suffix(const char *word, size_t size) {
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        if (strcspn(suffixes[i], ".") == size && strncmp(suffixes[i], word, strlen(suffixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

/* Whether the text is only suffixes and their numbers, as in ".isra.0.cold". The first may be a bare
 * number only if `numbered`. */
static bool is_suffix_chain(const char *text, bool numbered) {
    for (const char *digits = numbered ? DIGITS : ""; *text == '.'; digits = HEX_DIGITS "ABCDEF") {
        size_t size = strcspn(++text, ".");
        if (!is_suffix(text, size) && (size == 0 || strspn(text, digits) != size)) {
            return false;
        }
        text += size;
    }
    return true;
}

/* LLVM tells namesakes apart by a number, as in "step.3", and GCC its nested functions and OpenMP's bodies. In Go's
 * "main.func1.2" or "runtime.init.0", where the name is no identifier of C, the number is the programmer's order. */
static bool may_be_numbered(const char *name, const char *dot) {
    static const char *const outlined[] = {"._omp_fn", ".omp_outlined", ".omp_outlined.", ".omp_outlined._debug__",
                                           ".omp_task_entry."};
    size_t size = dot - name;
    bool numbered = strspn(name, LETTERS DIGITS "_$") == size;
    for (size_t i = 0; i < COUNT_OF(outlined); i++) {
        size_t length = strlen(outlined[i]);
        numbered |= size >= length && memcmp(dot - length, outlined[i], length) == 0;
    }
    return numbered;
}

static void cut_suffixes(char *name) {
    char *clone = strstr(name, " [clone .");
    clone = clone != NULL ? clone : strstr(name, " (.llvm.");
    if (clone != NULL) {
        *clone = '\0';
    }
    for (char *dot = name; *dot != '\0' && (dot = strchr(dot + 1, '.')) != NULL;) {
        if (is_suffix_chain(dot, may_be_numbered(name, dot))) {
            *dot = '\0';
        }
    }
}

static void cut_rust_hashes(char *name) {
    char *colon = strrchr(name, ':');
    if (colon != NULL && colon > name && colon[-1] == ':' && colon[1] == 'h' &&
        strspn(colon + 2, HEX_DIGITS) == RUST_HASH_DIGITS && colon[2 + RUST_HASH_DIGITS] == '\0') {
        colon[-1] = '\0';
    }
    for (char *bracket = name; (bracket = strchr(bracket, '[')) != NULL;) { /* as in "core[1a2b3c4d]::fmt" */
        size_t digits = strspn(bracket + 1, HEX_DIGITS);
        if (digits >= LEAST_CRATE_DIGITS && strncmp(bracket + 1 + digits, "]::", 3) == 0) {
            memmove(bracket, bracket + digits + 2, strlen(bracket + digits + 2) + 1);
        } else {
            bracket++;
        }
    }
}

size_t name_javascript_kind(const char *name) {
    static const char *const kinds[] = {"JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        size_t size = strlen(kinds[i]);
        if (strncmp(name, kinds[i], size) == 0 && name[size] != ':' && strchr(name, ' ') != NULL) {
            return size;
        }
    }
    return 0;
}

/* The kind says when V8 compiled the function, so all become "JS:". */
static void cut_tier_and_position(char *name, size_t kind) {
    const char *rest = name + kind + strspn(name + kind, "~^+*'");
    memmove(name + 3, rest, strlen(rest) + 1);
    memmove(name, (char[]){'J', 'S', ':'}, 3);
    for (int i = 0; i < 2; i++) {
        char *colon = strrchr(name + 3, ':');
        if (colon != NULL && colon[1] != '\0' && colon[1 + strspn(colon + 1, DIGITS)] == '\0') {
            *colon = '\0';
        }
    }
}

void name_make_stable(char *name) {
    size_t kind = name_javascript_kind(name);
    if (kind != 0) {
        cut_tier_and_position(name, kind);
    } else {
        cut_suffixes(name);
        cut_rust_hashes(name);
    }
}

const char *name_script(const char *name) {
    if (strncmp(name, "py::", 4) == 0) {
        const char *colon = strchr(name + 4, ':');
        return colon != NULL ? colon + 1 : NULL;
    }
    if (name_javascript_kind(name) == 0) {
        return NULL;
    }
    const char *path = strstr(name, " /");
    path = path != NULL ? path : strstr(name, " file://");
    return path != NULL ? path + 1 : NULL;
}

const char *name_offset(const char *name, const char *image) {
    size_t size = strlen(image);
    return strncmp(name, image, size) == 0 && strncmp(name + size, "+0x", 3) == 0 ? name + size : NULL;
}

/* "libstd-8c2f1d0b7a6e5f43.so" gives "libstd", and "libpython3.11.so.1.0" gives "libpython". */
static size_t stem_size(const char *name) {
    const char *suffix = strstr(name, ".so");
    size_t size = suffix != NULL ? (size_t)(suffix - name) : strlen(name);
    if (size > RUST_HASH_DIGITS && strspn(name + size - RUST_HASH_DIGITS, HEX_DIGITS) == RUST_HASH_DIGITS) {
        size -= RUST_HASH_DIGITS;
    }
    while (size > 1 && strchr(DIGITS ".-", name[size - 1]) != NULL) {
        size--;
    }
    return size;
}

static bool same_name(const struct profile_image *a, const struct profile_image *b) {
    return strcmp(a->name, b->name) == 0;
}

static bool same_stem(const struct profile_image *a, const struct profile_image *b) {
    size_t size = stem_size(a->name);
    return a->kind == b->kind && size == stem_size(b->name) && strncmp(a->name, b->name, size) == 0;
}

static bool both_programs(const struct profile_image *a, const struct profile_image *b) {
    return a->kind == IMAGE_EXECUTABLE && b->kind == IMAGE_EXECUTABLE;
}

static bool same_build(const struct profile_image *a, const struct profile_image *b) {
    return a->build_id != NULL && b->build_id != NULL && strcmp(a->build_id, b->build_id) == 0;
}

struct candidate {
    const struct profile_image *image;
    size_t index;
    bool is_paired;
};

static int compare_candidates(const void *left, const void *right) {
    const struct candidate *a = left;
    const struct candidate *b = right;
    return a->image->cost[0] != b->image->cost[0] ? ORDER(b->image->cost[0], a->image->cost[0])
                                                  : ORDER(a->index, b->index);
}

/* Namesakes within one profile, as a merge can give, share a key; so that rule may pair an image many times. */
static void pair_by(bool (*matches)(const struct profile_image *, const struct profile_image *),
                    struct candidate *const candidates[2], const struct image_pairing *pairing) {
    for (size_t i = 0; i < arrlenu(candidates[0]); i++) {
        for (size_t j = 0; j < arrlenu(candidates[1]); j++) {
            struct candidate *old = &candidates[0][i];
            struct candidate *new = &candidates[1][j];
            if ((matches == same_name || (!old->is_paired && !new->is_paired)) && matches(old->image, new->image)) {
                old->is_paired = new->is_paired = true;
                pairing->keys[0][old->index] = new->image->name;
                pairing->same_build[0][old->index] &= same_build(old->image, new->image);
                pairing->same_build[1][new->index] &= same_build(old->image, new->image);
            }
        }
    }
}

struct image_pairing images_pair(const struct profile *const profiles[2], struct arena *arena) {
    struct image_pairing pairing;
    struct candidate *candidates[2] = {NULL, NULL};
    for (int side = 0; side < 2; side++) {
        size_t count = arrlenu(profiles[side]->images);
        pairing.keys[side] = arena_allocate(arena, count * sizeof(char *));
        pairing.same_build[side] = arena_allocate(arena, count * sizeof(bool));
        for (size_t i = 0; i < count; i++) {
            pairing.keys[side][i] = profiles[side]->images[i].name;
            pairing.same_build[side][i] = true;
            arrput(candidates[side], ((struct candidate){&profiles[side]->images[i], i, false}));
        }
        arrsort(candidates[side], compare_candidates);
    }
    pair_by(same_name, candidates, &pairing);
    pair_by(same_stem, candidates, &pairing);
    pair_by(both_programs, candidates, &pairing);
    arrfree(candidates[0]);
    arrfree(candidates[1]);
    return pairing;
}
