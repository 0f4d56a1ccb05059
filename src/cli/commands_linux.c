#include "cli/command.h"

/* In the order of `tally --help`. */
#define COMMANDS(X) \
    X(count)        \
    X(compare)      \
    X(bench)        \
    X(history)      \
    X(diff)         \
    X(report)       \
    X(annotate)     \
    X(merge)        \
    X(stat)         \
    X(sample)       \
    X(probes)       \
    X(opcodes)      \
    X(handlers)     \
    X(ir)           \
    X(valgrind)     \
    X(doctor)       \
    /* end */

#define X(name) extern const struct command name##_command;
COMMANDS(X)
#undef X

#define X(name) &name##_command,
const struct command *const commands[] = {COMMANDS(X) NULL};
#undef X
