/* Python and Ruby are often a small program and a shared library, and users name the program. */
#include "vm/vm.h"

#include "base/memory.h"

#include <gelf.h>
#include <string.h>

static const char system_folders[] =
    "/usr/local/lib:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:/usr/lib64:/usr/lib";

/* An stb_ds array. */
static const char **dynamic_strings(Elf *elf, int64_t tag, int64_t other_tag) {
    const char **strings = NULL;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        GElf_Dyn row;
        for (int i = 0; header.sh_type == SHT_DYNAMIC && gelf_getdyn(elf_getdata(section, NULL), i, &row); i++) {
            const char *text =
                row.d_tag == tag || row.d_tag == other_tag ? elf_strptr(elf, header.sh_link, row.d_un.d_val) : NULL;
            if (text != NULL) {
                arrput(strings, text);
            }
        }
    }
    return strings;
}

static struct image *open_library(struct image *program, const char *name) {
    const char **paths = dynamic_strings(image_elf(program), DT_RUNPATH, DT_RPATH);
    char *folders = xformat("%s:%s", paths ? paths[0] : "", system_folders), *rest = folders;
    char *origin = realpath(image_path(program), NULL);
    struct image *library = NULL;
    for (const char *folder; library == NULL && origin != NULL && (folder = strsep(&rest, ":")) != NULL;) {
        bool is_relative = strncmp(folder, "$ORIGIN", strlen("$ORIGIN")) == 0 ||
                           strncmp(folder, "${ORIGIN}", strlen("${ORIGIN}")) == 0;
        char *path = is_relative ? xformat("%.*s%s/%s", (int)(strrchr(origin, '/') - origin), origin,
                                           strchrnul(folder, '/'), name)
                                 : xformat("%s/%s", folder, name);
        struct error ignored;
        library = image_open(path, &ignored);
        free(path);
    }
    free(origin);
    free(folders);
    arrfree(paths);
    return library;
}

struct vm *vm_open(const char *path, const struct runtime *flags, struct image **image, struct error *error) {
    *image = image_open(path, error);
    struct vm *vm = *image ? vm_find(*image, flags, error) : NULL;
    const char **needed =
        *image && !runtime_is_described(flags) ? dynamic_strings(image_elf(*image), DT_NEEDED, DT_NEEDED) : NULL;
    for (size_t i = 0; vm == NULL && error->status == VM_ABSENT && i < arrlenu(needed); i++) {
        struct image *library = open_library(*image, needed[i]);
        struct error cause = {.status = VM_ABSENT};
        vm = library ? vm_find(library, flags, &cause) : NULL;
        *error = cause.status == VM_ABSENT || vm != NULL ? *error : cause;
        image_close(vm ? *image : library);
        *image = vm ? library : *image;
    }
    arrfree(needed);
    if (vm != NULL && vm->is_jit) {
        fail(error, "%s is a JIT build of %s, which has no handlers; %s", path, vm->runtime.name,
             vm->runtime.jit_advice);
        vm_free(vm);
        vm = NULL;
    }
    error->status = 0;
    return vm;
}
