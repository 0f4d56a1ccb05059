/* Reads DWARF's encodings from untrusted bytes. What lies past the end reads as 0. */
#pragma once

#include "base/varint.h"

#include <stddef.h>

struct cursor {
    const uint8_t *next, *end;
    bool is_big_endian;
    uint8_t version, address_size, offset_size;
};

/* Where the next `size` bytes end, or else the cursor's do. */
static inline const uint8_t *cursor_after(const struct cursor *cursor, uint64_t size) {
    return size < (uint64_t)(cursor->end - cursor->next) ? cursor->next + size : cursor->end;
}

static inline uint64_t cursor_fixed(struct cursor *cursor, size_t size) {
    const uint8_t *start = cursor->next;
    cursor->next = cursor_after(cursor, size);
    uint64_t value = 0;
    for (ptrdiff_t i = 0; i < cursor->next - start; i++) {
        value = value << 8 | (cursor->is_big_endian ? start[i] : cursor->next[-1 - i]);
    }
    return value;
}

static inline uint64_t cursor_unsigned(struct cursor *cursor) {
    uint64_t value = 0;
    varint_read(&cursor->next, cursor->end, &value);
    return value;
}

uint64_t cursor_signed(struct cursor *cursor);
/* NULL if it has no end. */
const char *cursor_string(struct cursor *cursor);
/* Reads the length that a unit or a line program starts with, which also sets `offset_size`. */
uint64_t cursor_length(struct cursor *cursor);

enum { SIZE_VARIES = -1 };

/* Of a value in that DW_FORM_*. */
int cursor_form_size(const struct cursor *cursor, unsigned form);
/* Goes to the end if the form is unknown. */
void cursor_skip(struct cursor *cursor, unsigned form);
