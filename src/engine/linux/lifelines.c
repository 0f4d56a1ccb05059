/* Keeps the program from seeing or closing the lifelines of record/collector.h. */
#include "engine/linux/lifelines.h"

#include "engine/linux/filters.h"
#include "engine/record/collector.h"
#include "engine/runtime/lock.h"
#include "engine/runtime/sys.h"

#include <dirent.h>
#include <string.h>

bool lifelines_tie(void) {
    engine_lock();
    bool is_new = collector_tie_lifelines();
    syscall_divert_for(filter_lifelines);
    engine_unlock();
    return is_new;
}

void lifelines_inherit(const struct counts_lifeline *lifelines) {
    if (collector_inherit_lifelines(lifelines)) {
        syscall_divert_for(filter_lifelines);
    }
}

static long close_around(const struct syscall *call, uint32_t first, uint32_t last) {
    for (int i = 0; i < COUNTS_SOCKETS; i++) {
        int fd = collector_lifeline(i);
        if (fd >= 0 && first <= (uint32_t)fd && (uint32_t)fd <= last) {
            long result = first < (uint32_t)fd ? close_around(call, first, fd - 1) : 0;
            return result == 0 && (uint32_t)fd < last ? close_around(call, fd + 1, last) : result;
        }
    }
    struct syscall part = *call;
    part.arguments[0] = first;
    part.arguments[1] = last;
    return syscall_force(&part);
}

/* As those of /proc/self/fd do. */
static bool entry_leads_to(int folder, const char *name, int fd) {
    struct stat found, wanted;
    return sys(SYS_newfstatat, folder, name, &found, 0) == 0 && sys(SYS_fstat, fd, &wanted) == 0 &&
           found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino;
}

long lifelines_hide(int folder, char *entries, long size) {
    for (long at = 0; at < size;) {
        const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
        const char *name = entry->d_name;
        long length = entry->d_reclen;
        int fd = (int)parse_number(&name, 10);
        if (*name == '\0' && collector_is_lifeline(fd) && entry_leads_to(folder, entry->d_name, fd)) {
            size -= length;
            memmove(entries + at, entries + at + length, size - at);
        } else {
            at += length;
        }
    }
    return size;
}

static long list_folder(struct syscall *call) {
    for (;;) {
        long size = syscall_forward(call);
        long rest = size > 0 ? lifelines_hide((int)call->arguments[0], (char *)call->arguments[1], size) : size;
        if (size <= 0 || rest != 0) {
            return rest;
        }
    }
}

long filter_lifelines(struct syscall *call) {
    const uint64_t *a = call->arguments;
    switch (call->number) {
    case SYS_close_range:
        return close_around(call, a[0], a[1]);
    case SYS_getdents64:
        return list_folder(call);
    case SYS_dup3:
    case OLD_DUP2:
        collector_move_lifeline((int)a[1]);
        break;
    default:
        break;
    }
    return collector_is_lifeline((int)a[0]) ? -EBADF : syscall_forward(call);
}

long filter_landlock(struct syscall *call) {
    lifelines_tie();
    return syscall_forward(call);
}
