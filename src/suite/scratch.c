#include "suite/scratch.h"

#include "base/folder.h"
#include "base/interrupt.h"
#include "base/memory.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

bool scratch_open(struct scratch *scratch, struct error *error) {
    const char *parent = getenv("TMPDIR");
    parent = parent != NULL && *parent != '\0' ? parent : P_tmpdir;
    char *folder = arena_format(&scratch->arena, "%s/tally-XXXXXX", parent);
    char real[PATH_MAX];
    interrupt_defer();
    if (mkdtemp(folder) == NULL) {
        return fail(error, "cannot make a folder in %s: %m; set TMPDIR", parent);
    }
    scratch->folder = arena_text(&scratch->arena, realpath(folder, real) != NULL ? real : folder);
    return true;
}

const char *scratch_path(struct scratch *scratch, const char *name) {
    return arena_format(&scratch->arena, "%s/%s", scratch->folder, name);
}

int scratch_file(const struct scratch *scratch, struct error *error) {
    char *path = xformat("%s/file-XXXXXX", scratch->folder);
    int fd = mkostemp(path, O_CLOEXEC | O_APPEND);
    fd >= 0 ? (void)unlink(path) : (void)fail(error, "cannot make a file in %s: %m", scratch->folder);
    free(path);
    return fd;
}

void scratch_close(struct scratch *scratch) {
    if (scratch->folder != NULL) {
        folder_remove(scratch->folder);
    }
    arena_free(&scratch->arena);
    scratch->folder = NULL;
}

char *file_contents(int fd, size_t *size) {
    off_t end = lseek(fd, 0, SEEK_END);
    char *bytes = xcalloc(end > 0 ? end + 1 : 1, 1);
    off_t done = 0;
    for (ssize_t got; done < end && (got = pread(fd, bytes + done, end - done, done)) > 0;) {
        done += got;
    }
    if (size != NULL) {
        *size = done;
    }
    return bytes;
}
