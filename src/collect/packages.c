/* Reads dpkg's lists of files itself: `dpkg -S` reads all of them first, which takes longer than a short run. */
#include "collect/packages.h"

#include "base/memory.h"
#include "base/text.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <string.h>

#define LISTS "/var/lib/dpkg/info"

struct list {
    char *name;
    size_t likeness; /* how many letters it starts with in common with the file */
};

static int by_likeness(const void *left, const void *right) {
    const struct list *a = left, *b = right;
    return a->likeness != b->likeness ? ORDER(b->likeness, a->likeness) : strcmp(a->name, b->name);
}

static struct list *find_lists(const char *file) {
    struct list *lists = NULL;
    DIR *folder = opendir(LISTS);
    for (struct dirent *entry; folder != NULL && (entry = readdir(folder)) != NULL;) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (suffix != NULL && strcmp(suffix, ".list") == 0) {
            struct list list = {xstrdup(entry->d_name), 0};
            while (file[list.likeness] != '\0' && file[list.likeness] == list.name[list.likeness]) {
                list.likeness++;
            }
            arrput(lists, list);
        }
    }
    if (folder != NULL) {
        closedir(folder);
    }
    arrsort(lists, by_likeness);
    return lists;
}

/* A file that is in /usr/bin or /usr/lib may be listed in /bin or /lib. */
static bool has_file(const struct list *list, const char *path) {
    char *name = xformat(LISTS "/%s", list->name);
    char *line = xformat("%s\n", strncmp(path, "/usr/", 5) == 0 ? path + 4 : path);
    FILE *file = fopen(name, "re");
    char *text = NULL;
    size_t room = 0;
    bool found = false;
    if (file != NULL && getdelim(&text, &room, '\0', file) > 0) {
        for (const char *at = text; !found && (at = strstr(at, line)) != NULL; at++) {
            found = at > text && (at[-1] == '\n' || (at - text > 4 && strncmp(at - 5, "\n/usr", 5) == 0));
        }
    }
    if (file != NULL) {
        fclose(file);
    }
    free(text);
    free(line);
    free(name);
    return found;
}

/* Most packages have one that is made for them, NAME-dbgsym. A few share an older kind. */
static char *symbols_package(const char *package) {
    if (strcmp(package, "libc6") == 0) {
        return xstrdup("libc6-dbg");
    }
    if (fnmatch("python3.[0-9]*", package, 0) == 0 || fnmatch("libpython3.[0-9]*", package, 0) == 0) {
        return xformat("%.*s-dbg", (int)strcspn(package, "-"), package);
    }
    if (fnmatch("openjdk-*-*", package, 0) == 0) {
        return xformat("%.*s-dbg", (int)(strchr(package + strlen("openjdk-"), '-') - package), package);
    }
    return xformat("%s-dbgsym", package);
}

char *package_with_symbols_of(const char *path) {
    struct list *lists = find_lists(text_file_name(path));
    char *found = NULL;
    for (size_t i = 0; i < arrlenu(lists); i++) {
        char *name = lists[i].name;
        if (found == NULL && has_file(&lists[i], path)) {
            *strrchr(name, '.') = '\0';
            name[strcspn(name, ":")] = '\0';
            found = symbols_package(name);
        }
        free(name);
    }
    arrfree(lists);
    return found;
}
