/* Bitcode begins with an identification block, whose first record is a text such as "LLVM19.1.7". See "LLVM Bitcode
 * File Format". Only what LLVM's own writer puts there is understood. */
#include "collect/ir/producer.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* The magic number, then the entry to block 13 with abbreviations five bits wide. The block's length follows. */
static const uint8_t opening[] = {'B', 'C', 0xc0, 0xde, 0x35, 0x14, 0, 0};
/* The block first defines abbreviation 4, as code 1 and an array of six-bit characters. */
enum { FIRST_RECORD_BIT = 12 * 8 + 27, ID_WIDTH = 5, UNABBREVIATED = 3 };

struct bits {
    const uint8_t *bytes;
    size_t size, next;
};

/* Zeros follow the end. */
static unsigned read_fixed(struct bits *bits, unsigned width) {
    unsigned value = 0;
    for (unsigned i = 0; i < width; i++, bits->next++) {
        value |= bits->next / 8 < bits->size ? (bits->bytes[bits->next / 8] >> bits->next % 8 & 1U) << i : 0;
    }
    return value;
}

/* Five bits, and a sixth that says whether more follow. No number here takes more than two such pieces. */
static unsigned read_variable(struct bits *bits) {
    unsigned low = read_fixed(bits, 6);
    return low < 32 ? low : (low - 32) | read_fixed(bits, 6) << 5;
}

unsigned bitcode_producer(const uint8_t *start, size_t size) {
    static const char six_bit[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";
    if (size < sizeof opening || memcmp(start, opening, sizeof opening) != 0) {
        return 0;
    }
    struct bits bits = {start, size, FIRST_RECORD_BIT};
    /* rustc's text has hyphens, which the abbreviation cannot hold. */
    bool is_abbreviated = read_fixed(&bits, ID_WIDTH) != UNABBREVIATED;
    if (!is_abbreviated) {
        read_variable(&bits); /* the code */
    }
    char text[sizeof "LLVM123"] = {0};
    for (unsigned i = 0, length = read_variable(&bits); i < length && i < sizeof text - 1; i++) {
        text[i] = (char)(is_abbreviated ? six_bit[read_fixed(&bits, 6)] : (int)read_variable(&bits));
    }
    long version = strncmp(text, "LLVM", 4) == 0 ? strtol(text + 4, NULL, 10) : 0;
    return version > 0 ? (unsigned)version : 0;
}
