/* No command of the macOS build makes or loads a profile that names functions, so it does without libiberty. */
#include "base/demangle.h"

#include "base/memory.h"

char *symbol_demangle(const char *symbol) {
    return xstrdup(symbol);
}
