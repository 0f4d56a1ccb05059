#include "collect/sample_files.h"

#include "base/text.h"
#include "lib/ticks.h"

#include <elf.h>
#include <fnmatch.h>
#include <sys/auxv.h>
#include <sys/stat.h>

bool is_jitdump(const struct code_mapping *mapping) {
    return fnmatch("jit-[0-9]*.dump", text_file_name(mapping->path), 0) == 0;
}

static bool is_anonymous(const char *path) {
    static const char *const starts[] = {"//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (strncmp(path, starts[i], strlen(starts[i])) == 0) {
            return true;
        }
    }
    return path[0] != '/';
}

/* Every 64-bit process has the same one as tally. Its section headers come last. */
static struct code_image *vdso_image(struct code_images *images) {
    const Elf64_Ehdr *header = (const void *)getauxval(AT_SYSINFO_EHDR);
    return header == NULL ? NULL
                          : code_image_of_vdso(images, header, header->e_shoff + header->e_shnum * header->e_shentsize);
}

static uint64_t nanoseconds(struct timespec time) {
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* On overlay and btrfs file systems, the device of a mapping is not that of its file, and inodes cannot be compared. */
static bool is_as_mapped(const struct stat *file, const struct code_mapping *mapping, uint64_t time) {
    uint64_t mapped = time + tally_clock_ns(CLOCK_REALTIME) - tally_clock_ns(CLOCK_MONOTONIC);
    bool rewritten = nanoseconds(file->st_mtim) > mapped && nanoseconds(file->st_ctim) > mapped;
    return !rewritten && (file->st_dev != mapping->device || file->st_ino == mapping->inode);
}

static struct code_image *file_image(struct code_images *images, const char *path, const struct code_mapping *mapping,
                                     uint64_t time) {
    struct stat file;
    struct counts_mapping identity = {.device = mapping->device, .inode = mapping->inode};
    if (stat(path, &file) == 0 && is_as_mapped(&file, mapping, time)) {
        identity = (struct counts_mapping){.device = file.st_dev,
                                           .inode = file.st_ino,
                                           .size = file.st_size,
                                           .modified_ns = nanoseconds(file.st_mtim)};
    }
    return code_image_of_file(images, &identity, path);
}

struct code_image *image_of_mapping(struct code_images *images, pid_t pid, const struct code_mapping *mapping,
                                    uint64_t time) {
    if (is_anonymous(mapping->path)) {
        return strcmp(mapping->path, "[vdso]") == 0 && mapping->start > UINT32_MAX ? vdso_image(images) : NULL;
    }
    /* In a container, the same path is another file. */
    char *inside = xformat("/proc/%d/root%s", pid, mapping->path);
    struct stat theirs, ours;
    bool differs = stat(inside, &theirs) == 0 &&
                   (stat(mapping->path, &ours) != 0 || ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino);
    struct code_image *image = file_image(images, differs ? inside : mapping->path, mapping, time);
    free(inside);
    return image;
}
