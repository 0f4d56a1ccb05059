#include "collect/sample/files.h"

#include "base/text.h"
#include "lib/ticks.h"

#include <elf.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#define DELETED " (deleted)"

bool is_deleted(const struct code_mapping *mapping) {
    return fnmatch("*" DELETED, mapping->path, 0) == 0;
}

bool is_jitdump(const struct code_mapping *mapping) {
    return fnmatch("jit-[0-9]*.dump", text_file_name(mapping->path), 0) == 0;
}

/* A deleted file that is shared is only memory: a JIT maps one twice, to write and to execute. */
static bool is_anonymous(const struct code_mapping *mapping) {
    static const char *const starts[] = {"//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (strncmp(mapping->path, starts[i], strlen(starts[i])) == 0) {
            return true;
        }
    }
    return mapping->path[0] != '/' || (mapping->is_shared && is_deleted(mapping));
}

/* Every 64-bit process has the same one as tally. Its section headers come last. */
static struct code_image *vdso_image(struct code_images *images) {
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    return header == NULL ? NULL
                          : code_image_of_vdso(images, header, header->e_shoff + header->e_shnum * header->e_shentsize);
}

/* On overlay and btrfs file systems, the device of a mapping is not that of its file, and inodes cannot be compared. */
static bool is_as_mapped(const struct stat *file, const struct code_mapping *mapping, uint64_t time) {
    uint64_t now = tally_clock_ns(CLOCK_REALTIME), mapped = time + now - tally_clock_ns(CLOCK_MONOTONIC);
    uint64_t changed = tally_timespec_ns(file->st_ctim); /* one in the future is by another clock, and says nothing */
    bool rewritten = tally_timespec_ns(file->st_mtim) > mapped && changed > mapped && changed <= now;
    return !rewritten && (file->st_dev != mapping->device || file->st_ino == mapping->inode);
}

/* In a container the same path is another file, so the process's own root comes first. A file that has been deleted or
 * replaced can still be reached through the process. Returns a descriptor, or -1. */
static int open_mapped(pid_t pid, const struct code_mapping *mapping, uint64_t time, struct stat *file) {
    enum { BY_NAME = 2 };
    char *paths[] = {xformat("/proc/%d/root%s", pid, mapping->path), xstrdup(mapping->path),
                     xformat("/proc/%d/exe", pid),
                     xformat("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, mapping->start, mapping->end)};
    int fd = -1;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (fd < 0 && stat(paths[i], file) == 0 && S_ISREG(file->st_mode) && is_as_mapped(file, mapping, time) &&
            (i < BY_NAME || file->st_ino == mapping->inode)) {
            fd = open(paths[i], O_RDONLY | O_CLOEXEC);
        }
        free(paths[i]);
    }
    return fd;
}

struct code_image *image_of_mapping(struct code_images *images, pid_t pid, const struct code_mapping *mapping,
                                    uint64_t time) {
    if (is_anonymous(mapping)) {
        return strcmp(mapping->path, "[vdso]") == 0 && mapping->start > UINT32_MAX ? vdso_image(images) : NULL;
    }
    struct stat file;
    struct counts_mapping identity = {.device = mapping->device, .inode = mapping->inode};
    int fd = open_mapped(pid, mapping, time, &file);
    if (fd >= 0) {
        identity = (struct counts_mapping){.device = file.st_dev,
                                           .inode = file.st_ino,
                                           .size = file.st_size,
                                           .modified_ns = tally_timespec_ns(file.st_mtim)};
    }
    char *path =
        xformat("%.*s", (int)(strlen(mapping->path) - (is_deleted(mapping) ? strlen(DELETED) : 0)), mapping->path);
    struct code_image *image = code_image_of_file(images, &identity, path, fd);
    free(path);
    if (fd >= 0) {
        close(fd);
    }
    return image;
}
