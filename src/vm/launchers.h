/* People name an interpreter as they run it: by a word that PATH resolves, which may lead to a script. */
#pragma once

/* The file that holds the interpreter, or a copy of `name` if there is no better one. Free it. */
char *launcher_resolve(const char *name);
