#include "collect/ir/installed.h"

#include "base/memory.h"
#include "base/text.h"

#include <glob.h>
#include <limits.h>
#include <string.h>

/* Debian and Ubuntu; Fedora and Gentoo; Arch; a build of one's own. */
static const char *const system_folders[] = {
    "/usr/lib/*-linux-gnu", "/usr/lib/llvm*/lib", "/usr/lib64",     "/usr/lib64/llvm*/lib*",
    "/usr/lib/llvm/*/lib*", "/usr/lib",           "/usr/local/lib",
};

struct search {
    struct llvm *found;
    struct arena *arena;
};

/* The name is like libLLVM-14.so.1 or, from 18 on, libLLVM.so.19.1. */
struct llvm llvm_named(const char *path) {
    const char *name = text_file_name(path);
    return (struct llvm){path, (unsigned)strtoul(name + strcspn(name, "0123456789"), NULL, 10)};
}

static void add_library(struct search *search, const char *link) {
    char path[PATH_MAX];
    if (realpath(link, path) == NULL || llvm_named(path).version < OLDEST_LLVM) {
        return;
    }
    for (size_t i = 0; i < arrlenu(search->found); i++) {
        if (strcmp(search->found[i].path, path) == 0) {
            return;
        }
    }
    struct llvm library = llvm_named(arena_text(search->arena, path));
    library.order = arrlenu(search->found);
    arrput(search->found, library);
}

static void search_folders(struct search *search, const char *pattern) {
    glob_t matches = {0};
    glob(arena_format(search->arena, "%s/libLLVM*.so*", pattern), 0, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        add_library(search, matches.gl_pathv[i]);
    }
    globfree(&matches);
}

/* Relative folders are passed over, so that no library is loaded just for lying where tally is run. */
static void search_variable(struct search *search, const char *variable, const char *below) {
    const char *list = getenv(variable);
    for (char *rest = list != NULL ? arena_text(search->arena, list) : NULL; rest != NULL;) {
        const char *folder = strsep(&rest, ":");
        if (folder[0] == '/') {
            search_folders(search, arena_format(search->arena, "%s%s", folder, below));
        }
    }
}

static int by_version(const void *left, const void *right) {
    const struct llvm *one = left, *other = right;
    return one->version != other->version ? ORDER(one->version, other->version) : ORDER(one->order, other->order);
}

struct llvm *llvm_list_installed(struct arena *arena) {
    struct search search = {.arena = arena};
    search_variable(&search, "LD_LIBRARY_PATH", "");
    search_variable(&search, "PATH", "/../lib");
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        search_folders(&search, system_folders[i]);
    }
    search_variable(&search, "RUSTUP_HOME", "/toolchains/*/lib");
    search_variable(&search, "HOME", "/.rustup/toolchains/*/lib");
    arrsort(search.found, by_version);
    return search.found;
}
