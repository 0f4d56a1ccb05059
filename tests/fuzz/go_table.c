/* Fuzzes the reader of Go's table. The input is a program's memory from address 0. */
#include "symbols/go_table.h"

#include "base/memory.h"

#include <string.h>

/* Steps outwards through the inlined calls, which must come to an end. */
static void walk(struct go_table *table, uint64_t address, size_t size) {
    struct go_position position;
    while (go_position_at(table, address, &position) && position.inlined != NULL) {
        if (strlen(position.file) + strlen(position.inlined) > 2 * size) {
            abort();
        }
        address = position.call;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct loaded_bytes *constants = NULL;
    arrput(constants, ((struct loaded_bytes){data, 0, size}));
    struct go_table *table = go_table_open(constants, constants[0]);
    for (size_t i = 0; i < go_function_count(table); i++) {
        struct go_function function;
        if (go_function(table, i, &function) && strlen(function.name) < size) {
            walk(table, function.address, size);
            walk(table, function.address + function.size - 1, size);
        }
    }
    go_table_close(table);
    arrfree(constants);
    return 0;
}
