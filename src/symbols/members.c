/* The layout of structures, from DWARF. */
#include "base/memory.h"
#include "symbols/entries.h"
#include "symbols/image_private.h"

#include <dwarf.h>
#include <string.h>

static bool is_named(Dwarf_Die *entry, const char *name) {
    const char *own = dwarf_diename(entry);
    return own != NULL && strcmp(own, name) == 0;
}

static bool find_in_unit(Dwarf_Die *unit, const char *name, Dwarf_Die *structure) {
    struct unit_layout *layout = unit_layout_read(unit);
    struct entry_walk walk = entry_walk_begin(layout, unit);
    bool found = false;
    while (!found && entry_walk_next(&walk, false)) {
        found = walk.tag == DW_TAG_structure_type && is_named(&walk.entry, name);
    }
    *structure = walk.entry;
    unit_layout_free(layout);
    return found;
}

static struct member describe(Dwarf_Die *entry) {
    Dwarf_Attribute attribute;
    Dwarf_Die type = *entry;
    struct member member = {dwarf_diename(entry)};
    dwarf_formudata(dwarf_attr(entry, DW_AT_data_member_location, &attribute), &member.offset);
    if (entry_follow(&type, DW_AT_type)) {
        dwarf_aggregate_size(&type, &member.size);
    }
    return member;
}

struct member *image_members(struct image *image, const char *name) {
    Dwarf_Die structure, entry;
    bool found = false;
    for (size_t i = 0; !found && i < unit_count(image); i++) {
        Dwarf_Die unit = unit_entry(image, i);
        found = find_in_unit(&unit, name, &structure);
    }
    struct member *members = NULL;
    for (int end = found ? dwarf_child(&structure, &entry) : 1; end == 0; end = dwarf_siblingof(&entry, &entry)) {
        if (dwarf_tag(&entry) == DW_TAG_member && dwarf_diename(&entry) != NULL) {
            arrput(members, describe(&entry));
        }
    }
    return members;
}
