/* Sorted addresses, eight bytes each. A radix sort, since qsort on libc's symbols alone would outlast /bin/true. */
#include "symbols/image_private.h"

bool key_of(const struct image *image, uint64_t address, uint32_t index, address_key *key) {
    *key = (address - image->base) << 32 | index;
    return address - image->base < UINT32_MAX;
}

static void sort_by_byte(const address_key *from, address_key *to, size_t count, unsigned shift) {
    size_t next[257] = {0};
    for (size_t i = 0; i < count; i++) {
        next[(from[i] >> shift & 255) + 1]++;
    }
    for (size_t digit = 1; digit < 256; digit++) {
        next[digit] += next[digit - 1];
    }
    for (size_t i = 0; i < count; i++) {
        to[next[from[i] >> shift & 255]++] = from[i];
    }
}

void keys_sort(address_key *keys, address_key *spare, size_t count) {
    for (unsigned shift = 32; shift < 64; shift += 16) {
        sort_by_byte(keys, spare, count, shift);
        sort_by_byte(spare, keys, count, shift + 8);
    }
}

size_t keys_up_to(const struct image *image, const address_key *keys, size_t count, uint64_t address) {
    size_t low = 0;
    while (low < count) {
        size_t middle = (low + count) / 2;
        if (key_address(image, keys[middle]) <= address) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}
