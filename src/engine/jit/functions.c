#include "engine/jit/functions.h"

#include "engine/jit/block.h"

struct rows {
    uint32_t first, end;
};

static struct { struct array bounds, rows_by_mapping; } functions;

bool functions_add(uint32_t mapping, const struct counts_hook *bound) {
    while (functions.rows_by_mapping.count <= mapping) {
        ARRAY_PUSH(&functions.rows_by_mapping, struct rows);
    }
    struct rows *own = ARRAY_AT(&functions.rows_by_mapping, struct rows, mapping);
    own->first = own->end == 0 ? functions.bounds.count : own->first;
    *ARRAY_PUSH(&functions.bounds, struct counts_hook) = *bound;
    own->end = functions.bounds.count;
    return false;
}

struct function_place functions_find(uint32_t block, uint64_t address) {
    uint32_t mapping = block_row(block)->mapping;
    struct rows own = mapping < functions.rows_by_mapping.count
                          ? ((struct rows *)functions.rows_by_mapping.rows)[mapping]
                          : (struct rows){0};
    const struct counts_hook *rows = functions.bounds.rows;
    if (own.first == own.end || address < rows[own.first].address || address >= rows[own.end - 1].address) {
        return (struct function_place){.function = FUNCTION_UNBOUNDED | block, .end = UINT64_MAX};
    }
    uint32_t low = own.first;
    for (uint32_t high = own.end - 1; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(rows[middle].address <= address ? &low : &high) = middle;
    }
    uint32_t value = rows[low].value;
    uint8_t flags = value % BOUND_NUMBER & (address == rows[low].address ? UINT8_MAX : ~BOUND_ENTRY);
    return (struct function_place){FIRST_FUNCTION + own.first + value / BOUND_NUMBER, rows[low + 1].address,
                                   flags & BOUND_ENTRY, flags & BOUND_STUB, flags};
}
