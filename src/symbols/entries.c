#include "symbols/entries.h"

#include "base/memory.h"

#include <dwarf.h>

/* Compilers number a unit's abbreviations from 1 up. */
enum { LARGEST_CODE = 1 << 20 };

/* Attributes of fixed size, and then one that needs reading. */
struct step {
    uint32_t skipped;
    uint16_t form; /* or 0 */
    bool is_sibling;
};

struct attribute {
    unsigned name, form;
    int size;
    Dwarf_Sword constant; /* of DW_FORM_implicit_const */
};

struct abbreviation {
    uint32_t first_step, steps; /* none if there is no such code */
    uint32_t first_attribute, attributes;
    uint16_t tag;
    bool has_children, has_code;
};

struct unit_layout {
    struct cursor whole;
    struct abbreviation *by_code; /* stb_ds arrays */
    struct step *steps;
    struct attribute *attributes;
};

static void add_abbreviation(struct unit_layout *layout, Dwarf_Abbrev *source) {
    struct abbreviation made = {.first_step = arrlenu(layout->steps),
                                .first_attribute = arrlenu(layout->attributes),
                                .tag = dwarf_getabbrevtag(source),
                                .has_children = dwarf_abbrevhaschildren(source)};
    uint32_t skipped = 0;
    unsigned name = 0, form = 0;
    Dwarf_Sword constant = 0;
    for (; dwarf_getabbrevattr_data(source, made.attributes, &name, &form, &constant, NULL) == 0; made.attributes++) {
        made.has_code |= name == DW_AT_low_pc || name == DW_AT_ranges;
        bool is_sibling = name == DW_AT_sibling && form == DW_FORM_ref4;
        int size = cursor_form_size(&layout->whole, form);
        arrput(layout->attributes, ((struct attribute){name, form, size, constant}));
        if (size == SIZE_VARIES || is_sibling) {
            arrput(layout->steps, ((struct step){skipped, form, is_sibling}));
        }
        skipped = size == SIZE_VARIES || is_sibling ? 0 : skipped + size;
    }
    arrput(layout->steps, (struct step){skipped});
    made.steps = arrlenu(layout->steps) - made.first_step;
    unsigned code = dwarf_getabbrevcode(source);
    while (arrlenu(layout->by_code) <= code) {
        arrput(layout->by_code, (struct abbreviation){0});
    }
    layout->by_code[code] = made;
}

/* libdw has read the unit's header, so that much is there. It is asked whether the last byte is too. */
struct unit_layout *unit_layout_read(Dwarf_Die *unit) {
    struct unit_layout *layout = xcalloc(1, sizeof *layout);
    Dwarf *dwarf = dwarf_cu_getdwarf(unit->cu);
    Dwarf_Half version = 0;
    struct cursor cursor = {.end = unit->addr};
    if (dwarf == NULL || dwarf_cu_info(unit->cu, &version, NULL, NULL, NULL, NULL, &cursor.address_size, NULL) != 0) {
        return layout;
    }
    const uint8_t *start = cursor.next = cursor.end - dwarf_cuoffset(unit);
    cursor.version = version;
    cursor.is_big_endian = elf_getident(dwarf_getelf(dwarf), NULL)[EI_DATA] == ELFDATA2MSB;
    uint64_t length = cursor_length(&cursor);
    uintptr_t end = (uintptr_t)cursor.next + length;
    Dwarf_Die last;
    if (dwarf_die_addr_die(dwarf, (void *)(end - 1), &last) == NULL || last.cu != unit->cu) {
        return layout;
    }
    layout->whole = cursor;
    layout->whole.next = start;
    layout->whole.end = (const uint8_t *)end;
    size_t size = 0;
    for (Dwarf_Off offset = 0;; offset += size) {
        Dwarf_Abbrev *source = dwarf_getabbrev(unit, offset, &size);
        if (source == NULL || source == DWARF_END_ABBREV || dwarf_getabbrevcode(source) > LARGEST_CODE) {
            return layout;
        }
        add_abbreviation(layout, source);
    }
}

void unit_layout_free(struct unit_layout *layout) {
    if (layout != NULL) {
        arrfree(layout->by_code);
        arrfree(layout->steps);
        arrfree(layout->attributes);
        free(layout);
    }
}

