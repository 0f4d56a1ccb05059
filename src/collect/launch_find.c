/* From a command's name to the file to execute. */
#include "base/memory.h"
#include "collect/launch.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

static char shell[] = "/bin/sh";

/* 0, or an errno that says why not. */
static int check_executable(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) {
        return errno;
    }
    if (!S_ISREG(status.st_mode)) {
        return S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    }
    return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) == 0 ? 0 : errno;
}

static bool refuse(const char *path, int cause, struct error *error) {
    bool lacks_mode = cause == EACCES && access(path, F_OK) == 0;
    fail(error, "cannot run %s: %s%s", path, strerror(cause), lacks_mode ? " (it is not an executable file)" : "");
    error->status = cause == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    return false;
}

static char *search_path(const char *name, struct error *error) {
    const char *folders = getenv("PATH");
    fail(error, "%s: command not found%s", name,
         check_executable(name) == 0 ? "; to run the one here, put ./ first" : "");
    error->status = STATUS_NOT_FOUND;
    for (const char *folder = folders ? folders : "/bin:/usr/bin", *end = NULL; name[0] != '\0'; folder = end + 1) {
        end = folder + strcspn(folder, ":");
        char *path = end == folder ? xformat("./%s", name) : xformat("%.*s/%s", (int)(end - folder), folder, name);
        int cause = check_executable(path);
        if (cause == 0) {
            return path;
        }
        if (cause == EACCES && error->status == STATUS_NOT_FOUND && access(path, F_OK) == 0) {
            refuse(path, cause, error);
        }
        free(path);
        if (*end == '\0') {
            break;
        }
    }
    return NULL;
}

/* A file cut short within the ELF magic is a damaged program, not a script. */
static bool needs_shell(const char *path) {
    char start[SELFMAG];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return false;
    }
    ssize_t size = read(fd, start, sizeof start);
    close(fd);
    return size == 0 || (size > 0 && memcmp(start, ELFMAG, size) != 0 && (size < 2 || memcmp(start, "#!", 2) != 0));
}

bool program_find(struct program *program, char *const *command, struct error *error) {
    *program = (struct program){0};
    if (strchr(command[0], '/') == NULL) {
        program->path = search_path(command[0], error);
    } else {
        int cause = check_executable(command[0]);
        program->path = cause == 0 || refuse(command[0], cause, error) ? xstrdup(command[0]) : NULL;
    }
    if (program->path == NULL) {
        return false;
    }
    if (needs_shell(program->path)) {
        arrput(program->arguments, shell);
        arrput(program->arguments, program->path);
        program->path = shell;
        command++;
    }
    do {
        arrput(program->arguments, *command);
    } while (*command++ != NULL);
    return true;
}

void program_free(struct program *program) {
    free(program->path == shell ? program->arguments[1] : program->path);
    arrfree(program->arguments);
}

char *companion_find(const char *name, struct error *error) {
    static const char *const places[] = {"", "/../libexec/tally"};
    char folder[PATH_MAX] = {0};
    if (readlink("/proc/self/exe", folder, sizeof folder - 1) < 0 &&
        realpath((const char *)getauxval(AT_EXECFN), folder) == NULL) {
        fail(error, "cannot find %s, since tally's own path is unknown: %m; mount /proc", name);
        return NULL;
    }
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        char *path = xformat("%s%s/%s", folder, places[i], name);
        if (access(path, F_OK) == 0) { /* an installed library is not executable on Debian */
            return path;
        }
        free(path);
    }
    fail(error, "cannot find %s in %s or %s%s; build or install tally again", name, folder, folder, places[1]);
    return NULL;
}
