#include "engine/observe/functions.h"

#include "engine/block.h"

struct span {
    uint32_t first, end;
};

static struct array bounds, spans_by_mapping;

void functions_add(uint32_t mapping, const struct counts_hook *bound) {
    while (spans_by_mapping.count <= mapping) {
        *ARRAY_PUSH(&spans_by_mapping, struct span) = (struct span){bounds.count, bounds.count};
    }
    *ARRAY_PUSH(&bounds, struct counts_hook) = *bound;
    ((struct span *)spans_by_mapping.rows)[mapping].end = bounds.count;
}

struct function_place functions_find(uint32_t block, uint64_t address) {
    uint32_t mapping = block_row(block)->mapping;
    struct span span =
        mapping < spans_by_mapping.count ? ((struct span *)spans_by_mapping.rows)[mapping] : (struct span){0};
    const struct counts_hook *rows = bounds.rows;
    if (span.first == span.end || address < rows[span.first].address || address >= rows[span.end - 1].address) {
        return (struct function_place){.function = FUNCTION_UNBOUNDED | block, .end = UINT64_MAX};
    }
    uint32_t low = span.first;
    for (uint32_t high = span.end - 1; high - low > 1;) {
        uint32_t middle = low + (high - low) / 2;
        *(rows[middle].address <= address ? &low : &high) = middle;
    }
    uint32_t value = rows[low].value;
    return (struct function_place){FIRST_FUNCTION + span.first + value / BOUND_NUMBER, rows[low + 1].address,
                                   (value & BOUND_ENTRY) && address == rows[low].address, value & BOUND_STUB};
}
