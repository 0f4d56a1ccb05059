/* Turns the rows of a dispatch table into named handlers. */
#pragma once

#include "vm/debug_names.h"
#include "vm/vm.h"

/* `rows` is an stb_ds array with an address and an opcode in each row. `debug` is read here if it is NULL and needed.
 */
void name_handlers(struct vm *vm, struct handler *rows, const struct debug_names *debug);

/* The runtime's prefixed labels, enumerators and code symbols; the last count as labels. */
struct debug_names read_prefixed_names(struct vm *vm, uint64_t address);
