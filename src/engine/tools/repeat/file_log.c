/* Logs the names that the program looks for, writes and removes. From the logs of two runs, the collector can tell
 * whether one found what the other left behind. */
#include "engine/runtime/sys.h"
#include "engine/tools/repeat/syscalls.h"
#include "engine/tools/repeat/task.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static void append(const struct stat *folder, const char *name, enum counts_file_action action) {
    uint32_t hash = 0;
    for (; *name != '\0'; name++) {
        hash = (hash ^ (uint8_t)*name) * 16777619 + 1;
    }
    uint64_t index = __atomic_fetch_add(&repeat.run->log.file_use_count, 1, __ATOMIC_RELAXED);
    if (index < COUNTS_MOST_FILE_USES) {
        repeat.run->log.file_uses[index] =
            (struct counts_file_use){folder->st_ino ^ folder->st_dev << 44, hash, action};
    }
}

/* A name in a folder that does not exist is logged as the first folder that is missing. Destroys `path`. */
static void append_path(int base, struct text *path, enum counts_file_action action) {
    for (size_t end = path->length; end > 0;) {
        while (end > 0 && path->bytes[end - 1] == '/') {
            end--;
        }
        path->bytes[end] = '\0';
        while (end > 0 && path->bytes[end - 1] != '/') {
            end--;
        }
        struct stat folder;
        char first = path->bytes[end];
        path->bytes[end] = '\0';
        long result = sys(SYS_newfstatat, base, path->bytes, &folder, AT_EMPTY_PATH);
        path->bytes[end] = first;
        if (result == 0 && first != '\0') {
            append(&folder, path->bytes + end, action);
            return;
        }
    }
}

void file_log_listing(int fd) {
    struct stat folder;
    if (ledger.settings.repeat.logs_files && sys(SYS_fstat, fd, &folder) == 0) {
        append(&folder, "", FILE_LOOKED_FOR);
    }
}

static enum counts_file_action action_of_open(uint64_t flags) {
    if ((flags & O_TMPFILE) == O_TMPFILE || (flags & (O_ACCMODE | O_CREAT)) == O_RDONLY) {
        return FILE_LOOKED_FOR;
    }
    return (flags & O_ACCMODE) == O_WRONLY || (flags & O_TRUNC) ? FILE_WRITTEN : FILE_UPDATED;
}

static enum counts_file_action action_of(const struct syscall *call, int index) {
    switch (call->number) {
    case SYS_openat:
    case SYS_openat2:
        return action_of_open(files_open_flags(call));
    case SYS_truncate:
    case SYS_mkdirat:
    case SYS_mknodat:
        return FILE_WRITTEN;
    case SYS_linkat:
    case SYS_symlinkat:
        return index == 0 ? FILE_LOOKED_FOR : FILE_WRITTEN;
    case SYS_renameat:
    case SYS_renameat2:
        return index == 0 ? FILE_REMOVED : FILE_WRITTEN;
    case SYS_unlinkat:
        return FILE_REMOVED;
    default:
        return FILE_LOOKED_FOR;
    }
}

/* The home folder is new in every run, and what is in these others is not kept in files. */
static bool is_lasting(const char *path) {
    return !starts_with(path, ledger.settings.repeat.home) && !starts_with(path, "/proc/") &&
           !starts_with(path, "/sys/") && (!starts_with(path, "/dev/") || starts_with(path, "/dev/shm/"));
}

void file_log_before(struct used_path *used, const struct syscall *call, int index) {
    struct stat status;
    used->action = action_of(call, index);
    if ((used->action == FILE_WRITTEN || used->action == FILE_UPDATED) &&
        sys(SYS_newfstatat, used->base, used->path.bytes, &status, 0) == -ENOENT) {
        used->action = FILE_CREATED;
    }
}

void file_log_after(struct used_path *used, long result) {
    if (ledger.settings.repeat.logs_files && is_lasting(used->path.bytes)) {
        append_path(used->base, &used->path, result < 0 ? FILE_LOOKED_FOR : used->action);
    }
}
