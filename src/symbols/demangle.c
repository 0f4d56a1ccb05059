#include "base/memory.h"
#include "symbols/image.h"

#include <libiberty/demangle.h>
#include <string.h>

char *symbol_demangle(const char *symbol) {
    char *plain = xstrdup(symbol);
    char *version = strchr(plain, '@');
    if (version != NULL && version != plain) {
        *version = '\0';
    }
    if (plain[0] != '_' || (plain[1] != 'Z' && plain[1] != 'R')) {
        return plain;
    }
    char *demangled = cplus_demangle(plain, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI);
    if (demangled == NULL) {
        return plain;
    }
    free(plain);
    return demangled;
}
