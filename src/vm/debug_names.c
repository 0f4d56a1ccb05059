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

static bool is_at(Dwarf_Die *variable, uint64_t address) {
    Dwarf_Attribute location, indexed;
    Dwarf_Op *operations;
    size_t count;
    Dwarf_Addr found;
    if (dwarf_getlocation(dwarf_attr(variable, DW_AT_location, &location), &operations, &count) != 0 || count != 1) {
        return false;
    }
    return operations->atom == DW_OP_addr ? operations->number == address
                                          : dwarf_getlocation_attr(&location, operations, &indexed) == 0 &&
                                                dwarf_formaddr(&indexed, &found) == 0 && found == address;
}

static uint64_t first_dimension(Dwarf_Die *variable) {
    Dwarf_Attribute attribute;
    Dwarf_Die type, range;
    Dwarf_Word value;
    if (dwarf_formref_die(dwarf_attr_integrate(variable, DW_AT_type, &attribute), &type) == NULL ||
        dwarf_peel_type(&type, &type) != 0 || dwarf_tag(&type) != DW_TAG_array_type ||
        dwarf_child(&type, &range) != 0) {
        return 0;
    }
    return dwarf_formudata(dwarf_attr(&range, DW_AT_count, &attribute), &value) == 0         ? value
           : dwarf_formudata(dwarf_attr(&range, DW_AT_upper_bound, &attribute), &value) == 0 ? value + 1
                                                                                             : 0;
}

static uint64_t find_array(Dwarf_Die *scope, uint64_t address, int depth) {
    Dwarf_Die child;
    uint64_t length = 0;
    for (int status = dwarf_child(scope, &child); status == 0 && length == 0;
         status = dwarf_siblingof(&child, &child)) {
        if (dwarf_tag(&child) == DW_TAG_variable && is_at(&child, address)) {
            length = first_dimension(&child);
        } else if (depth < DEEPEST_SCOPE) {
            length = find_array(&child, address, depth + 1);
        }
    }
    return length;
}

uint64_t debug_array_length(struct image *image, uint64_t address) {
    Dwarf *dwarf = image_dwarf(image);
    Dwarf_Die root;
    uint64_t length = 0;
    for (Dwarf_CU *unit = NULL;
         dwarf && length == 0 && dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &root, NULL) == 0;) {
        length = find_array(&root, address, 0);
    }
    return length;
}
