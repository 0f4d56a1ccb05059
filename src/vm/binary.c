#include "vm/binary.h"

#include "base/memory.h"

#include <fnmatch.h>
#include <gelf.h>
#include <string.h>

/* What the loader stores at `address`: the address of `import`, or else `value`. */
struct relocation {
    uint64_t address, value;
    const char *import;
};

bool ranges_contain(const struct range *ranges, uint64_t address) {
    for (size_t i = 0; i < arrlenu(ranges); i++) {
        if (address >= ranges[i].start && address < ranges[i].end) {
            return true;
        }
    }
    return false;
}

int compare_addresses(const void *left, const void *right) {
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int compare_symbols(const void *left, const void *right) {
    const struct symbol *a = left, *b = right;
    return a->address != b->address ? ORDER(a->address, b->address) : ORDER(a->size, b->size);
}

/* Every dynamic relocation that stores an address stores its symbol's, if it has one, plus the addend. */
static void read_relocations(struct binary *binary, Elf_Scn *section, const GElf_Shdr *header) {
    Elf *elf = image_elf(binary->image);
    Elf_Scn *symbol_section = elf_getscn(elf, header->sh_link);
    GElf_Shdr symbol_header;
    if (gelf_getshdr(symbol_section, &symbol_header) == NULL) {
        return;
    }
    Elf_Data *rows = elf_getdata(section, NULL), *symbols = elf_getdata(symbol_section, NULL);
    GElf_Rela row;
    for (int i = 0; gelf_getrela(rows, i, &row) != NULL; i++) {
        struct relocation relocation = {.address = row.r_offset, .value = row.r_addend};
        GElf_Sym symbol;
        if (GELF_R_SYM(row.r_info) != 0 && gelf_getsym(symbols, GELF_R_SYM(row.r_info), &symbol) != NULL) {
            relocation.value += symbol.st_value;
            if (symbol.st_shndx == SHN_UNDEF) {
                relocation.import = elf_strptr(elf, symbol_header.sh_link, symbol.st_name);
            }
        }
        arrput(binary->relocations, relocation);
    }
}

static void read_sections(struct binary *binary) {
    Elf *elf = image_elf(binary->image);
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) != NULL;) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) == NULL || !(header.sh_flags & SHF_ALLOC)) {
            continue;
        }
        struct range range = {header.sh_addr, header.sh_addr + header.sh_size};
        const char *name = elf_strptr(elf, names, header.sh_name);
        if (header.sh_type == SHT_RELA) {
            read_relocations(binary, section, &header);
        } else if (header.sh_flags & SHF_EXECINSTR) {
            arrput(binary->code, range);
        } else if (name != NULL && strcmp(name, ".opd") == 0) {
            binary->descriptors = range;
        }
    }
    arrsort(binary->relocations, compare_addresses);
}

static bool follow_descriptor(struct binary *binary, uint64_t *address) {
    return *address >= binary->descriptors.start && *address < binary->descriptors.end &&
           binary_pointer(binary, *address, address);
}

static void read_symbols(struct binary *binary) {
    size_t count = image_symbol_count(binary->image);
    for (size_t i = 0; i < count; i++) {
        struct symbol symbol;
        /* AArch64 marks the start of code and of data with `$x` and `$d`. */
        if (image_symbol(binary->image, i, &symbol) && symbol.name[0] != '$') {
            symbol.is_code |= follow_descriptor(binary, &symbol.address);
            arrput(binary->symbols, symbol);
        }
    }
    arrsort(binary->symbols, compare_symbols);
}

struct binary *binary_open(struct image *image, struct error *error) {
    GElf_Ehdr header;
    if (gelf_getehdr(image_elf(image), &header) == NULL || (header.e_type != ET_EXEC && header.e_type != ET_DYN)) {
        fail(error, "%s is not a program or a shared library; link it first", image_path(image));
        return NULL;
    }
    struct binary *binary = xcalloc(1, sizeof *binary);
    binary->image = image;
    binary->machine = header.e_machine;
    binary->pointer_size = header.e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    binary->is_big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
    binary->is_fixed = header.e_type == ET_EXEC;
    read_sections(binary);
    read_symbols(binary);
    return binary;
}

void binary_close(struct binary *binary) {
    if (binary != NULL) {
        arrfree(binary->code);
        arrfree(binary->relocations);
        arrfree(binary->symbols);
        free(binary);
    }
}

const uint8_t *binary_bytes(const struct binary *binary, uint64_t address, size_t *size) {
    Elf *elf = image_elf(binary->image);
    size_t file_size = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(elf, &file_size);
    GElf_Phdr segment;
    for (int i = 0; file != NULL && gelf_getphdr(elf, i, &segment) != NULL; i++) {
        uint64_t offset = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && offset < segment.p_filesz && segment.p_offset <= file_size &&
            segment.p_filesz <= file_size - segment.p_offset) {
            *size = segment.p_filesz - offset;
            return file + segment.p_offset + offset;
        }
    }
    return NULL;
}

