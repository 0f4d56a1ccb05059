/* Fuzzes the reader of one JIT file format, given as -DFORMAT=JIT_PERF_MAP or JIT_JITDUMP. */
#include "symbols/jit.h"

#include <stdlib.h>

#ifndef FORMAT
#define FORMAT JIT_PERF_MAP
#endif

/* Steps from name to name, which must always make progress. */
static void walk(struct jit_names *names, uint64_t date, const uint8_t *code, size_t size) {
    for (uint64_t address = 0; address != UINT64_MAX;) {
        jit_names_observe(names, address, date, code, size);
        struct jit_function function = jit_names_find(names, address, date);
        free(jit_function_name(&function));
        if (function.end <= address || function.start > address) {
            abort();
        }
        address = function.end;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const struct jit_growth steps[] = {{size / 3, 1}, {size / 2, 2}};
    const struct jit_history *histories[] = {NULL, &(struct jit_history){steps, 2}};
    for (int i = 0; i < 2; i++) {
        struct jit_names *names = jit_names_new();
        jit_names_add(names, FORMAT, data, size, histories[i]);
        for (size_t date = 0; date < 4; date++) {
            walk(names, date, data + size * date / 4, size / 4);
        }
        jit_names_free(names);
    }
    return 0;
}
