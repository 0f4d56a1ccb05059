#include "cli/live_options.h"

#include <stdlib.h>
#include <string.h>
#include <sys/types.h>

bool option_pid(void *field, const char *text, struct error *error) {
    uint64_t number;
    if (!option_positive(&number, text, error) || number > INT32_MAX) {
        return fail(error, "'%s' is not a process id; `pidof NAME` finds one", text);
    }
    *(pid_t *)field = (pid_t)number;
    return true;
}

bool option_seconds(void *field, const char *text, struct error *error) {
    char *end;
    double seconds = *(double *)field = strtod(text, &end);
    return ((*end == '\0' || strcmp(end, "s") == 0) && seconds >= 0.001 && seconds <= 1e9) ||
           fail(error, "'%s' is not a number of seconds, such as 0.5 or 30", text);
}
