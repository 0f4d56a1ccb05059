#include "base/folder.h"

#include "base/memory.h"

#include <errno.h>
#include <ftw.h>
#include <string.h>
#include <sys/stat.h>

enum { OPEN_FOLDERS = 8 };

bool folder_make_parents(const char *path) {
    char *copy = xstrdup(path);
    bool ok = true;
    for (char *slash = copy; ok && *slash != '\0' && (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        ok = mkdir(copy, 0777) == 0 || errno == EEXIST;
    }
    free(copy);
    return ok;
}

/* A folder that may not be written cannot be emptied, and one that may not be read is not walked. */
static int unlock_folder(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)place;
    bool locked = (kind == FTW_D || kind == FTW_DNR) && (status->st_mode & S_IRWXU) != S_IRWXU;
    if (locked && chmod(path, S_IRWXU) == 0 && kind == FTW_DNR) {
        nftw(path, unlock_folder, OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
    }
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path) {
    nftw(path, unlock_folder, OPEN_FOLDERS, FTW_PHYS | FTW_MOUNT);
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
