/* People name an interpreter as they run it: by a word that PATH resolves, which may lead to a script. */
#pragma once

#include "base/error.h"

/* The file that holds the interpreter, or a copy of `name` if there is no better one. Free it. */
char *launcher_resolve(const char *name);

/* Fails if the file is a script, such as a version manager's shim, that launcher_resolve could not see behind. */
bool launcher_check(const char *path, struct error *error);
