/* From Zydis's view of an instruction to the translator's. */
#pragma once

#include "engine/arch/x86_64/decode.h"

struct classification {
    const uint8_t *bytes;
    size_t available;
    enum decode_result result;
    struct form form;  /* its length leaves out a displacement that only the SIB byte calls for */
    unsigned key_size; /* every instruction that starts with this many of the same bytes has the same form */
};

/* Takes a struct classification. Run it through cpu_call_library. */
void classify(void *classification);
