/* From the names that JITs give their code to the functions and lines of the script. */
#pragma once

#include "collect/exact/places.h"
#include "collect/script/rows.h"

/* The row of the script's function that a block of generated code is in one tier of; PROFILE_NONE for the runtime's own
 * code. */
uint32_t jit_script_function(struct script_rows *rows, struct places *places, uint32_t block);

/* The line of that function's file, or 0. What was inlined from another file is on its first line. */
uint32_t jit_script_line(struct places *places, uint32_t block, uint64_t address);
