/* The names that the JITs of one process gave to their code: GDB JIT objects, perf maps and jitdumps.
 *
 * JITs reuse addresses, so names and code both carry a date, on any clock that never goes back. Code takes the newest
 * name that it had by its date. Failing that it takes the first one given afterwards, since JITs buffer their files.
 * All input is untrusted: what does not parse is skipped. Add every source before the first question. */
#pragma once

#include "base/error.h"
#include "symbols/image.h"

#include <stddef.h>
#include <stdint.h>

/* The images of JIT code with a name, and without. */
#define JIT_IMAGE "[jit]"
#define JIT_UNNAMED_IMAGE "[anonymous jit]"

struct jit_names;

struct jit_names *jit_names_new(void);
void jit_names_free(struct jit_names *names);

/* An ELF object of the GDB JIT interface, registered at one date and removed at another (or UINT64_MAX). */
void jit_names_add_object(struct jit_names *names, const void *bytes, size_t size, uint64_t date, uint64_t removed);

enum jit_format { JIT_PERF_MAP, JIT_JITDUMP };

struct jit_growth {
    uint64_t size, date;
};

/* How a file grew, in order. What lies past the last size was written after all code ran. */
struct jit_history {
    const struct jit_growth *steps;
    size_t count;
};

/* With a NULL history, a jitdump's names are dated by its own timestamps, and a perf map's all by 0. */
void jit_names_add(struct jit_names *names, enum jit_format format, const void *bytes, size_t size,
                   const struct jit_history *history);
/* The same from a regular file. */
bool jit_names_read(struct jit_names *names, enum jit_format format, const char *path,
                    const struct jit_history *history, struct error *error);
/* Reads /tmp/perf-PID.map if there is one, unless it is stale: last written before `started_ns` (CLOCK_REALTIME), or
 * another user's. */
void jit_names_read_default(struct jit_names *names, uint32_t pid, uint64_t started_ns,
                            const struct jit_history *history);

/* Optional: tells that `code` was at `address` at `date`, which dates names that were written late. Call it in order
 * of date, before jit_names_find. `code` must outlive the last such call. */
void jit_names_observe(struct jit_names *names, uint64_t address, uint64_t date, const uint8_t *code, size_t size);

struct jit_function {
    const char *symbol; /* NULL if the code has no name; else pass it to jit_function_name */
    uint64_t start;
    uint64_t end;            /* every address from the one asked about up to here has the same name */
    struct image *object;    /* the GDB JIT object that named it, for its lines; or NULL */
    struct source_line line; /* by a jitdump; its number is 0 if there is none */
};

struct jit_function jit_names_find(struct jit_names *names, uint64_t address, uint64_t date);
/* Demangled; UNKNOWN_FUNCTION if there is no name. The caller frees it. */
char *jit_function_name(const struct jit_function *function);
