#include "suite/toolchain.h"

#include "base/text.h"
#include "suite/results.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_VERSION = 100 };

/* Where compilers leave their version: what follows the mark, up to one of `ends`. */
static const struct {
    const char *section, *mark, *ends, *title;
} traces[] = {
    {".comment", "GCC: ", "", "GCC "},
    {".comment", "clang version ", "", "clang "},
    {".comment", "rustc version ", "", "rustc "},
    {".rodata", "/rustc/", "/", "rustc "}, /* before 1.73, only in the paths of its library */
    {".rodata", "/usr/src/rustc-", "/", "rustc "},
    {".go.buildinfo", "go1.", "\x01\x02\x03\x04 ", "go1."},
};

static const Elf_Data *section_data(Elf *elf, const char *name) {
    size_t names = 0;
    for (Elf_Scn *section = NULL;
         elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section)) != NULL;) {
        GElf_Shdr header;
        const char *own = gelf_getshdr(section, &header) != NULL ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (own != NULL && strcmp(own, name) == 0) {
            return elf_getdata(section, NULL);
        }
    }
    return NULL;
}

static void add_version(char **list, size_t trace, const char *start, const char *end) {
    int length = 0;
    while (start + length < end && length < LONGEST_VERSION && start[length] >= ' ' && start[length] <= '~' &&
           strchr(traces[trace].ends, start[length]) == NULL) {
        length++;
    }
    char *version = xformat("%s%.*s", traces[trace].title, length, start);
    if (*list == NULL || strstr(*list, version) == NULL) {
        text_append_item(list, version);
    }
    free(version);
}

/* A program has the comments of every compiler that made a part of it. */
static void add_compilers(char **list, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    for (size_t i = 0; elf != NULL && i < COUNT_OF(traces); i++) {
        const Elf_Data *data = section_data(elf, traces[i].section);
        const char *at = data != NULL ? data->d_buf : NULL, *end = at != NULL ? at + data->d_size : NULL;
        while (at != NULL && (at = memmem(at, end - at, traces[i].mark, strlen(traces[i].mark))) != NULL) {
            add_version(list, i, at += strlen(traces[i].mark), end);
            at = strcmp(traces[i].section, ".comment") == 0 ? at : NULL;
        }
    }
    elf_end(elf);
    close(fd);
}

static bool is_the_systems(const char *path) {
    return strncmp(path, "/usr/lib", 8) == 0 || strncmp(path, "/usr/bin/", 9) == 0 || strncmp(path, "/lib", 4) == 0 ||
           strncmp(path, "/bin/", 5) == 0;
}

void toolchain_describe(struct profile *profile) {
    char *compilers = NULL;
    elf_version(EV_CURRENT);
    for (size_t i = 0; i < arrlenu(profile->images); i++) {
        const struct profile_image *image = &profile->images[i];
        if (image->path != NULL && is_the_systems(image->path) && image->build_id != NULL) {
            profile_set_fact(profile, arena_format(&profile->arena, FACT_SYSTEM_FILE "%s", image->name),
                             image->build_id);
        } else if (image->path != NULL && !is_the_systems(image->path) && strcmp(image->name, HEAP_LIBRARY) != 0) {
            add_compilers(&compilers, image->path);
        }
    }
    if (compilers != NULL) {
        profile_set_fact(profile, FACT_COMPILER, compilers);
    }
    profile_set_fact(profile, FACT_TALLY, TALLY_VERSION);
    free(compilers);
}
