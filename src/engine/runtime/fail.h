/* Giving up, and assertions. */
#pragma once

#include "contract/base.h"

/* Ends the process with a message for the user, followed by the text of `error` unless that is 0. */
_Noreturn void engine_fail_with(enum counts_status status, int error, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define engine_fail(...) engine_fail_with(COUNTS_STATUS_FAILED, __VA_ARGS__)

/* The build defines ENGINE_CHECKED as 1 for the engine that most tests run, and as 0 for the one that users get. */
#define ASSERT(condition)                                                                                       \
    (ENGINE_CHECKED && !(condition) ? engine_fail(0, "%s:%d: %s does not hold", __FILE__, __LINE__, #condition) \
                                    : (void)0)
