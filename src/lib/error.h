#pragma once

#include <tally/base.h>

#include <stdbool.h>

/* Sets the message, unless `error` is NULL, and returns false. */
bool tally_fail(tally_error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
