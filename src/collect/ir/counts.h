/* The file through which tally-ir reports to `tally ir`: a header, the sites, their text, and banks of counters.
 *
 * The counters are mapped into the program, so they outlive any way that it ends. One thread at a time owns a bank. */
#pragma once

#include <stdint.h>

/* Launch. The arguments of tally-ir are the module's own, since the constructors of libraries see them too. Its
 * environment begins with entries that have this prefix: the file's descriptor, LLVM's library, and those of --load. */
#define IR_WORD "TALLY_IR_WORD="

#define IR_EVENTS(X)                 \
    X(INSTRUCTIONS, ir_instructions) \
    X(LOADS, loads)                  \
    X(STORES, stores)                \
    X(BRANCHES, branches)            \
    X(CALLS, calls)

enum ir_event {
#define X(NAME, name) IR_##NAME,
    IR_EVENTS(X)
#undef X
        IR_EVENT_COUNT
};

enum { IR_MOST_BANKS = 1 << 15 };

/* One IR instruction. Those of a function are together. Names are offsets into the text. */
struct ir_site {
    uint32_t counter;
    uint32_t events; /* a set of 1 << IR_* */
    uint32_t function, opcode, file, line;
};

enum ir_blame {
    BLAME_NOTHING,
    BLAME_MODULE,  /* no LLVM could run it */
    BLAME_VERSION, /* another LLVM might */
    BLAME_LIBRARY  /* this LLVM could not even be loaded */
};

struct ir_failure {
    uint32_t blame;
    char message[1024];
};

struct ir_header {
    uint32_t started; /* the program's own code has begun to run */
    uint32_t sites, text_size, counters;
    _Atomic uint32_t banks; /* how many were ever used */
    uint32_t lacked_banks;  /* so some threads shared one */
    struct ir_failure failure;
    _Atomic uint8_t is_owned[IR_MOST_BANKS];
};

static inline uint64_t ir_text_offset(const struct ir_header *header) {
    return sizeof *header + (uint64_t)header->sites * sizeof(struct ir_site);
}

/* Banks start on cache lines of their own. */
static inline uint64_t ir_bank_offset(const struct ir_header *header, uint32_t bank) {
    uint64_t first = (ir_text_offset(header) + header->text_size + 127) / 128 * 128;
    return first + bank * ((header->counters * sizeof(uint64_t) + 127) / 128 * 128);
}
