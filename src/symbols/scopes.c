/* Qualified names from DWARF. An entry does not point to its parent, so the way down from the unit is searched for. */
#include "base/memory.h"
#include "symbols/image_private.h"

#include <dwarf.h>

enum { MOST_SCOPES = 64 };

struct children_of_entry {
    void *key;    /* an entry, by its address in memory */
    void **value; /* stb_ds array: its children that are scopes, which rise */
};

static bool is_class(int tag) {
    return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

static void **children_of(struct scope_index *scopes, Dwarf_Die *parent) {
    if (hmgeti(scopes->children, parent->addr) < 0) {
        void **children = NULL;
        Dwarf_Die child;
        for (int end = dwarf_child(parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
            int tag = dwarf_tag(&child);
            if (is_class(tag) || tag == DW_TAG_namespace || tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block) {
                arrput(children, child.addr);
            }
        }
        hmput(scopes->children, parent->addr, children);
    }
    return hmget(scopes->children, parent->addr);
}

/* Moves to the child that is or holds the entry. */
static bool descend(struct scope_index *scopes, Dwarf_Die *scope, const Dwarf_Die *entry) {
    void **children = children_of(scopes, scope);
    size_t low = 0;
    for (size_t high = arrlenu(children); low < high;) {
        size_t middle = (low + high) / 2;
        if (children[middle] <= entry->addr) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low > 0 && dwarf_die_addr_die(dwarf_cu_getdwarf(scope->cu), children[low - 1], scope) != NULL;
}

/* A definition outside its class points to the declaration within. */
static Dwarf_Die declaration_of(Dwarf_Die *entry) {
    Dwarf_Die declaration = *entry;
    entry_follow(&declaration, DW_AT_abstract_origin);
    return entry_follow(&declaration, DW_AT_specification) ? declaration : *entry;
}

/* A class with no name in a function is a lambda's. They are numbered within their block. */
static unsigned lambda_number(struct scope_index *scopes, Dwarf_Die *block, const Dwarf_Die *lambda) {
    void **children = children_of(scopes, block);
    unsigned number = 1;
    for (size_t i = 0; i < arrlenu(children) && children[i] < lambda->addr; i++) {
        Dwarf_Die child;
        number += dwarf_die_addr_die(dwarf_cu_getdwarf(block->cu), children[i], &child) != NULL &&
                  is_class(dwarf_tag(&child)) && dwarf_diename(&child) == NULL;
    }
    return number;
}

static void write_scope(struct scope_index *scopes, Dwarf_Die *parent, Dwarf_Die *scope, FILE *out) {
    const char *name = entry_text(scope, DW_AT_name);
    int tag = dwarf_tag(scope);
    bool is_local = dwarf_tag(parent) == DW_TAG_subprogram || dwarf_tag(parent) == DW_TAG_lexical_block;
    if (name != NULL) {
        fprintf(out, "%s::", name);
    } else if (tag == DW_TAG_namespace) {
        fputs("(anonymous namespace)::", out);
    } else if (is_class(tag)) {
        is_local ? fprintf(out, "{lambda#%u}::", lambda_number(scopes, parent, scope)) : fputs("{unnamed type}::", out);
    }
}

char *scope_qualified_name(struct scope_index *scopes, Dwarf_Die *entry) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = xmemstream(&text, &size);
    Dwarf_Die declaration = declaration_of(entry);
    Dwarf_Die scope;
    bool has_unit = dwarf_diecu(&declaration, &scope, NULL, NULL) != NULL;
    for (int depth = 0; has_unit && depth < MOST_SCOPES; depth++) {
        Dwarf_Die parent = scope;
        if (!descend(scopes, &scope, &declaration) || scope.addr == declaration.addr) {
            break;
        }
        write_scope(scopes, &parent, &scope, out);
    }
    const char *name = entry_text(entry, DW_AT_name);
    fputs(name != NULL ? name : UNKNOWN_FUNCTION, out);
    fclose(out);
    return text;
}

void scope_index_free(struct scope_index *scopes) {
    for (size_t i = 0; i < hmlenu(scopes->children); i++) {
        arrfree(scopes->children[i].value);
    }
    hmfree(scopes->children);
}
