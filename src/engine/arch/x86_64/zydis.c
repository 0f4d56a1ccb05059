#include "engine/arch/x86_64/zydis.h"

#include "engine/runtime/array.h"
#include "engine/runtime/fail.h"
#include "engine/runtime/sys.h"

#include <elf.h>
#include <string.h>
#include <sys/mman.h>

#define FUNCTIONS(X)          \
    X(ZydisDecoderDecodeFull) \
    X(ZydisDecoderEnableMode) \
    X(ZydisDecoderInit)       \
    X(ZydisMnemonicGetString) \
    X(ZydisRegisterGetClass)  \
    X(ZydisRegisterGetId)     \
    X(ZydisRegisterGetLargestEnclosing)

/* Each of those is a jump through a pointer. */
#define X(name)                                   \
    __attribute__((used)) static void *to_##name; \
    __asm__(".pushsection .text; .globl " #name "; " #name ": jmp *to_" #name "(%rip); .popsection");
FUNCTIONS(X)
#undef X

/* The file, and room for its segments to move to their addresses. */
extern char zydis_image[], zydis_image_end[];
__asm__(".pushsection .data; .balign 4096; zydis_image: .incbin \"" ZYDIS_LIBRARY "\"; .skip 65536; zydis_image_end:;"
        ".popsection");

enum { MOST_HEADERS = 64, SECTION_OF_PACKED_RELOCATIONS = 19 };

static void fail_in_zydis(void) {
    engine_fail(0, "Zydis has failed, or has called a function that the engine lacks; please report this");
}

/* The checked ones, which hardened builds call, have one more argument. */
static void *import(const char *name) {
    static const struct {
        const char *name;
        void *function;
    } imports[] = {
        {"memcpy", memcpy}, {"__memcpy_chk", memcpy}, {"memset", memset}, {"__memset_chk", memset}, {"strlen", strlen},
    };
    for (size_t i = 0; i < COUNT_OF(imports); i++) {
        if (strcmp(name, imports[i].name) == 0) {
            return imports[i].function;
        }
    }
    return fail_in_zydis;
}

/* The last goes first, since each moves up. */
static void place_segments(const Elf64_Phdr *segments, unsigned count) {
    for (const Elf64_Phdr *segment = segments + count; segment-- > segments;) {
        char *start = zydis_image + segment->p_vaddr;
        if (segment->p_type != PT_LOAD) {
            continue;
        }
        if (segment->p_vaddr < segment->p_offset || start + segment->p_memsz > zydis_image_end) {
            engine_fail(0, "the engine has no room for the segments of " ZYDIS_LIBRARY);
        }
        if (segment->p_vaddr != segment->p_offset) {
            memmove(start, zydis_image + segment->p_offset, segment->p_filesz);
        }
        memset(start + segment->p_filesz, 0, segment->p_memsz - segment->p_filesz);
        uint64_t page = page_down((uintptr_t)start);
        long result = segment->p_flags & PF_X
                          ? sys(SYS_mprotect, page, (uintptr_t)start + segment->p_memsz - page, PROT_READ | PROT_EXEC)
                          : 0;
        if (result < 0) {
            engine_fail((int)-result, "the engine cannot make its decoder executable");
        }
    }
}

static void relocate(const Elf64_Rela *row, const Elf64_Sym *symbols, const char *names) {
    const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(row->r_info)];
    bool is_imported = symbol != symbols && symbol->st_shndx == SHN_UNDEF;
    char *target = is_imported ? import(names + symbol->st_name) : zydis_image + symbol->st_value;
    if (ELF64_R_TYPE(row->r_info) != R_X86_64_NONE) {
        *(char **)(zydis_image + row->r_offset) = target + row->r_addend;
    }
}

/* An even word is a place to relocate. An odd one has a bit for each of the 63 places that follow. */
static void relocate_packed(const uint64_t *words, size_t count) {
    uint64_t *place = (uint64_t *)zydis_image;
    for (const uint64_t *word = words; word < words + count; word++) {
        place = *word & 1 ? place : (uint64_t *)(zydis_image + *word);
        for (uint64_t bits = *word & 1 ? *word >> 1 : 1; bits != 0; bits &= bits - 1) {
            place[__builtin_ctzl(bits)] += (uintptr_t)zydis_image;
        }
        place += *word & 1 ? 63 : 1;
    }
}

static void find_functions(const Elf64_Sym *symbols, size_t count, const char *names) {
    for (const Elf64_Sym *symbol = symbols; symbol < symbols + count; symbol++) {
#define X(name) to_##name = strcmp(names + symbol->st_name, #name) == 0 ? zydis_image + symbol->st_value : to_##name;
        FUNCTIONS(X)
#undef X
    }
}

void zydis_link(void) {
    if (to_ZydisDecoderInit != NULL) {
        return;
    }
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)zydis_image;
    Elf64_Shdr sections[MOST_HEADERS];
    unsigned count = header->e_shnum < MOST_HEADERS ? header->e_shnum : MOST_HEADERS;
    memcpy(sections, zydis_image + header->e_shoff, count * sizeof *sections);
    place_segments((const Elf64_Phdr *)(zydis_image + header->e_phoff), header->e_phnum);
    for (const Elf64_Shdr *section = sections; section < sections + count; section++) {
        const void *rows = zydis_image + section->sh_addr;
        const Elf64_Shdr *linked = &sections[section->sh_link];
        if (section->sh_type == SHT_DYNSYM) {
            find_functions(rows, section->sh_size / sizeof(Elf64_Sym), zydis_image + linked->sh_addr);
        } else if (section->sh_type == SECTION_OF_PACKED_RELOCATIONS) {
            relocate_packed(rows, section->sh_size / sizeof(uint64_t));
        }
        for (size_t i = 0; section->sh_type == SHT_RELA && i < section->sh_size / sizeof(Elf64_Rela); i++) {
            relocate((const Elf64_Rela *)rows + i, (const Elf64_Sym *)(zydis_image + linked->sh_addr),
                     zydis_image + sections[linked->sh_link].sh_addr);
        }
    }
}
