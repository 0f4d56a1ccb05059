/* Opening an image, and what its headers say. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

static void read_as_zeros(int signal_number, siginfo_t *fault, void *context) {
    (void)context;
    uintptr_t page = getauxval(AT_PAGESZ);
    void *start = (void *)((uintptr_t)fault->si_addr & -page);
    if (fault->si_code != BUS_ADRERR ||
        mmap(start, page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        signal(signal_number, SIG_DFL);
        raise(signal_number);
    }
}

/* `cp` truncates the file that it overwrites, and reading the lost pages of a mapping raises SIGBUS. A disposition
 * other than the default is left for the program to inherit. */
static void survive_truncation(void) {
    struct sigaction current;
    if (sigaction(SIGBUS, NULL, &current) == 0 && current.sa_handler == SIG_DFL) {
        sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = read_as_zeros, .sa_flags = SA_SIGINFO}, NULL);
    }
}

static Elf *elf_read(int fd, Elf_Cmd how) {
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, how, NULL);
    if (elf != NULL && (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD) != 0)) {
        elf_end(elf);
        return NULL;
    }
    return elf;
}

Elf *elf_map(int fd) {
    survive_truncation();
    return elf_read(fd, ELF_C_READ_MMAP);
}

struct section *elf_sections(Elf *elf) {
    struct section *sections = NULL;
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    arrput(sections, (struct section){.name = ""});
    for (Elf_Scn *handle = NULL; (handle = elf_nextscn(elf, handle)) != NULL;) {
        GElf_Shdr header = {0};
        gelf_getshdr(handle, &header);
        const char *name = elf_strptr(elf, names, header.sh_name);
        bool is_code = (header.sh_flags & SHF_EXECINSTR) != 0 && (header.sh_flags & SHF_ALLOC) != 0;
        arrput(sections, ((struct section){header.sh_addr, header.sh_size, name ? name : "", handle, is_code}));
    }
    return sections;
}

const struct section *section_named(const struct section *sections, const char *name) {
    for (ptrdiff_t i = 0; i < arrlen(sections); i++) {
        if (strcmp(sections[i].name, name) == 0) {
            return &sections[i];
        }
    }
    return NULL;
}

const struct section *code_section_at(const struct image *image, uint64_t address) {
    for (ptrdiff_t i = 0; i < arrlen(image->sections); i++) {
        const struct section *section = &image->sections[i];
        if (section->is_code && address - section->address < section->size) {
            return section;
        }
    }
    return NULL;
}

/* The value of an entry of the dynamic section, or 0. */
static uint64_t dynamic_value(const struct image *image, int64_t tag) {
    const struct section *dynamic = section_named(image->sections, ".dynamic");
    Elf_Data *data = dynamic ? elf_getdata(dynamic->handle, NULL) : NULL;
    GElf_Dyn entry;
    for (int i = 0; gelf_getdyn(data, i, &entry) != NULL && entry.d_tag != DT_NULL; i++) {
        if (entry.d_tag == tag) {
            return entry.d_un.d_val;
        }
    }
    return 0;
}

static const char *soname(const struct image *image) {
    const struct section *strings = section_named(image->sections, ".dynstr");
    return strings ? elf_strptr(image->elf, elf_ndxscn(strings->handle), dynamic_value(image, DT_SONAME)) : NULL;
}

/* A copy saved as libold.so keeps that name, though its soname says otherwise. */
static char *short_name(const struct image *image) {
    const char *file = basename(image->path);
    const char *linked = soname(image);
    size_t length = linked ? strlen(linked) : 0;
    return xstrdup(length > 0 && strncmp(file, linked, length) == 0 && file[length] == '.' ? linked : file);
}

char *hexadecimal(const void *bytes, ssize_t size) {
    char *text = xcalloc(size > 0 ? 2 * size + 1 : 1, 1);
    for (ssize_t i = 0; i < size; i++) {
        snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)bytes)[i]);
    }
    return text;
}

static void read_layout(struct image *image) {
    size_t count = 0;
    elf_getphdrnum(image->elf, &count);
    GElf_Phdr segment;
    for (size_t i = 0; i < count && gelf_getphdr(image->elf, (int)i, &segment) != NULL; i++) {
        if (segment.p_type == PT_LOAD) {
            arrput(image->segments, segment);
        }
    }
    image->sections = elf_sections(image->elf);
    image->base = UINT64_MAX;
    for (ptrdiff_t i = 0; i < arrlen(image->sections); i++) {
        const struct section *section = &image->sections[i];
        if (section->is_code && section->size > 0 && section->address < image->base) {
            image->base = section->address;
        }
    }
}

/* Linkers put the section headers last. libelf takes a file that ends before them for one that has no sections. */
bool elf_check_header(Elf *elf, GElf_Ehdr *header, const char *path, struct error *error) {
    size_t size = 0;
    if (gelf_getehdr(elf, header) == NULL || elf_rawfile(elf, &size) == NULL) {
        return fail(error, "%s is not an ELF file, or is damaged", path);
    }
    uint64_t needed = header->e_shoff + (uint64_t)header->e_shnum * header->e_shentsize;
    return needed <= size || fail(error, "%s is truncated: it has %zu of its %" PRIu64 " bytes", path, size, needed);
}

