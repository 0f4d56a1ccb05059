#include "suite/checkout.h"

#include "base/folder.h"
#include "base/memory.h"
#include "suite/bare.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SUBMODULE_MODE "160000 commit "

bool repository_find(struct repository *repository, const char *folder, struct error *error) {
    struct arena *arena = &repository->arena;
    return (repository->root = bare_git(arena, folder, error, "rev-parse", "--show-toplevel", NULL)) != NULL &&
           (repository->prefix = bare_git(arena, folder, error, "rev-parse", "--show-prefix", NULL)) != NULL;
}

void repository_free(struct repository *repository) {
    arena_free(&repository->arena);
}

const char *repository_commit(struct repository *repository, const char *revision, struct error *error) {
    struct arena *arena = &repository->arena;
    const char *commit = bare_git(arena, repository->root, error, "rev-parse", "--verify", "--quiet",
                                  "--end-of-options", arena_format(arena, "%s^{commit}", revision), NULL);
    if (commit == NULL) {
        fail(error, "'%s' is not a commit of the repository in %s; a shallow clone may have to fetch it", revision,
             repository->root);
    }
    return commit;
}

bool repository_has_changes(struct repository *repository) {
    struct error ignored;
    const char *changes = bare_git(&repository->arena, repository->root, &ignored, "--no-optional-locks", "status",
                                   "--porcelain", "--untracked-files=no", NULL);
    return changes == NULL || *changes != '\0';
}

/* ---- Files ---- */

static bool copy_contents(const char *from, const char *to, const struct stat *status, struct timespec date) {
    int in = open(from, O_RDONLY | O_CLOEXEC);
    int out = in >= 0 ? open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, (status->st_mode & 0777) | S_IWUSR) : -1;
    ssize_t sent = -1;
    while (out >= 0 && (sent = sendfile(out, in, NULL, 1 << 30)) > 0) {
    }
    bool ok = sent == 0 && futimens(out, (struct timespec[]){date, date}) == 0;
    int cause = errno;
    close(in);
    close(out);
    errno = cause;
    return ok;
}

static bool copy_link(const char *from, const char *to) {
    char target[PATH_MAX] = {0};
    return readlink(from, target, sizeof target - 1) >= 0 && (symlink(target, to) == 0 || errno == EEXIST);
}

/* A file that is gone, or that is a socket or a pipe, is left out. */
static bool copy_file(const char *from, const char *to, struct timespec date, struct error *error) {
    struct stat status;
    if (lstat(from, &status) != 0 || !(S_ISREG(status.st_mode) || S_ISLNK(status.st_mode))) {
        return true;
    }
    return (folder_make_parents(to) &&
            (S_ISLNK(status.st_mode) ? copy_link(from, to) : copy_contents(from, to, &status, date))) ||
           fail(error, "cannot copy %s: %m", from);
}

static bool write_file(const char *path, const char *text, struct error *error) {
    FILE *file = fopen(path, "we");
    return (file != NULL && (fprintf(file, "%s%s", text, *text != '\0' ? "\n" : ""), fclose(file) == 0)) ||
           fail(error, "cannot write %s: %m", path);
}

/* ---- Trees ---- */

static const char *git_path(struct arena *arena, const char *root, const char *name, struct error *error) {
    const char *path = bare_git(arena, root, error, "rev-parse", "--git-path", name, NULL);
    return path == NULL || *path == '/' ? path : arena_format(arena, "%s/%s", root, path);
}

