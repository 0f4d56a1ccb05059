#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

bool fail(struct error *error, const char *format, ...) {
#ifdef __APPLE__ /* whose printf has no %m */
    char spelt[sizeof error->message];
    const char *mark = strstr(format, "%m");
    if (mark != NULL) {
        snprintf(spelt, sizeof spelt, "%.*s%s%s", (int)(mark - format), format, strerror(errno), mark + 2);
        format = spelt;
    }
#endif
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = 0;
    return false;
}

bool fail_within(struct error *error, const char *format, ...) {
    struct error cause = *error;
    char context[sizeof error->message];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
    fail(error, "%s: %s", context, cause.message);
    error->status = cause.status;
    return false;
}
