#include "collect/exact/environment.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FIXED_PATH "/usr/local/bin:/usr/bin:/bin"
#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"
#define WORD_ENDS " \t\n|&;<>(){}`'\"=$\\"

/* Without it, lli leaves a randomly named folder behind for the next run to collide with. */
#define JITDUMP_VARIABLE "JITDUMPDIR=" COUNTS_REPEAT_HOME

static const char *const fixed_variables[] = {("HOME=" COUNTS_REPEAT_HOME), (JITDUMP_VARIABLE), "LANG=C.UTF-8",
                                              ("PATH=" FIXED_PATH), "TZ=UTC0"};

char **environment_find(char **environment, const char *name) {
    size_t length = strcspn(name, "=");
    for (ptrdiff_t i = 0; i < arrlen(environment); i++) {
        if (environment[i] != NULL && strncmp(environment[i], name, length) == 0 && environment[i][length] == '=') {
            return &environment[i];
        }
    }
    return NULL;
}

/* Takes `variable` over. */
static void set_variable(char ***environment, char *variable) {
    char **old = environment_find(*environment, variable);
    if (old != NULL) {
        free(*old);
        *old = variable;
    } else {
        arrput(*environment, variable);
    }
}

static bool is_inherited(const char *variable) {
    char **own = environ;
    while (*own != NULL && strcmp(*own, variable) != 0) {
        own++;
    }
    return *own != NULL;
}

/* ---- What a command's words need in the portable world ----
 *
 * Any argument may be a script for a shell, so all are read as if they were. */

struct needs {
    char ***environment;
    const char **folders; /* stb_ds array: the caller's PATH */
    bool *is_used;        /* for each folder: a word names a program in it */
    bool is_off_fixed_path;
    struct arena arena;
};

/* The pieces live in the arena; the stb_ds array is the caller's. */
static const char **split(struct arena *arena, const char *text, const char *separators) {
    const char **pieces = NULL;
    for (char *rest = arena_text(arena, text); rest != NULL;) {
        arrput(pieces, strsep(&rest, separators));
    }
    return pieces;
}

static const char *path_in(struct needs *needs, const char *folder, const char *name) {
    return arena_format(&needs->arena, "%s/%s", *folder != '\0' ? folder : ".", name);
}

static bool is_program(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

/* The index of the first folder that has it, or -1. */
static ptrdiff_t find_program(struct needs *needs, const char **folders, const char *name) {
    for (ptrdiff_t i = 0; i < arrlen(folders); i++) {
        if (is_program(path_in(needs, folders[i], name))) {
            return i;
        }
    }
    return -1;
}

/* Links are not followed: Python in a virtual environment is one, and finds its libraries by where that lies. */
static bool fixed_path_finds(struct needs *needs, const char *name, const char *path) {
    const char **fixed = split(&needs->arena, FIXED_PATH, ":");
    ptrdiff_t folder = find_program(needs, fixed, name);
    struct stat own, found;
    bool is_same = folder >= 0 && lstat(path, &own) == 0 && lstat(path_in(needs, fixed[folder], name), &found) == 0 &&
                   found.st_dev == own.st_dev && found.st_ino == own.st_ino;
    arrfree(fixed);
    return is_same;
}

/* rustup's cargo and rustc only stand for the programs of a toolchain, which they look up in the caller's home. */
static void need_toolchain(struct needs *needs, const char *folder, const char *path) {
    static const struct {
        const char *name, *in_home;
    } variables[] = {{"RUSTUP_HOME", ".rustup"}, {"CARGO_HOME", ".cargo"}, {"RUSTUP_TOOLCHAIN", NULL}};
    struct stat own, rustup;
    if (stat(path, &own) != 0 || stat(path_in(needs, folder, "rustup"), &rustup) != 0 || own.st_dev != rustup.st_dev ||
        own.st_ino != rustup.st_ino) {
        return;
    }
    const char *home = getenv("HOME");
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i].name);
        if (value == NULL && home != NULL && variables[i].in_home != NULL) {
            value = path_in(needs, home, variables[i].in_home);
        }
        if (value != NULL) {
            set_variable(needs->environment, xformat("%s=%s", variables[i].name, value));
        }
    }
}

/* The path of the program that the word names for the caller, or NULL. */
static const char *need_program(struct needs *needs, const char *word) {
    if (*word == '\0' || strchr(word, '/') != NULL) {
        return is_program(word) ? word : NULL;
    }
    ptrdiff_t folder = find_program(needs, needs->folders, word);
    if (folder < 0) {
        return NULL;
    }
    const char *path = path_in(needs, needs->folders[folder], word);
    needs->is_used[folder] = true;
    needs->is_off_fixed_path |= !fixed_path_finds(needs, word, path);
    need_toolchain(needs, needs->folders[folder], path);
    return path;
}

