#include "base/output.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PARTIAL ".partial"

static bool cannot_write(const char *path, struct error *error) {
    return fail(error, "cannot write %s: %m", strcmp(path, "-") == 0 ? "standard output" : path);
}

/* A file in the folder of `path`. Free it. */
static char *beside(const char *path, const char *name) {
    return xformat("%.*s%s", (int)(text_file_name(path) - path), path, name);
}

/* ---- What may be replaced ---- */

/* A name such as /dev/stdout can lead to a regular file, which its other writers expect to stay the same file. */
bool output_is_direct(const char *path) {
    struct stat status;
    return strcmp(path, "-") == 0 || strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0 ||
           (strncmp(path, "/proc/", 6) == 0 && strstr(path, "/fd/") != NULL) ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
}

static bool is_vacant(const char *path) {
    struct stat status;
    return stat(path, &status) != 0 || (S_ISREG(status.st_mode) && status.st_size == 0);
}

static bool is_of_kind(const char *path, const struct output_kind *kind) {
    size_t size = strlen(kind->mark);
    char *found = xcalloc(size, 1);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool matches =
        fd >= 0 && pread(fd, found, size, (off_t)kind->offset) == (ssize_t)size && memcmp(found, kind->mark, size) == 0;
    if (fd >= 0) {
        close(fd);
    }
    free(found);
    return matches;
}

/* The folder that holds the file, or would. */
static bool stat_folder(const char *path, struct stat *status) {
    char *folder = beside(path, ".");
    bool exists = stat(folder, status) == 0;
    free(folder);
    return exists;
}

bool output_collides(const char *path, const char *other) {
    struct stat first;
    struct stat second;
    if (strcmp(path, "-") == 0 || strcmp(other, "-") == 0) {
        return strcmp(path, other) == 0;
    }
    bool comparable = stat(path, &first) == 0 && stat(other, &second) == 0
                          ? S_ISREG(first.st_mode)
                          : strcmp(text_file_name(path), text_file_name(other)) == 0 && stat_folder(path, &first) &&
                                stat_folder(other, &second);
    return comparable && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

/* ---- The new file ---- */

/* A file with no name leaves nothing behind, even after SIGKILL. macOS and NFS have none. */
static int create_nameless(const char *target) {
    int fd = -1;
#ifdef O_TMPFILE
    char *folder = beside(target, ".");
    if (access("/proc/self/fd", X_OK) == 0) { /* which is how it gets a name */
        fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    }
    free(folder);
#else
    (void)target;
#endif
    return fd;
}

static int create_named(struct output *output) {
    char *name = beside(output->target, "tally-XXXXXX" PARTIAL);
    int fd = mkostemps(name, strlen(PARTIAL), O_CLOEXEC);
    fd >= 0 ? (void)(output->temporary = name) : free(name);
    return fd;
}

/* A link cannot replace a file, so the name is a temporary one, made unique by the inode. */
static bool give_name(struct output *output) {
    struct stat status;
    if (fstat(fileno(output->stream), &status) != 0) {
        return false;
    }
    char *descriptor = xformat("/proc/self/fd/%d", fileno(output->stream));
    char *unique = xformat("tally-%llu" PARTIAL, (unsigned long long)status.st_ino);
    char *name = beside(output->target, unique);
    bool linked = linkat(AT_FDCWD, descriptor, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    linked ? (void)(output->temporary = name) : free(name);
    free(unique);
    free(descriptor);
    return linked;
}

static mode_t mode_for(const char *path) {
    struct stat status;
    if (stat(path, &status) == 0) {
        return status.st_mode & 0666;
    }
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static FILE *open_temporary(struct output *output) {
    if (access(output->path, W_OK) != 0 && errno != ENOENT) {
        return NULL;
    }
    char *resolved = realpath(output->path, NULL);
    output->target = resolved != NULL ? resolved : xstrdup(output->path);
    int fd = create_nameless(output->target);
    if (fd < 0 && (fd = create_named(output)) < 0) {
        return NULL;
    }
    fchmod(fd, mode_for(output->target));
    return fdopen(fd, "w");
}

static void release(struct output *output) {
    if (output->temporary != NULL) {
        unlink(output->temporary);
    }
    free(output->temporary);
    free(output->target);
}

static void abandon(struct output *output) {
    if (output->stream != stdout) {
        fclose(output->stream);
    }
    release(output);
}

static bool begin(struct output *output, const char *path, const struct output_kind *kind, struct error *error) {
    *output = (struct output){.path = path, .kind = kind};
    if (*path == '\0') {
        return fail(error, "the name of an output file is empty");
    }
    output->stream = strcmp(path, "-") == 0   ? stdout
                     : output_is_direct(path) ? fopen(path, "a")
                                              : open_temporary(output);
    if (output->stream == NULL) {
        cannot_write(path, error);
        release(output);
        return false;
    }
    return true;
}

bool output_open(struct output *output, const char *path, const struct output_kind *kind, struct error *error) {
    if (!output_is_direct(path)) {
        interrupt_defer();
    }
    return begin(output, path, kind, error);
}

bool output_check(const char *path, const struct output_kind *kind, struct error *error) {
    struct stat status;
    if (strcmp(path, "-") == 0) {
        return true;
    }
    bool exists = stat(path, &status) == 0;
    if (exists && S_ISFIFO(status.st_mode)) { /* opening it would wait for its reader, then end it */
        return access(path, W_OK) == 0 || cannot_write(path, error);
    }
    if (exists && (S_ISBLK(status.st_mode) || !output_is_direct(path)) && !is_vacant(path) && !is_of_kind(path, kind)) {
        return fail(error, "%s exists and is not %s that tally wrote; give the output another name, or remove it", path,
                    kind->name);
    }
    struct output output;
    if (!begin(&output, path, kind, error)) {
        return false;
    }
    abandon(&output);
    return true;
}

/* ---- Putting it in place ---- */

static bool move_to(struct output *output, const char *path, struct error *error) {
    if (rename(output->temporary, path) != 0) {
        return cannot_write(output->path, error);
    }
    free(output->temporary);
    output->temporary = NULL;
    return true;
}

static bool move_aside(struct output *output, const char *reason, struct error *error) {
    char *aside = NULL;
    struct stat status;
    for (unsigned number = 1; aside == NULL || lstat(aside, &status) == 0; number++) {
        free(aside);
        aside = xformat("%s.%u", output->path, number);
    }
    if (move_to(output, aside, error)) {
        fail(error, "%s is left as it was, since %s; the output is in %s", output->path, reason, aside);
    }
    free(aside);
    return false;
}

/* The run may have made a file of that name since output_check(). */
static bool put_in_place(struct output *output, struct error *error) {
    const char *reason = is_vacant(output->target)                  ? NULL
                         : is_of_kind(output->target, output->kind) ? output->keep_earlier
                                                                    : "something else has written it";
    return reason == NULL ? move_to(output, output->target, error) : move_aside(output, reason, error);
}

bool output_commit(struct output *output, struct error *error) {
    bool is_nameless = output->target != NULL && output->temporary == NULL;
    bool ok = (fflush(output->stream) == 0 && !ferror(output->stream) && (!is_nameless || give_name(output))) ||
              cannot_write(output->path, error);
    if (output->stream != stdout && fclose(output->stream) != 0 && ok) {
        ok = cannot_write(output->path, error);
    }
    ok = ok && (output->target == NULL || put_in_place(output, error));
    release(output);
    return ok;
}

bool output_finish(struct output *output, bool is_whole, struct error *error) {
    if (!is_whole) {
        abandon(output);
    }
    return is_whole && output_commit(output, error);
}
