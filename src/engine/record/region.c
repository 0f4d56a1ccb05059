#include "engine/record/region.h"

#include "engine/record/collector.h"
#include "engine/runtime/guest.h"

#include <string.h>

static bool is_chosen(const struct counts_region *row, uint32_t name) {
    if (name != NONE) {
        return region_state(name)->is_in_function || region_state(row->parent)->is_in_function;
    }
    return row->kind == REGION_CHOSEN || (row->kind == REGION_MARKED && ledger.settings.only_in_regions &&
                                          !ledger.detached && collector_chooses_region(ledger_text(row->name)));
}

static uint32_t add(struct counts_region row, uint32_t name) {
    uint32_t region = ledger_append(TABLE_REGIONS, &row, 1);
    *ARRAY_PUSH(&ledger.region_states, struct region_state) =
        (struct region_state){name != NONE ? name : region, is_chosen(&row, name)};
    return region;
}

uint32_t region_named(enum counts_region_kind kind, const char *name) {
    for (uint64_t key = hash_bytes(kind, name, strlen(name));; key++) {
        uint32_t *row = map_place(&ledger.regions, key);
        if (*row == NONE) {
            *row = add((struct counts_region){kind, NONE, ledger_add_string(name)}, NONE);
        }
        if (region_row(*row)->kind == kind && strcmp(ledger_text(region_row(*row)->name), name) == 0) {
            return *row;
        }
    }
}

uint32_t region_within(uint32_t parent, uint32_t name) {
    if (parent == NONE) {
        return name;
    }
    uint32_t *row = map_place(&ledger.inner_regions, (uint64_t)parent << 32 | name);
    if (*row == NONE) {
        *row = add((struct counts_region){region_row(name)->kind, parent, region_row(name)->name}, name);
    }
    return *row;
}

bool region_lies_in(uint32_t region, uint32_t name) {
    while (region != NONE && region_state(region)->name != name) {
        region = region_row(region)->parent;
    }
    return region != NONE;
}

size_t regions_write_list(char *list, uint32_t region) {
    if (region == NONE) {
        return 0;
    }
    const struct counts_region *row = region_row(region);
    size_t size = regions_write_list(list, row->parent);
    if (list != NULL) {
        list[size] = (char)row->kind;
        memcpy(list + size + 1, ledger_text(row->name), row->name.size);
    }
    return size + 1 + row->name.size;
}

uint32_t regions_read_list(struct counts_text list) {
    uint32_t region = NONE;
    for (const char *at = ledger_text(list); at < ledger_text(list) + list.size; at += strlen(at + 1) + 2) {
        region = region_within(region, region_named((uint8_t)*at, at + 1));
    }
    return region;
}

const char *region_read_name(char name[MAX_REGION_NAME], uint64_t address) {
    name[0] = '\0';
    guest_read_string(name, address, MAX_REGION_NAME - 1);
    name[MAX_REGION_NAME - 1] = '\0';
    return name[0] != '\0' ? name : "(unnamed)";
}

void regions_forked(void) {
    for (uint32_t region = 0; region < ledger.tables[TABLE_REGIONS].count; region++) {
        region_row(region)->entries = region_row(region)->peak_heap = 0;
        memset(region_row(region)->events, 0, sizeof region_row(region)->events);
    }
}
