#include "vm/debug_names.h"

#include "base/memory.h"

#include <dwarf.h>
#include <string.h>

enum { DEEPEST_SCOPE = 256 };

struct reader {
    const char *prefixes;
    struct debug_names names;
    bool unit_has_enumerators;
};

const char *skip_prefix(const char *name, const char *prefixes, bool ignores_case) {
    while (name != NULL && prefixes != NULL && *prefixes != '\0') {
        size_t length = strcspn(prefixes, ",");
        if (length > 0 && (ignores_case ? strncasecmp : strncmp)(name, prefixes, length) == 0 && name[length] != '\0') {
            return name + length;
        }
        prefixes += length + (prefixes[length] == ',');
    }
    return NULL;
}

static void read_enumeration(struct reader *reader, Dwarf_Die *type) {
    struct debug_name *enumerators = NULL;
    Dwarf_Die child;
    for (int status = dwarf_child(type, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
        struct debug_name row = {.name = skip_prefix(dwarf_diename(&child), reader->prefixes, true)};
        Dwarf_Attribute value;
        if (row.name != NULL && dwarf_formudata(dwarf_attr(&child, DW_AT_const_value, &value), &row.value) == 0) {
            arrput(enumerators, row);
        }
    }
    reader->unit_has_enumerators |= enumerators != NULL;
    if (arrlen(enumerators) > arrlen(reader->names.enumerators)) {
        arrfree(reader->names.enumerators);
        reader->names.enumerators = enumerators;
    } else {
        arrfree(enumerators);
    }
}

static void read_scope(struct reader *reader, Dwarf_Die *scope, int depth) {
    Dwarf_Die child;
    for (int status = dwarf_child(scope, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        Dwarf_Addr address, base, end;
        if (tag == DW_TAG_enumeration_type) {
            read_enumeration(reader, &child);
        } else if (tag == DW_TAG_label && dwarf_lowpc(&child, &address) == 0) {
            struct debug_name label = {address, skip_prefix(dwarf_diename(&child), reader->prefixes, false)};
            if (label.name != NULL) {
                arrput(reader->names.labels, label);
            }
        } else if (depth < DEEPEST_SCOPE) {
            if (tag == DW_TAG_subprogram && dwarf_ranges(&child, 0, &base, &address, &end) > 0) {
                arrput(reader->names.functions, address);
            }
            read_scope(reader, &child, depth + 1);
        }
    }
}

struct debug_names debug_names_read(struct image *image, const char *prefixes, uint64_t address) {
    struct reader reader = {.prefixes = prefixes};
    Dwarf *dwarf = prefixes ? image_dwarf(image) : NULL;
    Dwarf_Die root;
    for (Dwarf_CU *unit = NULL; dwarf && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;) {
        if (address == 0 || dwarf_haspc(&root, address) == 1) {
            size_t functions = arrlenu(reader.names.functions);
            reader.unit_has_enumerators = false;
            read_scope(&reader, &root, 0);
            arrsetlen(reader.names.functions,
                      reader.unit_has_enumerators ? arrlenu(reader.names.functions) : functions);
        }
    }
    return reader.names;
}

void debug_names_free(struct debug_names *names) {
    arrfree(names->labels);
    arrfree(names->enumerators);
    arrfree(names->functions);
}
