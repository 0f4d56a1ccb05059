/* The error convention outside the engine and libtally.
 *
 * A function that can fail takes a `struct error *` last and returns false or NULL. The message is one line that says
 * what failed, why, and what to do. Only src/cli prints it. */
#pragma once

#include <stdbool.h>

struct error {
    char message[1024];
    int status; /* the exit status that this failure calls for, or 0 for the command's usual one */
};

/* Sets the message and returns false, for `return fail(error, ...)`. `%m` stands for the text of errno. */
bool fail(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Puts "CONTEXT: " before the message of a failure, keeps its status, and returns false. */
bool fail_within(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
