/* Opens an image's DWARF: its own or its debug file's, with the file that dwz moved the shared parts to. */
#include "base/memory.h"
#include "base/varint.h"
#include "symbols/image_private.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>

/* A JIT registers a relocatable object with its sections' addresses filled in, and leaves the rest to the reader. */
static void relocate_section(struct image *image, Elf_Data *relocations, Elf_Data *target) {
    GElf_Rela relocation;
    GElf_Sym row;
    for (int i = 0; gelf_getrela(relocations, i, &relocation) != NULL; i++) {
        uint32_t type = GELF_R_TYPE(relocation.r_info);
        size_t size = type == R_X86_64_64 || type == R_AARCH64_ABS64   ? 8
                      : type == R_X86_64_32 || type == R_AARCH64_ABS32 ? 4
                                                                       : 0;
        if (relocation.r_offset > target->d_size || size > target->d_size - relocation.r_offset ||
            gelf_getsym(image->symbols.rows, GELF_R_SYM(relocation.r_info), &row) == NULL ||
            row.st_shndx >= arrlen(image->sections)) {
            continue;
        }
        const struct section *section = &image->sections[row.st_shndx];
        uint64_t base = strncmp(section->name, ".debug", 6) == 0 ? 0 : section->address;
        uint64_t value = base + row.st_value + relocation.r_addend;
        memcpy((char *)target->d_buf + relocation.r_offset, &value, size);
    }
}

static void relocate_debug_sections(struct image *image) {
    image_symbol_count(image);
    for (ptrdiff_t i = 0; i < arrlen(image->sections); i++) {
        GElf_Shdr header;
        if (strncmp(image->sections[i].name, ".rela.debug", 11) != 0 ||
            gelf_getshdr(image->sections[i].handle, &header) == NULL) {
            continue;
        }
        Elf_Data *target = elf_getdata(elf_getscn(image->elf, header.sh_info), NULL);
        if (target != NULL && target->d_buf != NULL) {
            relocate_section(image, elf_getdata(image->sections[i].handle, NULL), target);
        }
    }
}

static Dwarf *dwarf_of(struct image *image, const struct elf_file *file) {
    if (!sections_expand(image, file)) {
        return NULL;
    }
    Dwarf *dwarf = dwarf_begin_elf(file->elf, DWARF_C_READ, NULL);
    if (dwarf == NULL) {
        image_note_problem(image, "%s has no source lines: cannot read the DWARF of %s: %s", image->name, file->path,
                           dwarf_errmsg(-1));
    }
    return dwarf;
}

/* Section 7.3.6 of DWARF 5: a version, whether this is the supplementary file, its name, and a checksum. */
bool supplement_link_read(const struct section *sections, struct debug_link *link) {
    const struct section *section = section_named(sections, ".debug_sup");
    Elf_Data *data = section != NULL ? elf_getdata(section->handle, NULL) : NULL;
    if (data == NULL || data->d_buf == NULL || data->d_size < 4) {
        return false;
    }
    const uint8_t *end = (const uint8_t *)data->d_buf + data->d_size;
    link->name = (const char *)data->d_buf + 3;
    const uint8_t *next = memchr(link->name, '\0', data->d_size - 3);
    uint64_t size = 0;
    if (next++ == NULL || !varint_read(&next, end, &size) || size > (uint64_t)(end - next)) {
        return false;
    }
    link->id = next;
    link->id_size = (ssize_t)size;
    return true;
}

static bool has_dwarf(const struct section *sections) {
    return section_named(sections, ".debug_info") != NULL || section_named(sections, ".zdebug_info") != NULL;
}

/* Where programs share only strings, so does the file, and libdw takes it for one without DWARF. It is replaced by a
 * copy in which the strings also pass for a section that libdw accepts, and never reads in such a file. */
