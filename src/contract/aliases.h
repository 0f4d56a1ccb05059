/* Folders that a portable run knows by fixed names, so that the names and the depth of the real ones cost nothing.
 *
 * Programs take paths apart, and look for files in the folders above. So each level of a fixed name stands for the
 * real folder that is as far up. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <string.h>

enum counts_alias { ALIAS_CHECKOUT, ALIAS_PROGRAM, ALIAS_COUNT };

static const char *const counts_alias_names[ALIAS_COUNT] = {"/tally-checkout/_/_/_/_/_/here",
                                                            "/tally-program/_/_/_/_/_/here"};

/* Each is absolute and has no links in it, or is empty. */
struct counts_aliases {
    char folders[ALIAS_COUNT][1024];
};

/* The length of the whole components that both begin with. */
static inline size_t counts_shared_folders(const char *a, const char *b) {
    size_t shared = 0;
    for (size_t i = 0;; i++) {
        shared = (a[i] == '/' || a[i] == '\0') && (b[i] == '/' || b[i] == '\0') ? i : shared;
        if (a[i] != b[i] || a[i] == '\0') {
            return shared;
        }
    }
}

/* False if the result would not fit. */
static inline bool counts_replace_start(char path[PATH_MAX], size_t old_length, const char *start, size_t length) {
    size_t rest = strlen(path + old_length) + 1;
    if (length + rest > PATH_MAX) {
        return false;
    }
    memmove(path + length, path + old_length, rest);
    memcpy(path, start, length);
    return true;
}

/* Turns a path into the one that the kernel knows. Returns whether it has changed. */
static inline bool counts_resolve_alias(const struct counts_aliases *aliases, char path[PATH_MAX]) {
    for (int alias = 0; alias < ALIAS_COUNT; alias++) {
        const char *name = counts_alias_names[alias], *folder = aliases->folders[alias];
        size_t shared = counts_shared_folders(path, name);
        if (shared == 0 || folder[0] == '\0') {
            continue;
        }
        size_t length = strlen(folder);
        for (name += shared; *name != '\0'; name++) {
            while (*name == '/' && length > 0 && folder[--length] != '/') {
            }
        }
        return counts_replace_start(path, shared, folder, length + (length == 0 && path[shared] == '\0'));
    }
    return false;
}

/* The other way, by the nearest folder. The program's is used only for the paths of code. */
static inline bool counts_apply_alias(const struct counts_aliases *aliases, char path[PATH_MAX], bool is_code) {
    const char *name = NULL;
    size_t longest = 0;
    for (int alias = 0; alias < (is_code ? ALIAS_COUNT : ALIAS_PROGRAM); alias++) {
        size_t length = strlen(aliases->folders[alias]);
        if (length > longest && counts_shared_folders(path, aliases->folders[alias]) == length) {
            name = counts_alias_names[alias];
            longest = length;
        }
    }
    return name != NULL && counts_replace_start(path, longest, name, strlen(name));
}
