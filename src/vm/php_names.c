/* PHP has many handlers for each opcode, one for each kind of operands. An array says where those of each begin. */
#include "vm/vm.h"

#include "base/memory.h"

#include <gelf.h>
#include <string.h>

enum { FIRST_HANDLER = 0xffff, FEWEST_OPCODES = 190, MOST_OPCODES = 256 };

/* Each of the other bits of a row multiplies the handlers: by the kinds of three operands, whether the result is used,
 * how an argument is passed, the branch that follows, isset or empty, and whether calls are observed. */
static uint64_t count_handlers(uint32_t row) {
    static const uint8_t factors[] = {5, 5, 5, 2, 2, 3, 1, 1, 2, 2};
    uint64_t count = 1;
    for (unsigned i = 0; i < COUNT_OF(factors); i++) {
        count *= row >> (16 + i) & 1 ? factors[i] : 1;
    }
    return count;
}

/* The array has no symbol, but each row starts where the one before ends, or repeats it, or is that of an unused opcode
 * and points to the last handler. Returns how many rows at `rows` are like that. */
static size_t count_rows(const uint8_t *rows, size_t size, uint64_t last) {
    size_t count = 0;
    for (uint64_t next = 0, before = 0; count < MOST_OPCODES && (count + 1) * sizeof(uint32_t) <= size; count++) {
        uint32_t row;
        memcpy(&row, rows + count * sizeof row, sizeof row);
        if ((row & FIRST_HANDLER) == next) {
            next += count_handlers(row);
            before = row;
        } else if (count == 0 || (row != last && (row != before || row == 0))) {
            break;
        }
    }
    return count;
}

static const uint8_t *find_rows(const struct binary *binary, uint64_t last, size_t *count) {
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(image_elf(binary->image), section)) != NULL;) {
        size_t size = 0;
        const uint8_t *bytes = gelf_getshdr(section, &header) != NULL && header.sh_flags == SHF_ALLOC
                                   ? binary_bytes(binary, header.sh_addr, &size)
                                   : NULL;
        for (size_t offset = 0; bytes != NULL && offset < size && offset < header.sh_size; offset += sizeof(uint32_t)) {
            if ((*count = count_rows(bytes + offset, size - offset, last)) >= FEWEST_OPCODES) {
                return bytes + offset;
            }
        }
    }
    return NULL;
}

struct handler *number_php_handlers(const struct binary *binary, const struct handler *handlers) {
    struct handler *numbered = NULL;
    size_t count = 0;
    int64_t last = arrlast(handlers).opcode;
    const uint8_t *rows = find_rows(binary, last, &count);
    for (const struct handler *handler = handlers; handler < arrend(handlers); handler++) {
        size_t before = arrlenu(numbered);
        for (size_t opcode = 0; rows != NULL && handler->opcode != last && opcode < count; opcode++) {
            uint32_t row;
            memcpy(&row, rows + opcode * sizeof row, sizeof row);
            if ((uint64_t)handler->opcode - (row & FIRST_HANDLER) < count_handlers(row)) {
                arrput(numbered, ((struct handler){.address = handler->address, .opcode = (int64_t)opcode}));
            }
        }
        if (arrlenu(numbered) == before) { /* one that the optimiser picks by type has no name */
            arrput(numbered, ((struct handler){.address = handler->address, .opcode = handler->opcode + MOST_OPCODES}));
        }
    }
    return numbered;
}
