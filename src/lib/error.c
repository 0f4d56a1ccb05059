#include "lib/error.h"

#include <stdarg.h>
#include <stdio.h>

bool tally_fail(tally_error *error, const char *format, ...) {
    if (error != NULL) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
    }
    return false;
}

const char *tally_version(void) {
    return TALLY_VERSION;
}