/* False at the end of a list of children, which anything unreadable is too. */
static bool read_entry(struct entry_walk *walk) {
    const struct unit_layout *layout = walk->layout;
    struct cursor *cursor = &walk->cursor;
    walk->entry.addr = (void *)cursor->next;
    uint64_t code = cursor_unsigned(cursor);
    if (code >= arrlenu(layout->by_code) || layout->by_code[code].steps == 0) {
        cursor->next = code == 0 ? cursor->next : cursor->end;
        return false;
    }
    const struct abbreviation *abbreviation = &layout->by_code[code];
    walk->tag = abbreviation->tag;
    walk->has_code = abbreviation->has_code;
    walk->has_children = abbreviation->has_children;
    walk->sibling = NULL;
    const struct step *step = layout->steps + abbreviation->first_step;
    for (const struct step *end = step + abbreviation->steps; step < end; step++) {
        cursor->next = cursor_after(cursor, step->skipped);
        if (step->is_sibling) {
            walk->sibling = cursor_after(&layout->whole, cursor_fixed(cursor, 4));
        } else if (step->form != 0) {
            cursor_skip(cursor, step->form);
        }
    }
    return true;
}

struct entry_walk entry_walk_begin(const struct unit_layout *layout, const Dwarf_Die *root) {
    struct entry_walk walk = {.entry.cu = root->cu, .layout = layout, .cursor = layout->whole};
    if (layout->by_code != NULL && (const uint8_t *)root->addr < walk.cursor.end) {
        walk.cursor.next = root->addr;
        read_entry(&walk);
    }
    return walk;
}

bool entry_walk_next(struct entry_walk *walk, bool descends) {
    unsigned deepest = walk->depth + (descends || walk->depth == 0);
    for (;;) {
        if (walk->has_children && walk->depth >= deepest && walk->sibling != NULL &&
            walk->sibling > walk->cursor.next) {
            walk->cursor.next = walk->sibling;
        } else {
            walk->depth += walk->has_children;
        }
        while (walk->depth > 0 && !read_entry(walk)) {
            walk->depth--;
        }
        if (walk->depth <= deepest) {
            walk->entry.abbrev = NULL;
            walk->has_children &= walk->depth > 0;
            return walk->depth > 0;
        }
    }
}

/* Leaves the cursor at the attribute's value. */
static const struct attribute *seek(const struct unit_layout *layout, struct cursor *cursor, unsigned name) {
    uint64_t code = cursor_unsigned(cursor);
    for (uint32_t i = 0; code < arrlenu(layout->by_code) && i < layout->by_code[code].attributes; i++) {
        const struct attribute *attribute = &layout->attributes[layout->by_code[code].first_attribute + i];
        if (attribute->name == name) {
            return attribute;
        }
        if (attribute->size == SIZE_VARIES) {
            cursor_skip(cursor, attribute->form);
        } else {
            cursor->next = cursor_after(cursor, attribute->size);
        }
    }
    return NULL;
}

Dwarf_Attribute *walked_attribute(const struct unit_layout *layout, Dwarf_Die *entry, unsigned name,
                                  Dwarf_Attribute *result) {
    struct cursor cursor = layout->whole;
    cursor.next = entry->addr;
    const struct attribute *found = seek(layout, &cursor, name);
    if (found == NULL) {
        return NULL;
    }
    if (found->size <= 0 || found->size > cursor.end - cursor.next) {
        return dwarf_attr(entry, name, result);
    }
    *result = (Dwarf_Attribute){name, found->form, (unsigned char *)cursor.next, entry->cu};
    return result;
}

uint64_t walked_number(const struct unit_layout *layout, Dwarf_Die *entry, unsigned name) {
    struct cursor cursor = layout->whole;
    cursor.next = entry->addr;
    const struct attribute *found = seek(layout, &cursor, name);
    if (found != NULL && found->form == DW_FORM_implicit_const) {
        return found->constant;
    }
    Dwarf_Attribute attribute;
    Dwarf_Word number = 0;
    dwarf_formudata(walked_attribute(layout, entry, name, &attribute), &number);
    return number;
}
