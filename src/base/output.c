#include "base/output.h"

#include "base/memory.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool cannot_write(const char *path, struct error *error) {
    return fail(error, "cannot write %s: %m", strcmp(path, "-") == 0 ? "standard output" : path);
}

/* A name such as /dev/stdout can lead to a regular file, which its other writers expect to stay the same file. */
static bool is_direct(const char *path) {
    struct stat status;
    return strncmp(path, "/dev/std", 8) == 0 || strncmp(path, "/dev/fd/", 8) == 0 || strncmp(path, "/proc/", 6) == 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode));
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

static mode_t mode_for(const char *path) {
    struct stat status;
    if (stat(path, &status) == 0) {
        return status.st_mode & 0777;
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
    char *name = xformat("%.*s.tally-XXXXXX", (int)(text_file_name(output->target) - output->target), output->target);
    int fd = mkostemp(name, O_CLOEXEC);
    if (fd < 0) {
        free(name);
        return NULL;
    }
    output->temporary = name;
    fchmod(fd, mode_for(output->target));
    return fdopen(fd, "w");
}

bool output_open(struct output *output, const char *path, struct error *error) {
    *output = (struct output){.path = path};
    if (*path == '\0') {
        return fail(error, "the name of an output file is empty");
    }
    output->stream = strcmp(path, "-") == 0 ? stdout : is_direct(path) ? fopen(path, "a") : open_temporary(output);
    if (output->stream == NULL) {
        cannot_write(path, error);
        release(output);
        return false;
    }
    return true;
}

bool output_check(const char *path, struct error *error) {
    struct stat status;
    if (strcmp(path, "-") == 0) {
        return true;
    }
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode)) { /* opening it would wait for its reader, then end it */
        return access(path, W_OK) == 0 || cannot_write(path, error);
    }
    struct output output;
    if (!output_open(&output, path, error)) {
        return false;
    }
    abandon(&output);
    return true;
}

/* The folder that holds the file, or would. */
static bool stat_folder(const char *path, struct stat *status) {
    char *folder = xformat("%.*s.", (int)(text_file_name(path) - path), path);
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

bool output_commit(struct output *output, struct error *error) {
    bool written = !ferror(output->stream);
    written &= (output->stream == stdout ? fflush(stdout) : fclose(output->stream)) == 0;
    if (written && output->temporary != NULL) {
        written = rename(output->temporary, output->target) == 0;
    }
    if (written) {
        free(output->temporary);
        output->temporary = NULL;
    } else {
        cannot_write(output->path, error);
    }
    release(output);
    return written;
}

bool output_finish(struct output *output, bool is_whole, struct error *error) {
    if (!is_whole) {
        abandon(output);
    }
    return is_whole && output_commit(output, error);
}
