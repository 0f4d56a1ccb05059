/* The variants of indirect functions, such as memcpy. The symbol of one is a resolver, which the dynamic linker calls
 * to get the address of the code that suits the processor.
 *
 * So the variants are the functions whose addresses the resolver takes. Its bytes are searched, not decoded: a stray
 * match would also have to point at the very start of a function. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <string.h>

/* How deep to follow a resolver that leaves the choice to another function. */
enum { MOST_HELPERS = 2 };

enum { LEA = 0x8d, LOAD = 0x8b, CALL = 0xe8, JUMP = 0xe9, MODRM_MASK = 0xc7, MODRM_RIP_RELATIVE = 0x05 };

static bool starts_function(struct image *image, uint64_t address) {
    if (address < image->base || code_section_at(image, address) == NULL) {
        return false;
    }
    struct function function = function_by_own_symbol(image, address);
    return function.start == address && (function.kind == FUNCTION_NAMED || function.kind == FUNCTION_NAMELESS);
}

static int32_t operand_at(const uint8_t *bytes) {
    int32_t operand = 0;
    memcpy(&operand, bytes, sizeof operand);
    return operand;
}

/* The address that an instruction takes if its last four bytes are at `operand`, and it ends at `end`. */
static uint64_t address_taken(struct image *image, const uint8_t *operand, uint64_t end) {
    bool is_relative = (operand[-1] & MODRM_MASK) == MODRM_RIP_RELATIVE;
    if (is_relative && operand[-2] == LEA) {
        return end + operand_at(operand);
    }
    if (is_relative && operand[-2] == LOAD) {
        return got_slot_at(image, end + operand_at(operand)).own_address;
    }
    return image->header.e_type == ET_EXEC ? (uint32_t)operand_at(operand) : 0;
}

static uint64_t *variants_of(struct image *image, uint64_t resolver, int helpers) {
    size_t file_size = 0;
    const uint8_t *file = (const uint8_t *)elf_rawfile(image->elf, &file_size);
    uint64_t size = function_by_own_symbol(image, resolver).end - resolver;
    uint64_t offset = 0;
    if (!image_offset_of(image, resolver, &offset) || offset < 1 || offset > file_size || size > file_size - offset) {
        return NULL;
    }
    const uint8_t *code = file + offset;
    bool is_aarch64 = image->header.e_machine == EM_AARCH64;
    uint64_t *taken = is_aarch64 ? aarch64_addresses_taken(image, code, size, resolver) : NULL;
    for (size_t at = 1; !is_aarch64 && at + 4 <= size; at++) {
        arrput(taken, address_taken(image, code + at, resolver + at + 4));
    }
    uint64_t *variants = NULL;
    for (size_t i = 0; i < arrlenu(taken); i++) {
        if (taken[i] != resolver && starts_function(image, taken[i])) {
            arrput(variants, taken[i]);
        }
    }
    arrfree(taken);
    for (size_t at = 1; !is_aarch64 && variants == NULL && helpers > 0 && at + 4 <= size; at++) {
        uint64_t callee = resolver + at + 4 + operand_at(code + at);
        if ((code[at - 1] == CALL || code[at - 1] == JUMP) && starts_function(image, callee)) {
            variants = variants_of(image, callee, helpers - 1);
        }
    }
    return variants;
}

/* The best known comes first, and names a variant that has no symbol: `memcmp`, not `__memcmpeq` or the weak `bcmp`. */
static int by_renown(const void *left, const void *right) {
    const struct symbol *a = left;
    const struct symbol *b = right;
    int order = ORDER(strspn(a->name, "_"), strspn(b->name, "_"));
    order = order != 0 ? order : ORDER(a->binding != STB_GLOBAL, b->binding != STB_GLOBAL);
    return order != 0 ? order : strcmp(a->name, b->name);
}

/* Keeps the order of those at one address. */
static void insert(struct alias **variants, struct alias variant) {
    arrput(*variants, variant);
    size_t at = arrlenu(*variants) - 1;
    for (; at > 0 && (*variants)[at - 1].start > variant.start; at--) {
        (*variants)[at] = (*variants)[at - 1];
    }
    (*variants)[at] = variant;
}

const struct alias *image_variants(struct image *image) {
    if (image->variants_ready || (image->header.e_machine != EM_X86_64 && image->header.e_machine != EM_AARCH64)) {
        return image->variants;
    }
    image->variants_ready = true;
    image_index_functions(image);
    arrsort(image->indirect_functions, by_renown);
    for (size_t i = 0; i < arrlenu(image->indirect_functions); i++) {
        const struct symbol *indirect = &image->indirect_functions[i];
        uint64_t *starts = variants_of(image, indirect->address, MOST_HELPERS);
        for (size_t j = 0; j < arrlenu(starts); j++) {
            insert(&image->variants, (struct alias){starts[j], indirect->name});
        }
        arrfree(starts);
    }
    return image->variants;
}
