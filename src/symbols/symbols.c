/* Symbol tables, read in place. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <string.h>

bool symbol_table_open(struct symbol_table *table, Elf *elf, const struct section *sections, uint32_t type) {
    for (ptrdiff_t i = 1; i < arrlen(sections); i++) {
        GElf_Shdr header;
        GElf_Ehdr file;
        if (gelf_getshdr(sections[i].handle, &header) == NULL || header.sh_type != type) {
            continue;
        }
        Elf_Data *rows = elf_getdata(sections[i].handle, NULL);
        Elf_Data *strings = elf_getdata(elf_getscn(elf, header.sh_link), NULL);
        if (rows == NULL || strings == NULL || strings->d_buf == NULL || strings->d_size == 0 ||
            ((const char *)strings->d_buf)[strings->d_size - 1] != '\0' || gelf_getehdr(elf, &file) == NULL) {
            continue;
        }
        *table = (struct symbol_table){.rows = rows,
                                       .count = rows->d_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT),
                                       .strings = strings->d_buf,
                                       .strings_size = strings->d_size,
                                       .sections = sections,
                                       .relative = file.e_type == ET_REL,
                                       .is_64_bit = file.e_ident[EI_CLASS] == ELFCLASS64};
        return true;
    }
    return false;
}

const char *symbol_table_name(const struct symbol_table *table, const GElf_Sym *row) {
    return row->st_name < table->strings_size ? table->strings + row->st_name : "";
}

static void open_symbols(struct image *image) {
    if (image->symbols_ready) {
        return;
    }
    image->symbols_ready = true;
    struct symbol_table *table = &image->symbols;
    image->stripped = !symbol_table_open(table, image->elf, image->sections, SHT_SYMTAB) &&
                      !(image_debug_file(image) != NULL &&
                        symbol_table_open(table, image->debug.elf, image->debug.sections, SHT_SYMTAB));
    if (image->stripped) {
        symbol_table_open(table, image->elf, image->sections, SHT_DYNSYM);
        mini_debug_open(image, &image->mini_symbols);
    }
}

/* The rows of `symbols` come first, then those of `mini_symbols`, and then Go's functions. */
size_t image_symbol_count(struct image *image) {
    open_symbols(image);
    return image->symbols.count + image->mini_symbols.count + (image->stripped ? go_symbol_count(image) : 0);
}

bool image_is_stripped(struct image *image) {
    open_symbols(image);
    return image->stripped;
}

/* GElf's rows are the 64-bit ones, and a direct copy is several times faster than the call. */
static bool read_row(const struct symbol_table *table, size_t index, GElf_Sym *row) {
    if (table->is_64_bit) {
        memcpy(row, (const char *)table->rows->d_buf + index * sizeof *row, sizeof *row);
        return true;
    }
    return gelf_getsym(table->rows, (int)index, row) != NULL;
}

static bool table_symbol(const struct symbol_table *table, size_t index, struct symbol *symbol) {
    GElf_Sym row;
    if (!read_row(table, index, &row) || row.st_name == 0 || row.st_shndx == SHN_UNDEF ||
        row.st_shndx >= SHN_LORESERVE || row.st_shndx >= arrlen(table->sections)) {
        return false;
    }
    const struct section *section = &table->sections[row.st_shndx];
    *symbol = (struct symbol){
        .name = symbol_table_name(table, &row),
        .address = row.st_value + (table->relative ? section->address : 0),
        .size = row.st_size,
        .type = GELF_ST_TYPE(row.st_info),
        .binding = GELF_ST_BIND(row.st_info),
    };
    /* Markers such as `etext` belong to a section of code but lie past its end. */
    symbol->is_code = section->is_code && symbol->address - section->address < section->size;
    return symbol->type != STT_SECTION && symbol->type != STT_FILE && symbol->type != STT_TLS;
}

bool image_symbol(struct image *image, size_t index, struct symbol *symbol) {
    open_symbols(image);
    if (index < image->symbols.count) {
        return table_symbol(&image->symbols, index, symbol);
    }
    index -= image->symbols.count;
    return index < image->mini_symbols.count ? table_symbol(&image->mini_symbols, index, symbol)
                                             : go_symbol(image, index - image->mini_symbols.count, symbol);
}

static bool may_have(const struct symbol_table *table, const char *name) {
    return table->count > 0 && memmem(table->strings, table->strings_size, name, strlen(name)) != NULL;
}

bool image_find_symbol(struct image *image, const char *name, struct symbol *symbol) {
    size_t count = image_symbol_count(image), length = strlen(name);
    /* Most questions are about a name that the image lacks, and one pass over the strings settles those. */
    bool is_in_tables = may_have(&image->symbols, name) || may_have(&image->mini_symbols, name);
    size_t rows = image->symbols.count + image->mini_symbols.count;
    size_t end = strchr(name, '.') != NULL ? count : rows; /* Go's names start with a package. */
    for (size_t i = is_in_tables ? 0 : rows; i < end; i++) {
        if (image_symbol(image, i, symbol) && strncmp(symbol->name, name, length) == 0 &&
            (symbol->name[length] == '\0' || symbol->name[length] == '@')) {
            return true;
        }
    }
    return false;
}
