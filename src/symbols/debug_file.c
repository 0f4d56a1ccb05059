/* Finds an image's separate debug file where GDB would: by build-id, then by its .gnu_debuglink section. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

static const char *debug_directory(void) {
    const char *directory = getenv("TALLY_DEBUG_DIRECTORY");
    return directory != NULL && directory[0] != '\0' ? directory : "/usr/lib/debug";
}

/* A debug file left from another build would give wrong names. The checksum reads it all, so it comes second. */
static bool belongs(const struct image *image, Elf *candidate) {
    const void *ours = NULL;
    const void *theirs = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(image->elf, &ours);
    if (size > 0) {
        return dwelf_elf_gnu_build_id(candidate, &theirs) == size && memcmp(ours, theirs, size) == 0;
    }
    GElf_Word checksum = 0;
    size_t length = 0;
    const char *bytes = elf_rawfile(candidate, &length);
    return dwelf_elf_gnu_debuglink(image->elf, &checksum) != NULL && bytes != NULL &&
           crc32_z(0, (const Bytef *)bytes, length) == checksum;
}

/* Frees `path`. */
static void consider(struct image *image, char *path) {
    bool wanted = image->debug_elf == NULL && strcmp(path, image->path) != 0;
    int fd = wanted ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    free(path);
    if (fd < 0) {
        return;
    }
    Elf *candidate = elf_map(fd);
    close(fd);
    if (candidate != NULL && belongs(image, candidate)) {
        image->debug_elf = candidate;
        image->debug_sections = elf_sections(candidate);
    } else {
        elf_end(candidate);
    }
}

static void follow_link(struct image *image) {
    GElf_Word checksum = 0;
    const char *link = dwelf_elf_gnu_debuglink(image->elf, &checksum);
    char *folder = link != NULL && image->memory == NULL ? realpath(image->path, NULL) : NULL;
    if (folder == NULL) {
        return;
    }
    *strrchr(folder, '/') = '\0';
    consider(image, xformat("%s/%s", folder, link));
    consider(image, xformat("%s/.debug/%s", folder, link));
    consider(image, xformat("%s%s/%s", debug_directory(), folder, link));
    free(folder);
}

Elf *image_debug_elf(struct image *image) {
    if (!image->debug_sought) {
        image->debug_sought = true;
        const char *id = image->build_id;
        if (id[0] != '\0') {
            consider(image, xformat("%s/.build-id/%.2s/%s.debug", debug_directory(), id, id + 2));
        }
        if (image->debug_elf == NULL) {
            follow_link(image);
        }
    }
    return image->debug_elf;
}
