#include "collect/exact/bounds.h"

#include "base/memory.h"

#include <gelf.h>
#include <string.h>
#include <sys/param.h>

struct code_section {
    uint64_t start, end;
    bool holds_stubs;
};

static int compare_sections(const void *left, const void *right) {
    return ORDER(((const struct code_section *)left)->start, ((const struct code_section *)right)->start);
}

static struct code_section *code_sections(Elf *elf) {
    struct code_section *sections = NULL;
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        if (gelf_getshdr(section, &header) != NULL && (header.sh_flags & SHF_EXECINSTR) &&
            header.sh_type == SHT_PROGBITS && elf_rawdata(section, NULL) != NULL) {
            const char *name = elf_strptr(elf, names, header.sh_name);
            bool holds_stubs = name != NULL && strstr(name, "plt") != NULL;
            arrput(sections, ((struct code_section){header.sh_addr, header.sh_addr + header.sh_size, holds_stubs}));
        }
    }
    arrsort(sections, compare_sections);
    return sections;
}

bool bounds_is_resolver(const struct function *function) {
    static const char prefix[] = "_dl_runtime_resolve";
    return function->symbol != NULL && strncmp(function->symbol, prefix, sizeof prefix - 1) == 0;
}

/* A function's number is one more than the index of the bound at its start. Code in no function has 0. */
static uint32_t number_of(const struct counts_hook *bounds, uint64_t start) {
    size_t count = arrlenu(bounds);
    while (count > 0 && bounds[count - 1].address >= start) {
        count--;
    }
    return count + 1;
}

static void add_bound(struct counts_hook **bounds, uint64_t address, uint32_t value) {
    if (arrlenu(*bounds) == 0 || (arrlast(*bounds).value | BOUND_ENTRY) != (value | BOUND_ENTRY)) {
        arrput(*bounds, ((struct counts_hook){address, HOOK_FUNCTION, value}));
    }
}

void calls_add_bounds(struct image *image, uint64_t bias, struct counts_hook **hooks) {
    struct code_section *sections = code_sections(image_elf(image));
    struct counts_hook *bounds = NULL;
    uint64_t address = 0;
    for (const struct code_section *section = sections; section < arrend(sections); section++) {
        if (address != 0 && address < section->start) {
            add_bound(&bounds, address, 0);
        }
        for (address = MAX(address, section->start); address < section->end;) {
            struct function function = image_function_at(image, address);
            uint32_t flags = (address == function.start ? BOUND_ENTRY : 0) |
                             (section->holds_stubs || bounds_is_resolver(&function) ? BOUND_STUB : 0);
            bool known = function.kind != FUNCTION_UNKNOWN;
            add_bound(&bounds, address, known ? number_of(bounds, function.start) * BOUND_NUMBER | flags : 0);
            address = MAX(function.end, address + 1);
        }
    }
    arrput(bounds, ((struct counts_hook){address, HOOK_FUNCTION, 0}));
    for (size_t i = 0; i < arrlenu(bounds); i++) {
        bounds[i].address += bias;
        arrput(*hooks, bounds[i]);
    }
    arrfree(bounds);
    arrfree(sections);
}