bool binary_integer(const struct binary *binary, uint64_t address, unsigned width, uint64_t *value) {
    size_t size;
    const uint8_t *bytes = binary_bytes(binary, address, &size);
    if (bytes == NULL || size < width) {
        return false;
    }
    *value = 0;
    for (unsigned i = 0; i < width; i++) {
        *value = *value << 8 | bytes[binary->is_big_endian ? i : width - 1 - i];
    }
    return true;
}

static const struct relocation *relocation_at(const struct binary *binary, uint64_t address) {
    size_t count = arrlenu(binary->relocations);
    return count ? bsearch(&address, binary->relocations, count, sizeof *binary->relocations, compare_addresses) : NULL;
}

bool binary_pointer(struct binary *binary, uint64_t address, uint64_t *value) {
    const struct relocation *relocation = relocation_at(binary, address);
    if (relocation == NULL) {
        return binary_integer(binary, address, binary->pointer_size, value);
    }
    *value = relocation->value;
    return relocation->import == NULL;
}

bool binary_code_pointer(struct binary *binary, uint64_t address, uint64_t *value) {
    if (!binary_pointer(binary, address, value)) {
        return false;
    }
    follow_descriptor(binary, value);
    return ranges_contain(binary->code, *value);
}

const char *binary_import(struct binary *binary, uint64_t address) {
    const struct relocation *relocation = relocation_at(binary, address);
    return relocation ? relocation->import : NULL;
}

const char *binary_string(const struct binary *binary, uint64_t address) {
    size_t size;
    const uint8_t *bytes = address ? binary_bytes(binary, address, &size) : NULL;
    return bytes != NULL && memchr(bytes, '\0', size) != NULL ? (const char *)bytes : NULL;
}

const struct symbol *binary_symbol_at(const struct binary *binary, uint64_t address) {
    size_t low = 0, high = arrlenu(binary->symbols);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (binary->symbols[middle].address <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    /* Labels have no size, and may lie between the address and the start of its function. */
    while (low > 1 && binary->symbols[low - 1].size == 0) {
        low--;
    }
    const struct symbol *symbol = low ? &binary->symbols[low - 1] : NULL;
    return symbol != NULL && address - symbol->address < symbol->size ? symbol : NULL;
}

bool globs_match(const char *globs, const char *name) {
    while (*globs != '\0') {
        char glob[256];
        size_t length = strcspn(globs, ",");
        if (length < sizeof glob) {
            *(char *)mempcpy(glob, globs, length) = '\0';
            if (fnmatch(glob, name, 0) == 0) {
                return true;
            }
        }
        globs += length + (globs[length] == ',');
    }
    return false;
}

/* `Vm::run()::table` is also `table`; `Vm::run(int)` is also `Vm::run` and `run`. Cuts `name` short. */
static bool scoped_name_matches(char *name, const char *globs) {
    const char *local = strstr(name, ")::");
    if (local != NULL) {
        return globs_match(globs, name) || globs_match(globs, local + strlen(")::"));
    }
    char *parameters = strrchr(name, '(');
    if (parameters != NULL) {
        *parameters = '\0';
    }
    const char *scope = strrchr(name, ':');
    return globs_match(globs, name) || (scope != NULL && globs_match(globs, scope + 1));
}

bool symbol_matches(const struct symbol *symbol, const char *globs) {
    if (globs_match(globs, symbol->name)) {
        return true;
    }
    bool is_mangled = strncmp(symbol->name, "_Z", 2) == 0;
    if (!is_mangled && strpbrk(symbol->name, ".@") == NULL) {
        return false;
    }
    char *first = xstrdup(symbol->name), *rest = first;
    strsep(&rest, ".@");
    const char *second = strsep(&rest, ".@");
    bool matches = globs_match(globs, first) || (second != NULL && !symbol->is_code && globs_match(globs, second));
    if (!matches && is_mangled) {
        char *name = symbol_demangle(first);
        matches = scoped_name_matches(name, globs);
        free(name);
    }
    free(first);
    return matches;
}

const struct symbol *binary_find(const struct binary *binary, const char *globs, bool is_code) {
    const struct symbol *best = NULL;
    for (size_t i = 0; globs != NULL && i < arrlenu(binary->symbols); i++) {
        const struct symbol *symbol = &binary->symbols[i];
        if (symbol->is_code == is_code && (best == NULL || symbol->size > best->size) &&
            symbol_matches(symbol, globs)) {
            best = symbol;
        }
    }
    return best;
}
