/* Walks the entries of a unit of DWARF, about eight times as fast as libdw steps from one to the next. libdw decodes
 * the attributes of the few that matter. */
#pragma once

#include "symbols/cursor.h"

#include <elfutils/libdw.h>

/* A unit's abbreviations, arranged for skipping. A damaged unit seems to end early. */
struct unit_layout;

struct unit_layout *unit_layout_read(Dwarf_Die *unit);
void unit_layout_free(struct unit_layout *layout);

struct entry_walk {
    Dwarf_Die entry;
    unsigned tag;
    unsigned depth; /* 1 for a child of the entry that the walk began at */
    bool has_code;  /* an address, or ranges of them */
    /* The rest is private. */
    const struct unit_layout *layout;
    struct cursor cursor;
    const uint8_t *sibling;
    bool has_children;
};

struct entry_walk entry_walk_begin(const struct unit_layout *layout, const Dwarf_Die *root);
/* Moves to the next entry below the root, in the order of the file: into the present one if `descends`, else past it.
 */
bool entry_walk_next(struct entry_walk *walk, bool descends);

/* As dwarf_attr, but faster, for an entry that a walk with this layout came to. */
Dwarf_Attribute *walked_attribute(const struct unit_layout *layout, Dwarf_Die *entry, unsigned name,
                                  Dwarf_Attribute *result);
/* The same for an unsigned constant; 0 if there is none. */
uint64_t walked_number(const struct unit_layout *layout, Dwarf_Die *entry, unsigned name);
