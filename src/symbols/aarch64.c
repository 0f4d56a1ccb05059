/* The little that naming needs to read of AArch64 code: addresses that are made of an `adrp` and an offset. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <string.h>

enum { WORD = sizeof(uint32_t) };

static uint32_t word_at(const uint8_t *code, size_t offset) {
    uint32_t word = 0;
    memcpy(&word, code + offset, sizeof word);
    return word;
}

static bool is_adrp(uint32_t word) {
    return (word & 0x9f000000) == 0x90000000;
}

/* Of an `adr`, in bytes; of an `adrp`, in pages. */
static int64_t distance_of(uint32_t word) {
    return (int64_t)((int32_t)(word << 8) >> 13) * 4 + (word >> 29 & 3);
}

static uint64_t page_of(uint32_t adrp, uint64_t address) {
    return ((address >> 12) + distance_of(adrp)) << 12;
}

static bool is_load_of_word(uint32_t word) {
    return (word & 0xffc00000) == 0xf9400000;
}

static uint64_t offset_of(uint32_t word) {
    return word >> 10 & 0xfff;
}

/* A stub is `adrp x16; ldr x17; add x16; br x17`, perhaps with a landing pad and an authentication. */
bool aarch64_plt_at(struct image *image, const Elf_Data *data, uint64_t base, uint64_t address,
                    struct function *function) {
    enum { LONGEST_STUB = 6 * WORD };
    const uint32_t br_x17 = 0xd61f0220, bti_c = 0xd503245f;
    const uint8_t *code = data->d_buf;
    size_t offset = (address - base) / WORD * WORD;
    size_t end = offset + WORD;
    while (end <= data->d_size && end - offset < LONGEST_STUB && word_at(code, end - WORD) != br_x17) {
        end += WORD;
    }
    for (size_t length = 4 * WORD; end <= data->d_size && length <= end && length < LONGEST_STUB; length += WORD) {
        size_t start = end - length;
        if (is_adrp(word_at(code, start)) && is_load_of_word(word_at(code, start + WORD))) {
            uint64_t slot = page_of(word_at(code, start), base + start) + 8 * offset_of(word_at(code, start + WORD));
            const char *target = got_slot_at(image, slot).symbol;
            start -= start > 0 && word_at(code, start - WORD) == bti_c ? WORD : 0;
            if (target == NULL || offset < start) {
                return false;
            }
            *function = (struct function){base + start, base + start, base + end, target, FUNCTION_PLT};
            return true;
        }
    }
    return false;
}

/* Each page goes with the offsets that follow it, until its register is written again. */
uint64_t *aarch64_addresses_taken(struct image *image, const uint8_t *code, size_t size, uint64_t address) {
    uint64_t *taken = NULL;
    for (size_t at = 0; at + WORD <= size; at += WORD) {
        uint32_t first = word_at(code, at);
        if ((first & 0x9f000000) == 0x10000000) {
            arrput(taken, address + at + distance_of(first));
        }
        for (size_t later = at + WORD; is_adrp(first) && later + WORD <= size; later += WORD) {
            uint32_t word = word_at(code, later);
            uint64_t page = page_of(first, address + at);
            if ((word >> 5 & 31) != (first & 31)) {
                continue;
            }
            if (is_load_of_word(word)) {
                arrput(taken, got_slot_at(image, page + 8 * offset_of(word)).own_address);
            } else if ((word & 0xffc00000) == 0x91000000) {
                arrput(taken, page + offset_of(word));
            }
            if ((word & 31) == (first & 31)) {
                break;
            }
        }
    }
    return taken;
}
