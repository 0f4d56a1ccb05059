/* The forms are those of section 7.5.6 of DWARF 5, and GNU's. */
#include "symbols/cursor.h"

#include <dwarf.h>
#include <string.h>

uint64_t cursor_signed(struct cursor *cursor) {
    const uint8_t *start = cursor->next;
    uint64_t value = cursor_unsigned(cursor);
    size_t bits = 7 * (cursor->next - start);
    return bits > 0 && bits < 64 && value >> (bits - 1) != 0 ? value | UINT64_MAX << bits : value;
}

const char *cursor_string(struct cursor *cursor) {
    const char *text = (const char *)cursor->next;
    const uint8_t *end = memchr(text, '\0', cursor->end - cursor->next);
    cursor->next = end != NULL ? end + 1 : cursor->end;
    return end != NULL ? text : NULL;
}

uint64_t cursor_length(struct cursor *cursor) {
    uint64_t length = cursor_fixed(cursor, 4);
    cursor->offset_size = length == UINT32_MAX ? 8 : 4;
    return length == UINT32_MAX ? cursor_fixed(cursor, 8) : length;
}

int cursor_form_size(const struct cursor *cursor, unsigned form) {
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sig8:
    case DW_FORM_ref_sup8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return cursor->address_size;
    case DW_FORM_ref_addr:
        return cursor->version == 2 ? cursor->address_size : cursor->offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return cursor->offset_size;
    default:
        return SIZE_VARIES;
    }
}

/* Reads up to the bytes that are left of the value, and returns their number. */
static uint64_t rest_of(struct cursor *cursor, unsigned form) {
    switch (form) {
    case DW_FORM_exprloc:
    case DW_FORM_block:
        return cursor_unsigned(cursor);
    case DW_FORM_block1:
        return cursor_fixed(cursor, 1);
    case DW_FORM_block2:
        return cursor_fixed(cursor, 2);
    case DW_FORM_block4:
        return cursor_fixed(cursor, 4);
    case DW_FORM_string:
        cursor_string(cursor);
        return 0;
    case DW_FORM_sdata:
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        cursor_unsigned(cursor);
        return 0;
    default:
        return (uint64_t)cursor_form_size(cursor, form);
    }
}

void cursor_skip(struct cursor *cursor, unsigned form) {
    uint64_t rest = rest_of(cursor, form == DW_FORM_indirect ? cursor_unsigned(cursor) : form);
    cursor->next = cursor_after(cursor, rest);
}