static struct image *image_new(Elf *elf, void *memory, const char *path, struct error *error) {
    struct image *image = xcalloc(1, sizeof *image);
    image->elf = elf;
    image->memory = memory;
    if (!elf_check_header(elf, &image->header, path, error)) {
        image_close(image);
        return NULL;
    }
    image->path = xstrdup(path);
    read_layout(image);
    image->name = short_name(image);
    const void *id = NULL;
    ssize_t id_size = dwelf_elf_gnu_build_id(elf, &id);
    image->build_id = hexadecimal(id, id_size);
    return image;
}

struct image *image_from_file(int fd, const char *path, struct error *error) {
    return image_new(elf_map(fd), NULL, path, error);
}

struct image *image_copy_file(int fd, const char *path, struct error *error) {
    return image_new(elf_read(fd, ELF_C_READ), NULL, path, error);
}

struct image *image_open(const char *path, struct error *error) {
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0) {
        fail(error, "cannot read %s: %m", path);
        return NULL;
    }
    struct image *image = image_from_file(fd, path, error);
    close(fd);
    return image;
}

struct image *image_from_memory(const void *bytes, size_t size, const char *name, struct error *error) {
    elf_version(EV_CURRENT);
    char *copy = memcpy(xrealloc(NULL, size), bytes, size);
    return image_new(elf_memory(copy, size), copy, name, error);
}

void elf_file_close(struct elf_file *file) {
    elf_end(file->elf);
    arrfree(file->sections);
    free(file->path);
}

void image_close(struct image *image) {
    if (image == NULL) {
        return;
    }
    inline_index_free(image->inlines);
    line_index_free(image->lines);
    dwarf_end(image->dwarf);
    dwarf_end(image->supplement_dwarf);
    go_free(image);
    elf_file_close(&image->debug);
    elf_file_close(&image->supplement);
    elf_file_close(&image->mini_debug);
    elf_end(image->elf);
    hmfree(image->plt_slots);
    arrfree(image->frames.keys);
    arrfree(image->indirect_functions);
    arrfree(image->variants);
    arrfree(image->folded);
    arrfree(image->segments);
    arrfree(image->sections);
    for (size_t i = 0; i < arrlenu(image->blocks); i++) {
        free(image->blocks[i]);
    }
    for (size_t i = 0; i < arrlenu(image->problems); i++) {
        free(image->problems[i]);
    }
    arrfree(image->blocks);
    for (size_t i = 0; i < arrlenu(image->kept); i++) {
        munmap(image->kept[i].iov_base, image->kept[i].iov_len);
    }
    arrfree(image->kept);
    arrfree(image->problems);
    free(image->functions);
    free(image->reach);
    free(image->memory);
    free(image->build_id);
    free(image->name);
    free(image->path);
    free(image);
}

void image_note_problem(struct image *image, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *problem = xvformat(format, arguments);
    va_end(arguments);
    for (size_t i = 0; i < arrlenu(image->problems); i++) {
        if (strcmp(image->problems[i], problem) == 0) {
            free(problem);
            return;
        }
    }
    arrput(image->problems, problem);
}

char *const *image_problems(const struct image *image) {
    return image->problems;
}

const char *image_name(const struct image *image) {
    return image->name;
}

const char *image_path(const struct image *image) {
    return image->path;
}

const char *image_build_id(const struct image *image) {
    return image->build_id;
}

bool image_is_executable(const struct image *image) {
    return image->header.e_type == ET_EXEC || (dynamic_value(image, DT_FLAGS_1) & DF_1_PIE) != 0;
}

Elf *image_elf(const struct image *image) {
    return image->elf;
}

bool image_address_of(const struct image *image, uint64_t offset, uint64_t *address) {
    for (ptrdiff_t i = 0; i < arrlen(image->segments); i++) {
        const GElf_Phdr *segment = &image->segments[i];
        if (offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    return false;
}

bool image_offset_of(const struct image *image, uint64_t address, uint64_t *offset) {
    for (ptrdiff_t i = 0; i < arrlen(image->segments); i++) {
        const GElf_Phdr *segment = &image->segments[i];
        if (address - segment->p_vaddr < segment->p_filesz) {
            *offset = address - segment->p_vaddr + segment->p_offset;
            return true;
        }
    }
    return false;
}

uint64_t image_bias(const struct image *image, uint64_t mapping_base) {
    for (ptrdiff_t i = 0; i < arrlen(image->segments); i++) {
        const GElf_Phdr *segment = &image->segments[i];
        if ((segment->p_flags & PF_X) != 0) {
            return mapping_base + segment->p_offset - segment->p_vaddr;
        }
    }
    return mapping_base;
}
