/* System calls on paths: /proc/self/exe must be the program and not the engine, and some files tell of JIT code. */
#include "engine/jit.h"
#include "engine/linux/guest.h"
#include "engine/linux/maps.h"
#include "engine/linux/sys.h"
#include "engine/linux/syscall.h"
#include "engine/util/lock.h"

#include <fcntl.h>
#include <string.h>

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

bool files_is_own(const char *path, const char *entry) {
    if (!starts_with(path, "/proc/") || strcmp(last_component(path), entry) != 0) {
        return false;
    }
    path += strlen("/proc/");
    return starts_with(path, "self/") || starts_with(path, "thread-self/") ||
           (long)parse_number(&path, 10) == sys(SYS_getpid);
}

const char *files_resolve(const char *path) {
    return executable.length != 0 && files_is_own(path, "exe") ? executable.bytes : path;
}

static uint64_t *path_argument(struct syscall *call) {
    return &call->arguments[call->number != SYS_open && call->number != SYS_readlink && call->number != SYS_stat];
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
    *argument = (uintptr_t)(flags & O_NOFOLLOW ? path.bytes : files_resolve(path.bytes));
    long fd = syscall_forward(call);
    if (fd >= 0 && (flags & O_ACCMODE) != O_RDONLY) {
        engine_lock();
        if (files_is_own(path.bytes, "mem")) {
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
    if (capacity <= 0 || !guest_read_text(&path, argument[0]) || files_resolve(path.bytes) == path.bytes) {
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
        *argument = (uintptr_t)files_resolve(path.bytes);
    }
    return syscall_forward(call);
}