static void wrap_strings(struct image *image, struct elf_file *file) {
    const struct section *section = section_named(file->sections, ".debug_str");
    Elf_Data *strings = section != NULL && sections_expand(image, file) ? elf_getdata(section->handle, NULL) : NULL;
    if (strings == NULL || strings->d_buf == NULL) {
        return;
    }
    struct wrapper {
        Elf64_Ehdr header;
        Elf64_Shdr sections[4];
        char names[32];
    } wrapper = {
        .header = {.e_ident = {ELFMAG0, 'E', 'L', 'F', ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                   .e_shoff = offsetof(struct wrapper, sections),
                   .e_shentsize = sizeof(Elf64_Shdr),
                   .e_shnum = 4,
                   .e_shstrndx = 1},
        .sections = {[1] = {0, SHT_STRTAB, .sh_offset = offsetof(struct wrapper, names), sizeof wrapper.names},
                     {1, SHT_PROGBITS, .sh_offset = sizeof wrapper, strings->d_size},
                     {1 + sizeof ".debug_str", SHT_PROGBITS, .sh_offset = sizeof wrapper, strings->d_size}},
        .names = "\0.debug_str\0.debug_frame",
    };
    char *bytes = memcpy(xrealloc(NULL, sizeof wrapper + strings->d_size), &wrapper, sizeof wrapper);
    memcpy(bytes + sizeof wrapper, strings->d_buf, strings->d_size);
    arrput(image->blocks, bytes);
    Elf *elf = elf_memory(bytes, sizeof wrapper + strings->d_size);
    struct elf_file wrapped = {elf, elf_sections(elf), xstrdup(file->path)};
    elf_file_close(file);
    *file = wrapped;
}

/* libdw looks for the file too, but beside the descriptor that it was read from, which is closed by now. */
static void add_supplement(struct image *image, const struct elf_file *file) {
    struct debug_link link = {0};
    link.id_size = dwelf_dwarf_gnu_debugaltlink(image->dwarf, &link.name, &link.id);
    if ((link.id_size <= 0 && !supplement_link_read(file->sections, &link)) || link.name[0] == '\0') {
        return;
    }
    if (supplement_find(image, file->path, &link)) {
        if (!has_dwarf(image->supplement.sections)) {
            wrap_strings(image, &image->supplement);
        }
        image->supplement_dwarf = dwarf_of(image, &image->supplement);
        dwarf_setalt(image->dwarf, image->supplement_dwarf);
    }
}

bool attribute_follow(Dwarf_Attribute *attribute, Dwarf_Die *target) {
    if (attribute == NULL) {
        return false;
    }
    /* libdw 0.188 looks for these in the wrong file, but is right about GNU's older form of the same thing. */
    attribute->form = attribute->form == DW_FORM_ref_sup4 ? DW_FORM_GNU_ref_alt : attribute->form;
    return dwarf_formref_die(attribute, target) != NULL;
}

bool entry_follow(Dwarf_Die *entry, unsigned name) {
    Dwarf_Attribute attribute;
    return attribute_follow(dwarf_attr(entry, name, &attribute), entry);
}

const char *entry_text(const Dwarf_Die *entry, unsigned name) {
    Dwarf_Die holder = *entry;
    for (int hops = 0; hops < 16 && !dwarf_hasattr(&holder, name); hops++) {
        if (!entry_follow(&holder, DW_AT_abstract_origin) && !entry_follow(&holder, DW_AT_specification)) {
            return NULL;
        }
    }
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr(&holder, name, &attribute));
}

/* GCC keeps a name that is shorter than an offset in its entry, and Go every name. With dwz or split DWARF, some of the
 * strings are in other files. */
bool dwarf_may_name(struct image *image, const char *word) {
    static const char *const signs_of_others[] = {".go.buildinfo", ".gnu_debugaltlink", ".debug_sup",
                                                  ".debug_gnu_pubnames"};
    const struct elf_file own = {image->elf, image->sections, image->path};
    const struct elf_file *file = has_dwarf(own.sections) ? &own : image_debug_file(image);
    const struct section *section = file != NULL ? section_named(file->sections, ".debug_str") : NULL;
    bool has_all = section != NULL && strlen(word) >= sizeof(uint32_t);
    for (size_t i = 0; has_all && i < COUNT_OF(signs_of_others); i++) {
        has_all = section_named(file->sections, signs_of_others[i]) == NULL;
    }
    const Elf_Data *data = has_all && section_expand(image, file, section) ? elf_getdata(section->handle, NULL) : NULL;
    return data == NULL || data->d_buf == NULL || memmem(data->d_buf, data->d_size, word, strlen(word)) != NULL;
}

Dwarf *image_dwarf(struct image *image) {
    if (image->dwarf_sought) {
        return image->dwarf;
    }
    image->dwarf_sought = true;
    if (image->memory != NULL && image->header.e_type == ET_REL &&
        (image->header.e_machine == EM_X86_64 || image->header.e_machine == EM_AARCH64)) {
        relocate_debug_sections(image);
    }
    const struct elf_file own = {image->elf, image->sections, image->path};
    const struct elf_file *file = has_dwarf(own.sections) ? &own : image_debug_file(image);
    if (file != NULL && has_dwarf(file->sections) && (image->dwarf = dwarf_of(image, file)) != NULL) {
        add_supplement(image, file);
    }
    return image->dwarf;
}
