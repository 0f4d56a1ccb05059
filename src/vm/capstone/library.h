/* Capstone, opened at run time: linking it would add milliseconds of relocations to every start of tally. */
#pragma once

#include "vm/decode.h"

#include <capstone/capstone.h>

#define CAPSTONE_TEXT(token) #token
#define CAPSTONE_VERSIONED(major) "libcapstone.so." CAPSTONE_TEXT(major)
#define CAPSTONE_LIBRARY CAPSTONE_VERSIONED(CS_API_MAJOR)
#define CAPSTONE_FUNCTIONS(X) X(cs_open) X(cs_option) X(cs_disasm) X(cs_free) X(cs_close)

bool capstone_open(struct decoder *decoder, cs_arch architecture, cs_mode mode, struct error *error);

/* Decodes the four bytes at `bytes`, and sets the size and text of `instruction`. The result lasts until the next
 * call. An instruction newer than Capstone gives NULL, and is shown as a number. */
const cs_insn *capstone_decode(struct decoder *decoder, const uint8_t *bytes, uint32_t word,
                               struct instruction *instruction);
