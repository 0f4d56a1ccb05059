#include "engine/runtime/fail.h"

#include "engine/runtime/sys.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void engine_fail_with(enum counts_status status, int error, const char *format, ...) {
    sys_set_signal_mask(UINT64_MAX);
    runtime.enter_library();
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (error != 0 && length < (int)sizeof message) {
        snprintf(message + length, sizeof message - length, ": %s", strerror(error));
    }
    if (runtime.report_failure != NULL) {
        runtime.report_failure(status, message);
    } else {
        dprintf(2, "tally: %s\n", message);
    }
    for (;;) {
        sys(SYS_exit_group, status);
    }
}
