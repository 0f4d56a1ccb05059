/* How tally-ir says that the program could not start. */
#pragma once

#include "base/error.h"
#include "collect/ir/counts.h"

#include <stddef.h>
#include <stdio.h>
#include <unistd.h>

enum { STATUS_FAILED = 125 };

static inline _Noreturn void give_up(int counts_fd, enum ir_blame blame, const struct error *error) {
    struct ir_failure failure = {.blame = blame};
    snprintf(failure.message, sizeof failure.message, "%.*s", (int)sizeof failure.message - 1, error->message);
    if (pwrite(counts_fd, &failure, sizeof failure, offsetof(struct ir_header, failure)) < 0) {
        fprintf(stderr, "tally-ir: %s\n", error->message);
    }
    _exit(STATUS_FAILED);
}