/* Builds may ask for `git describe`, so the copy has the history and the tags. */
static bool borrow_repository(struct arena *arena, const char *root, const char *copy, struct error *error) {
    const char *objects = git_path(arena, root, "objects", error);
    const char *shallow = git_path(arena, root, "shallow", error);
    const char *tags =
        bare_git(arena, root, error, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags", NULL);
    const char *format = bare_git(arena, root, error, "rev-parse", "--show-object-format", NULL);
    return objects != NULL && shallow != NULL && tags != NULL && format != NULL &&
           bare_git(arena, NULL, error, "init", "--quiet", "--template=", "--object-format", format, copy, NULL) &&
           write_file(arena_format(arena, "%s/.git/objects/info/alternates", copy), objects, error) &&
           write_file(arena_format(arena, "%s/.git/packed-refs", copy), tags, error) &&
           copy_file(shallow, arena_format(arena, "%s/.git/shallow", copy), (struct timespec){.tv_nsec = UTIME_NOW},
                     error);
}

static bool is_repository(struct arena *arena, const char *folder) {
    return access(arena_format(arena, "%s/.git", folder), F_OK) == 0;
}

/* A submodule that the user has not checked out stays empty, as theirs is. */
static bool copy_commit(struct arena *arena, const char *root, const char *commit, const char *copy,
                        struct error *error) {
    char *entry = NULL;
    bool ok = borrow_repository(arena, root, copy, error) &&
              bare_git(arena, copy, error, "-c", "core.hooksPath=/dev/null", "checkout", "--quiet", "--detach", commit,
                       NULL) != NULL &&
              (entry = bare_git(arena, copy, error, "ls-tree", "-r", "-z", commit, NULL)) != NULL;
    for (char *next = NULL; ok && *entry != '\0'; entry = next) {
        next = entry + strlen(entry) + 1;
        if (strncmp(entry, SUBMODULE_MODE, strlen(SUBMODULE_MODE)) == 0) {
            char *path = entry + strlen(SUBMODULE_MODE);
            const char *own_commit = strsep(&path, "\t");
            const char *own_root = arena_format(arena, "%s/%s", root, path);
            ok = !is_repository(arena, own_root) ||
                 copy_commit(arena, own_root, own_commit, arena_format(arena, "%s/%s", copy, path), error) ||
                 fail_within(error, "the submodule %s", path);
        }
    }
    return ok;
}

/* All files get one date, so that `make` generates nothing again that is checked in. It is the present, or a build
 * folder outside the tree, as CARGO_TARGET_DIR may be, would seem up to date with the other version's programs. */
static bool copy_working_tree(struct arena *arena, const char *root, const char *copy, struct timespec date,
                              struct error *error) {
    struct error ignored;
    const char *head = bare_git(arena, root, &ignored, "rev-parse", "--verify", "--quiet", "HEAD", NULL);
    const char *name = NULL;
    bool ok =
        borrow_repository(arena, root, copy, error) &&
        (head == NULL || (write_file(arena_format(arena, "%s/.git/HEAD", copy), head, error) &&
                          bare_git(arena, copy, error, "read-tree", head, NULL) != NULL)) &&
        (name = bare_git(arena, root, error, "ls-files", "-z", "--cached", "--others", "--exclude-standard", NULL));
    for (; ok && *name != '\0'; name += strlen(name) + 1) {
        const char *from = arena_format(arena, "%s/%s", root, name), *to = arena_format(arena, "%s/%s", copy, name);
        struct stat status;
        bool is_nested = lstat(from, &status) == 0 && S_ISDIR(status.st_mode) && is_repository(arena, from);
        ok = is_nested ? copy_working_tree(arena, from, to, date, error) : copy_file(from, to, date, error);
    }
    return ok;
}

bool repository_copy(struct repository *repository, const char *commit, const char *copy, struct error *error) {
    /* A hook has these set, and they would turn git in the copy, and in its build, on the user's own repository. */
    static const char *const locations[] = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR",
                                            "GIT_OBJECT_DIRECTORY"};
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        unsetenv(locations[i]);
    }
    struct arena arena = {0};
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now); /* as the kernel dates files */
    bool ok = commit != NULL ? copy_commit(&arena, repository->root, commit, copy, error)
                             : copy_working_tree(&arena, repository->root, copy, now, error);
    arena_free(&arena);
    return ok;
}
