/* Which folders a portable run hides, and the command as it looks from inside. See contract/aliases.h. */
#pragma once

#include "collect/launch.h"
#include "contract/aliases.h"

void checkout_find(struct counts_aliases *aliases, const struct program *program);

/* A copy of a word or a variable, with the checkout's fixed name wherever it has the real one. Free it. */
char *checkout_hide_in(const struct counts_aliases *aliases, const char *text);

/* The same for the path of the program itself. */
char *checkout_hide_program(const struct counts_aliases *aliases, const char *path);