/* For `#!/usr/bin/env python3`. */
static void need_interpreter(struct needs *needs, const char *path) {
    char line[256];
    FILE *file = fopen(path, "re");
    if (file != NULL && fgets(line, sizeof line, file) != NULL && strncmp(line, "#!", 2) == 0) {
        const char **words = split(&needs->arena, line + 2, WORD_ENDS);
        for (size_t i = 0; i < arrlenu(words); i++) {
            need_program(needs, words[i]);
        }
        arrfree(words);
    }
    if (file != NULL) {
        fclose(file);
    }
}

static void need_programs(struct needs *needs, const char *text) {
    const char **words = split(&needs->arena, text, WORD_ENDS);
    for (size_t i = 0; i < arrlenu(words); i++) {
        const char *path = need_program(needs, words[i]);
        if (path != NULL) {
            need_interpreter(needs, path);
        }
    }
    arrfree(words);
}

/* Returns where the name ends. The fixed variables keep their values, and `_` is set anew by every shell. */
static const char *need_variable(struct needs *needs, const char *text) {
    size_t length = strspn(text, NAME_CHARACTERS);
    const char *name = arena_format(&needs->arena, "%.*s", (int)length, text);
    const char *value = length > 0 && strcmp(name, "_") != 0 ? getenv(name) : NULL;
    if (value != NULL && environment_find(*needs->environment, name) == NULL) {
        set_variable(needs->environment, xformat("%s=%s", name, value));
        need_programs(needs, value);
    }
    return text + length;
}

/* Were BUILD kept back, `rm -rf proj/$BUILD` would remove all of proj. In $((...)), names need no dollar sign. */
static void need_variables(struct needs *needs, const char *text) {
    for (const char *at = text; (at = strchr(at, '$')) != NULL;) {
        const char *end = strncmp(at, "$((", 3) == 0 ? strstr(at, "))") : NULL;
        at = need_variable(needs, at + 1 + strspn(at + 1, "{#!"));
        while (end != NULL && at < end) {
            at = need_variable(needs, at + 1);
        }
    }
}

/* The folders keep the caller's order, so that each word finds the same program. */
static void set_path(struct needs *needs) {
    const char *path = FIXED_PATH;
    bool is_tail = true; /* which the fixed path makes needless, as far as it is in that */
    for (ptrdiff_t i = arrlen(needs->folders); i-- > 0;) {
        const char *folder = needs->folders[i];
        if (needs->is_used[i]) {
            is_tail = is_tail && (strcmp(folder, "/usr/bin") == 0 || strcmp(folder, "/bin") == 0);
            path = is_tail ? path : arena_format(&needs->arena, "%s:%s", *folder != '\0' ? folder : ".", path);
        }
    }
    set_variable(needs->environment, xformat("PATH=%s", path));
}

static void add_needs(char ***environment, const char *const *words, size_t count) {
    struct needs needs = {.environment = environment};
    const char *path = getenv("PATH");
    needs.folders = split(&needs.arena, path != NULL ? path : FIXED_PATH, ":");
    needs.is_used = arena_allocate(&needs.arena, arrlenu(needs.folders) * sizeof *needs.is_used);
    for (size_t i = 0; i < count; i++) {
        need_variables(&needs, words[i]);
        need_programs(&needs, words[i]);
    }
    if (needs.is_off_fixed_path) {
        set_path(&needs);
    }
    arrfree(needs.folders);
    arena_free(&needs.arena);
}

/* ---- The whole ---- */

static int compare_variables(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static char **portable_environment(const struct repeat_options *options, const struct program *program) {
    char **environment = NULL;
    for (size_t i = 0; i < COUNT_OF(fixed_variables); i++) {
        set_variable(&environment, xstrdup(fixed_variables[i]));
    }
    if (options->commands != NULL) {
        add_needs(&environment, options->commands, arrlenu(options->commands));
    } else {
        add_needs(&environment, (const char *const *)program->arguments, arrlenu(program->arguments) - 1);
    }
    return environment;
}

char **environment_make(const struct repeat_options *options, const struct program *program, char *const *wanted) {
    char **environment = NULL;
    if (options->world == WORLD_CALLERS) {
        set_variable(&environment, xstrdup(JITDUMP_VARIABLE));
    } else {
        environment = portable_environment(options, program);
    }
    for (; *wanted != NULL; wanted++) {
        if (options->world == WORLD_CALLERS || !is_inherited(*wanted)) {
            set_variable(&environment, xstrdup(*wanted));
        }
    }
    for (size_t i = 0; i < arrlenu(options->variables); i++) {
        const char *variable = options->variables[i];
        if (strchr(variable, '=') != NULL) {
            set_variable(&environment, xstrdup(variable));
        } else if (getenv(variable) != NULL) {
            set_variable(&environment, xformat("%s=%s", variable, getenv(variable)));
        }
    }
    arrsort(environment, compare_variables);
    arrput(environment, NULL);
    return environment;
}
