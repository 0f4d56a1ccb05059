#include "suite/harness.h"

#include "suite/suggest.h"

#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <unistd.h>

#define X(name) &name##_harness,
static const struct harness *const harnesses[] = {HARNESSES(X)};
#undef X

const struct harness *harness_find(const char *name, struct error *error) {
    const char *names[COUNT_OF(harnesses)];
    for (size_t i = 0; i < COUNT_OF(harnesses); i++) {
        if (strcmp(names[i] = harnesses[i]->name, name) == 0) {
            return harnesses[i];
        }
    }
    fail_suggesting(error, name, "a harness", names, COUNT_OF(names));
    return NULL;
}

/* The tables of names have the imports too. */
static bool has_symbol(Elf *elf, const char *text) {
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        GElf_Shdr header;
        bool has_names = gelf_getshdr(section, &header) != NULL && header.sh_type == SHT_STRTAB;
        const Elf_Data *names = has_names ? elf_getdata(section, NULL) : NULL;
        if (names != NULL && names->d_buf != NULL && memmem(names->d_buf, names->d_size, text, strlen(text)) != NULL) {
            return true;
        }
    }
    return false;
}

bool program_has_symbol(const char *path, const char *text) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    bool has = has_symbol(elf, text);
    elf_end(elf);
    close(fd);
    return has;
}

const struct harness *harness_recognise(const char *const *words, const char *path) {
    const struct harness *const *harness = harnesses;
    while (harness < harnesses + COUNT_OF(harnesses) - 1 &&
           !((*harness)->symbol != NULL && path != NULL && program_has_symbol(path, (*harness)->symbol)) &&
           !((*harness)->recognises != NULL && (*harness)->recognises(words))) {
        harness++;
    }
    return *harness;
}
