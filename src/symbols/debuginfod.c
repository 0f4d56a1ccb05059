/* The client is not linked in: it brings libcurl and thirty more libraries, which take longer to load than a short
 * run. GDB installs it as a library. A static tally cannot load that, and runs the same client as a program. */
#include "symbols/debuginfod.h"

#include "base/memory.h"
#include "base/text.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAM "debuginfod-find"

static struct {
    bool is_loaded;
    void *handle;
    /* With a length of 0, the build-id is in hexadecimal. Returns a descriptor, or minus an errno. */
    int (*find)(void *handle, const char *build_id, int length, char **path);
    char *failure;
} client;

static void load_library(void) {
    bool is_dynamic = getauxval(AT_BASE) != 0;
    void *library = is_dynamic ? dlopen("libdebuginfod.so.1", RTLD_NOW) : NULL;
    void *(*begin)(void) = library != NULL ? (void *(*)(void))dlsym(library, "debuginfod_begin") : NULL;
    if (begin != NULL) {
        client.find = (__typeof__(client.find))dlsym(library, "debuginfod_find_debuginfo");
        client.handle = begin();
    }
    client.is_loaded = true;
}

static void ask_library(const char *build_id, char **path) {
    int result = client.find(client.handle, build_id, 0, path);
    if (result >= 0) {
        close(result);
    } else if (result != -ENOENT) {
        client.failure = xstrdup(strerror(-result));
    }
}

/* Returns the last line that the program printed, or NULL if it could not be started. */
static char *run_program(const char *build_id) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        return NULL;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child = 0;
    char *words[] = {PROGRAM, "debuginfo", (char *)build_id, NULL};
    bool started = posix_spawnp(&child, PROGRAM, &actions, NULL, words, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    char *last = started ? xstrdup("") : NULL;
    for (char line[4096]; output != NULL && fgets(line, sizeof line, output) != NULL;) {
        free(last);
        last = xstrdup(text_trim(line));
    }
    output != NULL ? fclose(output) : close(ends[0]);
    if (started) {
        waitpid(child, NULL, 0);
    }
    return last;
}

/* It prints the file's path, or "Server query failed: " and an errno's text, in English whatever the locale. */
static void ask_program(const char *build_id, char **path) {
    char *answer = run_program(build_id);
    if (answer == NULL) {
        client.failure = xstrdup("cannot run " PROGRAM "; install the package debuginfod");
    } else if (access(answer, R_OK) == 0) {
        *path = xstrdup(answer);
    } else if (strstr(answer, "No such file") == NULL) {
        const char *cause = strstr(answer, ": ");
        client.failure = xstrdup(cause != NULL ? cause + 2 : answer);
    }
    free(answer);
}

bool debuginfod_fetch(const char *build_id, char **path, struct error *error) {
    const char *servers = getenv("DEBUGINFOD_URLS");
    *path = NULL;
    if (servers == NULL || servers[strspn(servers, " ")] == '\0') {
        return true;
    }
    if (!client.is_loaded) {
        load_library();
    }
    if (client.failure == NULL) {
        (client.handle != NULL ? ask_library : ask_program)(build_id, path);
    }
    /* The variable itself is left out: a URL can hold a password, and profiles are shared. */
    return client.failure == NULL || fail(error, "cannot ask the servers in DEBUGINFOD_URLS: %s", client.failure);
}
