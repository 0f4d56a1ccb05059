#include "collect/exact/checkout.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

/* These are the same everywhere, and programs know them by name. */
static const char *const system_folders[] = {"/bin", "/dev",  "/etc",  "/lib",  "/lib64", "/nix",
                                             "/opt", "/proc", "/sbin", "/snap", "/sys",   "/usr"};

/* A tool that finds one of these expects the true names of the folders below it. */
static const char *const project_files[] = {"Cargo.toml", "go.mod",     "package.json", "pom.xml", "pyproject.toml",
                                            "setup.py",   "pytest.ini", "setup.cfg",    "tox.ini", "rebar.config"};

/* A program may look for these in its own path, to find the rest of its files. */
static const char *const build_folders[] = {"bin",   "sbin",    "lib",  "libexec", "build",
                                            "debug", "release", "deps", "target",  "examples"};

static bool has(const char *folder, const char *name) {
    char *path = xformat("%s/%s", folder, name);
    bool exists = access(path, F_OK) == 0;
    free(path);
    return exists;
}

/* The root folder is the empty text. */
static void go_up(char *folder) {
    char *slash = strrchr(folder, '/');
    *(slash != NULL ? slash : folder) = '\0';
}

static bool is_in(const char *path, const char *folder) {
    return counts_shared_folders(path, folder) == strlen(folder);
}

static bool is_of_system(const char *path) {
    bool is = false;
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        is |= is_in(path, system_folders[i]);
    }
    return is;
}

/* Goes up to the nearest repository, or else to the outermost project. The home folder is neither. */
static void find_project(char *folder) {
    const char *home = getenv("HOME");
    char *above = xstrdup(folder);
    size_t length = strlen(folder);
    for (bool is_repository = false; !is_repository && *above != '\0' && (home == NULL || !is_in(home, above));
         go_up(above)) {
        bool is_project = is_repository = has(above, ".git");
        for (size_t i = 0; i < COUNT_OF(project_files); i++) {
            is_project = is_project || has(above, project_files[i]);
        }
        length = is_project ? strlen(above) : length;
    }
    folder[length] = '\0';
    free(above);
    while (*folder != '\0' && has(folder, "__init__.py")) { /* Python imports it by its name */
        go_up(folder);
    }
}

/* The most times that a word has "../" in a row. */
static unsigned climb_of(char *const *words) {
    unsigned most = 0;
    for (; *words != NULL; words++) {
        for (const char *at = *words; (at = strstr(at, "../")) != NULL;) {
            unsigned levels = 0;
            for (; strncmp(at, "../", 3) == 0; at += 3) {
                levels++;
            }
            most = levels > most ? levels : most;
        }
    }
    return most;
}

static void set_alias(struct counts_aliases *aliases, enum counts_alias alias, const char *folder) {
    if (strlen(folder) < sizeof *aliases->folders) {
        memcpy(aliases->folders[alias], folder, strlen(folder) + 1);
    }
}

/* A project may well lie in /usr/src or /opt. */
static bool can_be_checkout(const char *folder) {
    return strcmp(folder, "/") != 0 && (!is_of_system(folder) || is_in(folder, "/dev/shm") ||
                                        (is_in(folder, "/opt") && folder[strlen("/opt")] != '\0') ||
                                        is_in(folder, "/usr/src") || is_in(folder, "/usr/local/src"));
}

static void find_checkout(struct counts_aliases *aliases, char *const *words) {
    char *folder = getcwd(NULL, 0);
    if (folder == NULL) {
        return;
    }
    char *reached = xstrdup(folder);
    for (unsigned levels = climb_of(words); levels > 0 && strrchr(reached, '/') > reached; levels--) {
        go_up(reached);
    }
    find_project(folder);
    const char *checkout = strlen(reached) < strlen(folder) ? reached : folder;
    set_alias(aliases, ALIAS_CHECKOUT, can_be_checkout(checkout) ? checkout : "");
    free(reached);
    free(folder);
}

/* A script or a link, such as a virtual environment's Python, is likely to relate its own path to the checkout's. */
static bool is_plain_program(const char *path) {
    char magic[SELFMAG] = {0};
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    bool is_elf = read(fd, magic, sizeof magic) == sizeof magic && memcmp(magic, ELFMAG, SELFMAG) == 0;
    close(fd);
    return is_elf;
}

static bool is_build_folder(const char *folder) {
    bool is = false;
    for (size_t i = 0; i < COUNT_OF(build_folders); i++) {
        is |= strcmp(text_file_name(folder), build_folders[i]) == 0;
    }
    return is;
}

/* Two builds are often compared from the folder above both. */
static void find_program_folder(struct counts_aliases *aliases, const char *path) {
    char *folder = is_plain_program(path) ? realpath(path, NULL) : NULL;
    if (folder == NULL) {
        return;
    }
    do {
        go_up(folder);
    } while (strcmp(folder, aliases->folders[ALIAS_CHECKOUT]) != 0 && is_build_folder(folder));
    if (strcmp(folder, aliases->folders[ALIAS_CHECKOUT]) != 0 && can_be_checkout(folder)) {
        set_alias(aliases, ALIAS_PROGRAM, folder);
    }
    free(folder);
}

void checkout_find(struct counts_aliases *aliases, const struct program *program) {
    find_checkout(aliases, program->arguments);
    if (strchr(program->arguments[0], '/') != NULL) {
        find_program_folder(aliases, program->path);
    }
}

/* As in `--data=PATH`, `PATH:PATH`, `-IPATH` and `cd PATH`. */
static bool may_start_path(const char *text, const char *at) {
    const char *option = at - text >= 2 && at[-2] == '-' && isalpha((unsigned char)at[-1]) ? at - 2 : at;
    return option == text || strchr(" \t\n=:,;'\"<>(", option[-1]) != NULL;
}

char *checkout_hide_in(const struct counts_aliases *aliases, const char *text) {
    const char *folder = aliases->folders[ALIAS_CHECKOUT];
    size_t length = strlen(folder), size = 0;
    char *hidden = NULL;
    FILE *out = xmemstream(&hidden, &size);
    for (const char *at = text; *at != '\0';) {
        bool is_path = length != 0 && strncmp(at, folder, length) == 0 && may_start_path(text, at) &&
                       strchr("/:;'\"", at[length]) != NULL;
        is_path ? fputs(counts_alias_names[ALIAS_CHECKOUT], out) : fputc(*at, out);
        at += is_path ? length : 1;
    }
    fclose(out);
    return hidden;
}

char *checkout_hide_program(const struct counts_aliases *aliases, const char *path) {
    char real[PATH_MAX];
    bool is_hidden =
        aliases->folders[ALIAS_PROGRAM][0] != '\0' && realpath(path, real) && counts_apply_alias(aliases, real, true);
    return is_hidden ? xstrdup(real) : checkout_hide_in(aliases, path);
}
