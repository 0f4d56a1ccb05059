#include "engine/record/region.h"

#include "engine/runtime/guest.h"

#include <string.h>

uint32_t region_named(enum counts_region_kind kind, uint32_t parent, const char *name) {
    for (uint64_t key = hash_bytes((uint64_t)parent << 8 | kind, name, strlen(name));; key++) {
        uint32_t *row = map_place(&ledger.regions, key);
        if (*row == NONE) {
            *row = ledger_append(TABLE_REGIONS, &(struct counts_region){kind, parent, ledger_add_string(name)}, 1);
        }
        const struct counts_region *found = region_row(*row);
        if (found->kind == kind && found->parent == parent && strcmp(ledger_text(found->name), name) == 0) {
            return *row;
        }
    }
}

const char *region_read_name(char name[MAX_REGION_NAME], uint64_t address) {
    name[0] = '\0';
    guest_read_string(name, address, MAX_REGION_NAME - 1);
    name[MAX_REGION_NAME - 1] = '\0';
    return name[0] != '\0' ? name : "(unnamed)";
}

void regions_forked(void) {
    for (uint32_t region = 0; region < ledger.tables[TABLE_REGIONS].count; region++) {
        region_row(region)->entries = 0;
        memset(region_row(region)->events, 0, sizeof region_row(region)->events);
    }
}
