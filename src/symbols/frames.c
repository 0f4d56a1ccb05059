/* The bounds of functions, from the entries (FDEs) of .eh_frame, which `strip` leaves in place.
 *
 * libdw splits the section into entries, but leaves their addresses encoded. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <dwarf.h>
#include <string.h>

/* The size of a value in this encoding, or 0 for the forms that no linker uses for addresses. */
static size_t encoded_size(const struct image *image, uint8_t encoding) {
    switch (encoding & 7) {
    case DW_EH_PE_absptr:
        return image->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
    case DW_EH_PE_udata4:
        return 4;
    case DW_EH_PE_udata8:
        return 8;
    default:
        return 0;
    }
}

static uint64_t read_value(const struct image *image, const uint8_t *bytes, uint8_t encoding) {
    size_t size = encoded_size(image, encoding);
    uint64_t value = 0;
    for (size_t i = 0; i < size; i++) {
        value = value << 8 | bytes[image->header.e_ident[EI_DATA] == ELFDATA2MSB ? i : size - 1 - i];
    }
    return size == 4 && (encoding & DW_EH_PE_signed) != 0 ? (uint64_t)(int32_t)value : value;
}

static int read_entry(const struct image *image, Dwarf_Off offset, Dwarf_Off *next, Dwarf_CFI_Entry *entry) {
    if (image->frames.entries == NULL || offset >= image->frames.entries->d_size) {
        return 1;
    }
    return dwarf_next_cfi(image->header.e_ident, image->frames.entries, true, offset, next, entry);
}

/* Each letter of the augmentation string has its operand in the augmentation data; `R` has the encoding. */
static uint8_t address_encoding(const struct image *image, const Dwarf_CIE *common) {
    size_t at = 0;
    for (const char *letter = common->augmentation; *letter != '\0' && at < common->augmentation_data_size; letter++) {
        if (*letter == 'R') {
            return common->augmentation_data[at];
        }
        at += *letter == 'P' ? 1 + encoded_size(image, common->augmentation_data[at]) : *letter == 'L';
    }
    return DW_EH_PE_absptr;
}

static bool entry_span(const struct image *image, const Dwarf_CFI_Entry *entry, struct span *span) {
    Dwarf_CFI_Entry common;
    Dwarf_Off next = 0;
    if (dwarf_cfi_cie_p(entry) || read_entry(image, entry->fde.CIE_pointer, &next, &common) != 0 ||
        !dwarf_cfi_cie_p(&common)) {
        return false;
    }
    uint8_t encoding = address_encoding(image, &common.cie);
    ptrdiff_t size = (ptrdiff_t)encoded_size(image, encoding);
    const uint8_t *field = entry->fde.start;
    if (size == 0 || entry->fde.end - field < 2 * size) {
        return false;
    }
    span->start = read_value(image, field, encoding);
    if ((encoding & 0x70) == DW_EH_PE_pcrel) {
        span->start += image->frames.entries_address + (field - (const uint8_t *)image->frames.entries->d_buf);
    }
    span->end = span->start + read_value(image, field + size, encoding);
    return true;
}

static bool use_linker_table(struct image *image) {
    static const uint8_t usual[] = {1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                    DW_EH_PE_datarel | DW_EH_PE_sdata4};
    const struct section *section = section_named(image->sections, ".eh_frame_hdr");
    Elf_Data *data = section ? elf_getdata(section->handle, NULL) : NULL;
    if (data == NULL || data->d_buf == NULL || data->d_size < 12 || (uintptr_t)data->d_buf % 4 != 0 ||
        image->header.e_ident[EI_DATA] != ELFDATA2LSB || memcmp(data->d_buf, usual, sizeof usual) != 0) {
        return false;
    }
    const int32_t *words = data->d_buf;
    if ((uint32_t)words[2] > (data->d_size - 12) / 8) {
        return false;
    }
    image->frames.count = (uint32_t)words[2];
    image->frames.table = words + 3;
    image->frames.table_base = section->address;
    return true;
}

/* Static executables come without the linker's table. */
static void build_table(struct image *image) {
    struct frame_index *frames = &image->frames;
    Dwarf_CFI_Entry entry;
    for (Dwarf_Off offset = 0, next = 0; read_entry(image, offset, &next, &entry) == 0; offset = next) {
        struct span span;
        address_key key = 0;
        if (entry_span(image, &entry, &span) && span.end > span.start && key_of(image, span.start, offset, &key)) {
            arrput(frames->keys, key);
        }
    }
    frames->count = arrlen(frames->keys);
    address_key *spare = xcalloc(frames->count, sizeof *spare);
    keys_sort(frames->keys, spare, frames->count);
    free(spare);
}

static void index_frames(struct image *image) {
    struct frame_index *frames = &image->frames;
    frames->ready = true;
    const struct section *section = section_named(image->sections, ".eh_frame");
    frames->entries = section ? elf_getdata(section->handle, NULL) : NULL;
    if (frames->entries == NULL || frames->entries->d_buf == NULL || image->header.e_type == ET_REL) {
        return;
    }
    frames->entries_address = section->address;
    if (!use_linker_table(image)) {
        build_table(image);
    }
}

static uint64_t start_of(const struct image *image, size_t position) {
    const struct frame_index *frames = &image->frames;
    return frames->table ? frames->table_base + frames->table[2 * position]
                         : key_address(image, frames->keys[position]);
}

static Dwarf_Off offset_of(const struct frame_index *frames, size_t position) {
    return frames->table ? frames->table_base + frames->table[2 * position + 1] - frames->entries_address
                         : (uint32_t)frames->keys[position];
}

bool frame_at(struct image *image, uint64_t address, struct span *span) {
    if (!image->frames.ready) {
        index_frames(image);
    }
    size_t before = 0;
    *span = (struct span){0, UINT64_MAX};
    for (size_t high = image->frames.count; before < high;) {
        size_t middle = (before + high) / 2;
        if (start_of(image, middle) <= address) {
            before = middle + 1;
        } else {
            high = middle;
            span->end = start_of(image, middle);
        }
    }
    Dwarf_CFI_Entry entry;
    Dwarf_Off next = 0;
    struct span last;
    if (before == 0 || read_entry(image, offset_of(&image->frames, before - 1), &next, &entry) != 0 ||
        !entry_span(image, &entry, &last) || last.start > address) {
        return false;
    }
    if (address >= last.end) {
        span->start = last.end;
        return false;
    }
    *span = (struct span){last.start, last.end < span->end ? last.end : span->end};
    return true;
}
