/* Names for the stubs of procedure linkage tables. On x86-64, linkers lay them out differently, but each stub either
 * jumps through a word of the GOT, or (the lazy half of a split stub) pushes the number of its relocation. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <string.h>

static Elf_Data *relocations_in(const struct image *image, const char *name) {
    const struct section *section = section_named(image->sections, name);
    return section ? elf_getdata(section->handle, NULL) : NULL;
}

static struct got_slot target_of(struct image *image, const struct symbol_table *imports, const GElf_Rela *relocation) {
    struct got_slot slot = {relocation->r_offset};
    GElf_Sym row;
    switch (GELF_R_TYPE(relocation->r_info)) {
    case R_X86_64_IRELATIVE:
    case R_AARCH64_IRELATIVE:
        slot.symbol = symbol_starting_at(image, relocation->r_addend, STT_GNU_IFUNC);
        return slot;
    case R_X86_64_JUMP_SLOT:
    case R_X86_64_GLOB_DAT:
    case R_AARCH64_JUMP_SLOT:
    case R_AARCH64_GLOB_DAT:
        if (gelf_getsym(imports->rows, GELF_R_SYM(relocation->r_info), &row) != NULL) {
            slot.symbol = symbol_table_name(imports, &row);
            slot.own_address = row.st_shndx != SHN_UNDEF ? row.st_value : 0;
        }
        return slot;
    default:
        return slot;
    }
}

static void index_slots(struct image *image) {
    static const char *const names[] = {".rela.plt", ".rela.dyn"};
    image->plt_ready = true;
    struct symbol_table imports = {0};
    symbol_table_open(&imports, image->elf, image->sections, SHT_DYNSYM);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        Elf_Data *data = relocations_in(image, names[i]);
        GElf_Rela relocation;
        /* Backwards, to stop short of the relative relocations: linkers put them first, and they can be megabytes. */
        for (size_t row = data ? data->d_size / sizeof relocation : 0; row-- > 0;) {
            if (gelf_getrela(data, (int)row, &relocation) == NULL ||
                GELF_R_TYPE(relocation.r_info) == R_X86_64_RELATIVE ||
                GELF_R_TYPE(relocation.r_info) == R_AARCH64_RELATIVE) {
                break;
            }
            struct got_slot slot = target_of(image, &imports, &relocation);
            if (slot.symbol != NULL) {
                hmputs(image->plt_slots, slot);
            }
        }
    }
}

struct got_slot got_slot_at(struct image *image, uint64_t address) {
    if (!image->plt_ready) {
        index_slots(image);
    }
    return hmgets(image->plt_slots, address);
}

static int32_t operand_at(const uint8_t *bytes) {
    int32_t operand = 0;
    memcpy(&operand, bytes, sizeof operand);
    return operand;
}

static const char *stub_target(struct image *image, const uint8_t *stub, size_t size, uint64_t address) {
    static const uint8_t jump_through_memory[] = {0xff, 0x25};
    static const uint8_t endbr64_push[] = {0xf3, 0x0f, 0x1e, 0xfa, 0x68};
    GElf_Rela relocation;
    if (size >= sizeof endbr64_push + 4 && memcmp(stub, endbr64_push, sizeof endbr64_push) == 0 &&
        gelf_getrela(relocations_in(image, ".rela.plt"), operand_at(stub + sizeof endbr64_push), &relocation)) {
        return got_slot_at(image, relocation.r_offset).symbol;
    }
    for (size_t end = 6; end <= size; end++) {
        if (memcmp(stub + end - 6, jump_through_memory, sizeof jump_through_memory) == 0) {
            return got_slot_at(image, address + end + operand_at(stub + end - 4)).symbol;
        }
    }
    return NULL;
}

/* Short stubs are a jump and a two-byte nop. Section headers do not reliably give the size. */
static size_t stub_size(const Elf_Data *data) {
    static const uint8_t nop[] = {0x66, 0x90};
    return data->d_size >= 8 && memcmp((const uint8_t *)data->d_buf + 6, nop, sizeof nop) == 0 ? 8 : 16;
}

bool plt_at(struct image *image, const struct section *section, uint64_t address, struct function *function) {
    bool is_aarch64 = image->header.e_machine == EM_AARCH64;
    if ((image->header.e_machine != EM_X86_64 && !is_aarch64) || strstr(section->name, "plt") == NULL) {
        return false;
    }
    Elf_Data *data = elf_getdata(section->handle, NULL);
    if (data == NULL || data->d_buf == NULL) {
        return false;
    }
    if (is_aarch64) {
        return aarch64_plt_at(image, data, section->address, address, function);
    }
    size_t size = stub_size(data);
    uint64_t offset = (address - section->address) / size * size;
    uint64_t start = section->address + offset;
    const char *target =
        offset + size <= data->d_size ? stub_target(image, (const uint8_t *)data->d_buf + offset, size, start) : NULL;
    if (target != NULL) {
        *function = (struct function){start, start, start + size, target, FUNCTION_PLT};
    }
    return target != NULL;
}
