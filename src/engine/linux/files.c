/* System calls on paths: /proc/self/exe must be the program and not the engine, and some files tell of JIT code. */
#include "engine/jit.h"
#include "engine/linux/guest.h"
#include "engine/linux/maps.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/util/lock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

static struct text executable;

const char *files_path_of(int fd, struct text *path) {
    struct text link;
    text_set(&link, OWN_PROC "/fd/");
    long size = sys(SYS_readlink, text_add_number(&link, (uint32_t)fd), path->bytes, sizeof path->bytes - 1);
    path->length = size > 0 ? size : 0;
    path->bytes[path->length] = '\0';
    return path->bytes;
}

void files_set_executable(int fd) {
    files_path_of(fd, &executable);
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

const char *files_resolve(int folder, const char *path) {
    return executable.length != 0 && leads_to_own(folder, path, "/proc/self/exe") ? executable.bytes : path;
}

static uint64_t *path_argument(struct syscall *call) {
    return &call->arguments[call->number != SYS_open && call->number != SYS_readlink && call->number != SYS_stat];
}

static int folder_of(struct syscall *call) {
    return path_argument(call) == call->arguments ? AT_FDCWD : (int)call->arguments[0];
}

long hook_open(struct syscall *call) {
    uint64_t *argument = path_argument(call);
    struct text path;
    if (!guest_read_text(&path, *argument)) {
        return syscall_forward(call);
    }
    uint64_t flags = argument[1];
    if (call->number == SYS_openat2) {
        guest_read(&flags, argument[1], sizeof flags);
    }
    *argument = (uintptr_t)(flags & O_NOFOLLOW ? path.bytes : files_resolve(folder_of(call), path.bytes));
    long fd = syscall_forward(call);
    if (fd >= 0 && (flags & O_ACCMODE) != O_RDONLY) {
        engine_lock();
        if (leads_to_own(folder_of(call), path.bytes, "/proc/self/mem")) {
            maps_distrust_protection();
        }
        jit_file_opened(path.bytes, (int)fd);
        engine_unlock();
    }
    return fd;
}

long hook_readlink(struct syscall *call) {
    const uint64_t *argument = path_argument(call);
    int capacity = (int)argument[2];
    struct text path;
    if (capacity <= 0 || !guest_read_text(&path, argument[0]) ||
        files_resolve(folder_of(call), path.bytes) == path.bytes) {
        return syscall_forward(call);
    }
    size_t size = executable.length < (size_t)capacity ? executable.length : (size_t)capacity;
    return guest_write(argument[1], executable.bytes, size) ? (long)size : -EFAULT;
}

long hook_stat(struct syscall *call) {
    uint64_t *argument = path_argument(call);
    uint64_t flags = call->number == SYS_statx        ? call->arguments[2]
                     : call->number == SYS_newfstatat ? call->arguments[3]
                                                      : 0;
    struct text path;
    if (*argument != 0 && !(flags & AT_SYMLINK_NOFOLLOW) && guest_read_text(&path, *argument)) {
        *argument = (uintptr_t)files_resolve(folder_of(call), path.bytes);
    }
    return syscall_forward(call);
}
