#include "cli/runtime_options.h"

#define FIELD(name) offsetof(struct runtime, name)

const struct option_row runtime_options[] = {
    {"table", 0, "SYMBOL", "your interpreter's array of labels or functions", option_text, FIELD(table)},
    {"loop", 0, "FUNCTION,...", "its function with the `switch`, or further functions\nthat belong to its loop",
     option_text, FIELD(loop)},
    {"prefix", 0, "TEXT", "how its handlers' labels or functions, or its opcodes'\nenumerators, begin", option_text,
     FIELD(prefix)},
    {"names", 0, "SYMBOL", "its array of opcode names", option_text, FIELD(names)},
    {0},
};
