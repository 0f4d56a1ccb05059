#include "collect/ir.h"
#include "cli/outputs.h"

#include <string.h>
#include <unistd.h>

static const struct option_row ir_options[] = {
    {"load", 0, "LIBRARY", "a shared library that the module uses; can be repeated", option_texts,
     offsetof(struct ir_options, libraries)},
    {"llvm", 0, "LIBRARY", "the libLLVM to use; by default, the installed one that suits the module", option_text,
     offsetof(struct ir_options, llvm)},
    {0},
};

/* Options may follow the file too, since the program's own arguments come after a `--`. */
static bool parse(struct invocation *invocation, const struct option_group *groups, struct error *error) {
    if (!options_parse(invocation, groups, 1, error)) {
        return false;
    }
    char *file = invocation->arguments[0];
    if (strcmp(invocation->arguments[-1], "--") == 0) {
        return true;
    }
    invocation->arguments++;
    invocation->count--;
    optind = 0;
    if (!options_parse(invocation, groups, 0, error)) {
        return false;
    }
    *--invocation->arguments = file;
    invocation->count++;
    return true;
}

static bool run_ir(struct invocation *invocation, struct error *error) {
    struct ir_options options = {0};
    struct outputs outputs = {0};
    const struct option_group groups[] = {{ir_options, &options}, OUTPUT_OPTIONS(&outputs), {0}};
    struct profile *profile = NULL;
    if (parse(invocation, groups, error) && outputs_prepare(&outputs, invocation, error)) {
        profile = ir_collect(invocation->arguments, &options, error);
    }
    bool ok = outputs_finish(&outputs, invocation, profile, error);
    outputs_free(&outputs);
    arrfree(options.libraries);
    return ok;
}

const struct command ir_command = {
    .name = "ir",
    .summary = "count the LLVM IR instructions that a module executes",
    .operands = "FILE [-- ARGUMENT...]",
    .help =
        "Examples:\n"
        "  clang -O2 -g -c -emit-llvm sieve.c\n"
        "  tally ir sieve.bc -- 100000           in total, by IR opcode and by function\n"
        "  tally ir --by line sieve.bc           by source line\n"
        "  tally ir -o old.tally sieve.ll        save a profile for report and diff\n"
        "\n"
        "FILE is bitcode or text, and defines `main`. The report goes to stderr, and tally exits as the program did.\n",
    .runs_program = true,
    .run = run_ir,
};
