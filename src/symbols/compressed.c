/* Compressed debug information: DWARF's sections, and the ELF file of symbols in .gnu_debugdata. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <libdeflate.h>
#include <lzma.h>
#include <string.h>
#include <zstd.h>

enum { COMPRESSED_BY_ZSTD = 2 }; /* ELFCOMPRESS_ZSTD, which glibc's elf.h has from 2.37 */

#define LARGEST_MINI_DEBUG (UINT64_C(1) << 30)

/* Each returns why it failed, or NULL. */
static const char *expand_zlib(char *plain, size_t size, const char *packed, size_t packed_size) {
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    bool is_whole = decompressor != NULL && libdeflate_zlib_decompress(decompressor, packed, packed_size, plain, size,
                                                                       NULL) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decompressor);
    return is_whole ? NULL : "its data is damaged";
}

static const char *expand_zstd(char *plain, size_t size, const char *packed, size_t packed_size) {
    size_t result = ZSTD_decompress(plain, size, packed, packed_size);
    return result == size         ? NULL
           : ZSTD_isError(result) ? ZSTD_getErrorName(result)
                                  : "it is shorter than its header says";
}

void image_set_keeper(struct image *image, const struct section_keeper *keeper) {
    image->keeper = keeper;
}

static const char *find_plain(struct image *image, const struct packed_section *packed, unsigned method, char **plain) {
    *plain = image->keeper != NULL ? image->keeper->find(packed) : NULL;
    if (*plain != NULL) {
        arrput(image->kept, ((struct iovec){*plain, packed->plain_size}));
        return NULL;
    }
    *plain = malloc(packed->plain_size); /* A damaged header may ask for any size. */
    if (*plain == NULL) {
        return "it does not fit in memory";
    }
    arrput(image->blocks, *plain);
    const char *cause = (method == ELFCOMPRESS_ZLIB ? expand_zlib : expand_zstd)(*plain, packed->plain_size,
                                                                                 packed->bytes, packed->size);
    if (cause == NULL && image->keeper != NULL) {
        image->keeper->keep(packed, *plain);
    }
    return cause;
}

/* libelf reads zstd only from 0.189, and takes three times as long over zlib. The section is made to look as if it
 * never was compressed. Returns why that failed, or NULL. */
static const char *expand(struct image *image, Elf *elf, const struct section *section) {
    GElf_Chdr packing;
    if (gelf_getchdr(section->handle, &packing) == NULL) {
        return elf_errmsg(-1);
    }
    if (packing.ch_type != ELFCOMPRESS_ZLIB && packing.ch_type != COMPRESSED_BY_ZSTD) {
        return "unknown compression type";
    }
    uint64_t size = packing.ch_size;
    Elf_Data *data = elf_getdata(section->handle, NULL);
    size_t skipped = gelf_fsize(elf, ELF_T_CHDR, 1, EV_CURRENT);
    struct packed_section packed = {(const char *)data->d_buf + skipped, data->d_size - skipped, size};
    char *plain = NULL;
    const char *cause = find_plain(image, &packed, packing.ch_type, &plain);
    if (cause != NULL) {
        return cause;
    }
    data->d_buf = plain;
    data->d_size = size;
    data->d_type = ELF_T_BYTE;
    GElf_Shdr header;
    gelf_getshdr(section->handle, &header);
    header.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    return gelf_update_shdr(section->handle, &header) != 0 ? NULL : elf_errmsg(-1);
}

/* Where variables live and what macros mean. libdw would decompress these too, which is a fifth of the work. */
static bool is_unused(const char *name) {
    return strncmp(name, ".debug_loc", 10) == 0 || strncmp(name, ".debug_mac", 10) == 0;
}

bool section_expand(struct image *image, const struct elf_file *file, const struct section *section) {
    GElf_Shdr header;
    if (gelf_getshdr(section->handle, &header) == NULL || (header.sh_flags & SHF_COMPRESSED) == 0 ||
        header.sh_type == SHT_NOBITS) {
        return true;
    }
    if (is_unused(section->name)) {
        header.sh_type = SHT_NOBITS;
        gelf_update_shdr(section->handle, &header);
        return true;
    }
    const char *cause = expand(image, file->elf, section);
    if (cause != NULL) {
        image_note_problem(image, "%s has no source lines: cannot decompress %s of %s: %s", image->name, section->name,
                           file->path, cause);
    }
    return cause == NULL;
}

bool sections_expand(struct image *image, const struct elf_file *file) {
    for (ptrdiff_t i = 0; i < arrlen(file->sections); i++) {
        if (strncmp(file->sections[i].name, ".debug_", 7) == 0 && !section_expand(image, file, &file->sections[i])) {
            return false;
        }
    }
    return true;
}

/* NULL unless the stream is whole. */
static char *expand_xz(const Elf_Data *data, size_t *size) {
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret status = lzma_stream_decoder(&stream, LARGEST_MINI_DEBUG, 0);
    stream.next_in = data->d_buf;
    stream.avail_in = data->d_size;
    char *plain = NULL;
    for (size_t room = 8 * data->d_size; status == LZMA_OK && room <= LARGEST_MINI_DEBUG; room *= 2) {
        plain = xrealloc(plain, room);
        stream.next_out = (uint8_t *)plain + stream.total_out;
        stream.avail_out = room - stream.total_out;
        status = lzma_code(&stream, LZMA_FINISH);
    }
    *size = stream.total_out;
    lzma_end(&stream);
    if (status != LZMA_STREAM_END) {
        free(plain);
        return NULL;
    }
    return plain;
}

bool mini_debug_open(struct image *image, struct symbol_table *table) {
    const struct section *section = section_named(image->sections, ".gnu_debugdata");
    if (section == NULL) {
        return false;
    }
    Elf_Data *data = elf_getdata(section->handle, NULL);
    size_t size = 0;
    char *bytes = data != NULL && data->d_buf != NULL && data->d_size > 0 ? expand_xz(data, &size) : NULL;
    struct elf_file *mini = &image->mini_debug;
    if (bytes != NULL) {
        arrput(image->blocks, bytes);
        mini->elf = elf_memory(bytes, size);
        mini->sections = elf_sections(mini->elf);
    }
    if (!symbol_table_open(table, mini->elf, mini->sections, SHT_SYMTAB)) {
        image_note_problem(image, "%s lacks names: its .gnu_debugdata section is damaged", image->name);
        return false;
    }
    return true;
}
