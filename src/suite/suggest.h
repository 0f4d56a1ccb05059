/* What a mistyped word was probably meant to be. */
#pragma once

#include "base/error.h"

#include <stddef.h>

/* Fails with "'WORD' is not WHAT", and then the closest of the choices, or all of them if none is close. */
bool fail_suggesting(struct error *error, const char *word, const char *what, const char *const *choices, size_t count);
