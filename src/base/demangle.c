#include "base/demangle.h"

#include <libiberty/demangle.h> /* Declares xstrdup too, but base/memory.c defines it. */
#include <stdlib.h>
#include <string.h>

/* libiberty keeps its work on the stack, and by itself gives up at 1,024 characters, which templates often exceed. */
enum { LONGEST_SYMBOL = 16384 };

char *symbol_demangle(const char *symbol) {
    /* glibc calls its own functions through aliases with this prefix, and some have no other symbol left. */
    static const char internal[] = "__GI_";
    char *plain = xstrdup(strncmp(symbol, internal, strlen(internal)) == 0 ? symbol + strlen(internal) : symbol);
    char *version = strchr(plain, '@');
    if (version != NULL && version != plain) {
        *version = '\0';
    }
    if (plain[0] != '_' || (plain[1] != 'Z' && plain[1] != 'R')) {
        return plain;
    }
    /* Rust's older names are valid C++ names too, and end in a hash. */
    char *demangled = plain[1] == 'R' || strstr(plain, "17h") != NULL ? rust_demangle(plain, DMGL_NO_OPTS) : NULL;
    if (demangled == NULL) {
        int limit = strlen(plain) <= LONGEST_SYMBOL ? DMGL_NO_RECURSE_LIMIT : 0;
        demangled = cplus_demangle_v3(plain, DMGL_PARAMS | DMGL_ANSI | limit);
    }
    if (demangled == NULL) {
        return plain;
    }
    free(plain);
    return demangled;
}
