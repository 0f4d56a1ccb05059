/* Opens a program as execve would: through its #! lines to an ELF file that the engine can load. Needs no lock. */
#pragma once

#include "engine/runtime/array.h"
#include "engine/runtime/text.h"

#include <elf.h>

enum { MAX_SEGMENTS = 64, MAX_SCRIPTS = 5, SCRIPT_LINE = 256 };

struct elf_file {
    int fd;
    Elf64_Ehdr header;
    Elf64_Phdr segments[MAX_SEGMENTS];
    uint64_t start, end;   /* the pages that it asks for */
    bool changes_identity; /* setuid or setgid, or has capabilities */
};

struct program {
    struct elf_file executable;
    struct elf_file interpreter; /* its fd is -1 in a static program */
    /* For a script, the words that replace argv[0] are the last `word_count` of these. */
    const char *words[2 * MAX_SCRIPTS + 1];
    unsigned word_count;
    char lines[MAX_SCRIPTS][SCRIPT_LINE + 1];
    /* After a failure: */
    int error;
    bool kernel_may_run; /* the fault may be the engine's own */
    const char *reason;  /* if there is more to say than `error` does */
    struct text culprit; /* the interpreter at fault, or empty */
};

/* `name` is what a script's interpreter is told to read. On failure no descriptor is left open. */
bool program_open(struct program *program, const char *path, const char *name);

/* The same for an ELF file that is open already. */
bool program_adopt(struct program *program, int fd);

void program_close(struct program *program);

static inline const char *const *program_words(const struct program *program) {
    return program->words + COUNT_OF(program->words) - program->word_count;
}
