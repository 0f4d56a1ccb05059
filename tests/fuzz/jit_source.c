/* Fuzzes the reading of a script's function from the name that a JIT gives its code. Each line is one name. */
#include "collect/script/jit_source.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size), *rest = text;
    struct arena arena = {0};
    for (char *symbol; (symbol = strsep(&rest, "\n")) != NULL;) {
        struct jit_source source;
        bool is_known = jit_source_read(symbol, (struct source_line){"/", size % 2}, &source, &arena);
        if (is_known && (strlen(source.name) > size + 32 || (source.file[0] != '/' && source.file[0] != '<'))) {
            abort();
        }
    }
    arena_free(&arena);
    free(text);
    return 0;
}
