/* Finds an interpreter's loop in a binary that has only the symbols that it exports. */
#pragma once

#include "vm/vm.h"

/* Adds the loop's function, if `vm->loop` is empty; and then its cold parts. */
void stripped_find_loop(struct vm *vm);

/* The longest array of labels in the loop, or of size 0 if there is none. It finds a table that no jump indexes,
 * because the labels are copied into the script's code. */
struct symbol stripped_find_labels(struct vm *vm);
