/* The one function that tally-ir.so exports. */
#pragma once

/* Runs the module that arguments[0] names, with counters in it, which it leaves in the open file. Returns what the
 * module's `main` does. */
__attribute__((visibility("default"))) int tally_ir_run(int fd, char **libraries, int library_count, int count,
                                                        char **arguments);
