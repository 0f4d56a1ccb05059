/* /proc/self/exe must be the program and not the engine. */
#include "engine/linux/files.h"

#include "engine/linux/filters.h"
#include "engine/linux/maps.h"
#include "engine/linux/own_maps.h"
#include "engine/record/collector.h"
#include "engine/runtime/guest.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

const char *files_path_of(int fd, struct text *path) {
    struct text link;
    text_set(&link, OWN_PROC "/fd/");
    long size =
        sys(SYS_readlinkat, AT_FDCWD, text_add_number(&link, (uint32_t)fd), path->bytes, sizeof path->bytes - 1);
    path->length = size > 0 ? size : 0;
    path->bytes[path->length] = '\0';
    return path->bytes;
}

static bool skip(const char **cursor, const char *prefix) {
    bool found = starts_with(*cursor, prefix);
    *cursor += found ? strlen(prefix) : 0;
    return found;
}

bool files_is_own(const char *path, const char *entry) {
    if (strcmp(last_component(path), entry) != 0 || !skip(&path, "/proc/") ||
        !(skip(&path, "self") || skip(&path, "thread-self") || (long)parse_number(&path, 10) == sys(SYS_getpid))) {
        return false;
    }
    if (skip(&path, "/task/")) {
        parse_number(&path, 10);
    }
    return skip(&path, "/") && strcmp(path, entry) == 0;
}

/* The same for any other way there, such as from a descriptor of /proc/self. */
static bool leads_to_own(int folder, const char *path, const char *own_path) {
    const char *entry = last_component(own_path);
    struct stat found;
    struct stat own;
    return strcmp(last_component(path), entry) == 0 &&
           (files_is_own(path, entry) || (sys(SYS_newfstatat, folder, path, &found, AT_SYMLINK_NOFOLLOW) == 0 &&
                                          sys(SYS_newfstatat, AT_FDCWD, own_path, &own, AT_SYMLINK_NOFOLLOW) == 0 &&
                                          found.st_dev == own.st_dev && found.st_ino == own.st_ino));
}

/* A file that has lost its name, or never had one, is still open in the collector. */
bool files_resolve(int folder, struct text *path, int *borrowed) {
    enum { OUT_OF_THE_WAY = 512 }; /* of the descriptor that an open should return */
    struct stat status;
    const struct stat *own = &process.executable_status;
    *borrowed = -1;
    if (!leads_to_own(folder, path->bytes, "/proc/self/exe") || sys_access(OWN_PROC, F_OK) != 0) {
        return false;
    }
    text_set(path, process.executable.bytes);
    if (sys_stat(path->bytes, &status) == 0 && status.st_dev == own->st_dev && status.st_ino == own->st_ino) {
        return true;
    }
    int fd = collector_ask_program(own->st_dev, own->st_ino);
    if (fd >= 0) {
        int moved = (int)sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, OUT_OF_THE_WAY);
        *borrowed = moved >= 0 ? moved : fd;
        files_give_back(moved >= 0 ? fd : -1);
        text_set(path, OWN_PROC "/fd/");
        text_add_number(path, (uint32_t)*borrowed);
    }
    return true;
}

void files_give_back(int borrowed) {
    if (borrowed >= 0) {
        sys(SYS_close, borrowed);
    }
}

uint64_t files_open_flags(const struct syscall *call) {
    uint64_t flags = call->arguments[2];
    return call->number != SYS_openat2 || guest_read(&flags, call->arguments[2], sizeof flags) ? flags : 0;
}

/* These calls all begin with a folder and a path. */

static long forward_resolved(struct syscall *call, struct text *path) {
    int borrowed = -1;
    struct syscall resolved = *call;
    if (files_resolve((int)call->arguments[0], path, &borrowed)) {
        resolved.arguments[1] = (uintptr_t)path->bytes;
    }
    long result = syscall_forward(&resolved);
    files_give_back(borrowed);
    return result;
}

long filter_open(struct syscall *call) {
    int folder = (int)call->arguments[0];
    struct text path;
    if (!guest_read_text(&path, call->arguments[1])) {
        return syscall_forward(call);
    }
    uint64_t flags = files_open_flags(call);
    long fd = flags & O_NOFOLLOW ? syscall_forward(call) : forward_resolved(call, &path);
    if (fd >= 0 && (flags & O_ACCMODE) != O_RDONLY && leads_to_own(folder, path.bytes, "/proc/self/mem")) {
        engine_lock();
        maps_distrust_protection();
        engine_unlock();
    }
    if (fd >= 0 && !(flags & (O_ACCMODE | O_PATH)) && leads_to_own(folder, path.bytes, "/proc/self/maps")) {
        own_maps_replace((int)fd);
    }
    if (fd >= 0 && strcmp(last_component(path.bytes), "userfaultfd") == 0) {
        engine_lock();
        process.changes_may_wait = true;
        engine_unlock();
    }
    return fd;
}

long filter_readlink(struct syscall *call) {
    const uint64_t *a = call->arguments;
    int capacity = (int)a[3], borrowed = -1;
    struct text path;
    if (capacity <= 0 || !guest_read_text(&path, a[1]) || !files_resolve((int)a[0], &path, &borrowed)) {
        return syscall_forward(call);
    }
    if (borrowed >= 0) {
        files_path_of(borrowed, &path);
    }
    files_give_back(borrowed);
    size_t size = path.length < (size_t)capacity ? path.length : (size_t)capacity;
    return guest_write(a[2], path.bytes, size) ? (long)size : -EFAULT;
}

long filter_stat(struct syscall *call) {
    const uint64_t *a = call->arguments;
    struct text path;
    bool follows = a[1] != 0 && !(a[call->number == SYS_statx ? 2 : 3] & AT_SYMLINK_NOFOLLOW);
    return follows && guest_read_text(&path, a[1]) ? forward_resolved(call, &path) : syscall_forward(call);
}
