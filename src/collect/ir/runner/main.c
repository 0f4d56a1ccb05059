/* tally-ir: only `tally ir` starts it; see "Launch" in counts.h.
 *
 * The work is in tally-ir.so, which uses LLVM's C interface but is linked with no LLVM. That interface is stable, so
 * the loader can bind it to whichever version was opened first. */
#include "collect/ir/runner/failure.h"
#include "collect/ir/runner/run.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv) {
    char **words = environ;
    while (*environ != NULL && strncmp(*environ, IR_WORD, strlen(IR_WORD)) == 0) {
        *environ++ += strlen(IR_WORD);
    }
    if (environ - words < 2) {
        fputs("tally-ir is a part of tally; use `tally ir`\n", stderr);
        return STATUS_FAILED;
    }
    int fd = (int)strtol(words[0], NULL, 10), library_count = (int)(environ - words) - 2;
    void *runner = dlopen(words[1], RTLD_LAZY | RTLD_GLOBAL) != NULL ? dlopen("$ORIGIN/tally-ir.so", RTLD_NOW) : NULL;
    __typeof__(tally_ir_run) *run = runner != NULL ? dlsym(runner, "tally_ir_run") : NULL;
    if (run == NULL) {
        struct error error;
        fail(&error, "cannot use %s as LLVM: %s", words[1], dlerror());
        give_up(fd, BLAME_LIBRARY, &error);
    }
    return run(fd, words + 2, library_count, argc, argv);
}
