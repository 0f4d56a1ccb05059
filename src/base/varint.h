/* Unsigned LEB128 numbers, which are also the varints of protocol buffers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { VARINT_MAX_SIZE = 10 };

/* Returns the end of what it wrote. */
static inline uint8_t *varint_write(uint8_t *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) {
        *out++ = (uint8_t)value | 0x80;
    }
    *out++ = (uint8_t)value;
    return out;
}

/* Advances `in`. False if the number is cut short or too long. */
static inline bool varint_read(const uint8_t **in, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *in < end; shift += 7) {
        uint8_t byte = *(*in)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return false;
}

/* Maps differences 0, -1, 1, -2... to 0, 1, 2, 3..., so that small ones of either sign are short. */
static inline uint64_t zigzag(uint64_t difference) {
    return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t value) {
    return value >> 1 ^ -(value & 1);
}
