#include "collect/opcodes.h"
#include "cli/engine_options.h"
#include "cli/outputs.h"
#include "cli/runtime_options.h"

static const struct option_row opcodes_options[] = {
    {"fused", 0, "OPCODE,...", "opcodes that other handlers execute by a direct jump", option_text,
     offsetof(struct runtime, fused)},
    {0},
};

static bool run_opcodes(struct invocation *invocation, struct error *error) {
    struct opcodes_options options = {0};
    struct outputs outputs = {0};
    const struct option_group groups[] = {{runtime_options, &options.runtime},
                                          {opcodes_options, &options.runtime},
                                          {engine_options, &options.exact},
                                          OUTPUT_OPTIONS(&outputs),
                                          {0}};
    struct profile *profile = NULL;
    if (options_parse(invocation, groups, 1, error) && outputs_prepare(&outputs, invocation, error)) {
        options.exact.instructions = outputs_need_instructions(&outputs);
        options.exact.progress = !outputs.quiet;
        /* The user's groups join the loop and the runtime's, rather than replace them. */
        options.groups = outputs.selection.groups;
        outputs.selection.groups = NULL;
        profile = opcodes_collect(invocation->arguments, &options, error);
    }
    bool ok = outputs_finish(&outputs, invocation, profile, error);
    outputs_free(&outputs);
    arrfree(options.groups);
    engine_options_free(&options.exact);
    return ok;
}

const struct command opcodes_command = {
    .name = "opcodes",
    .summary = "count what each VM instruction costs, and the work outside the interpreter loop",
    .operands = "[--] PROGRAM [ARGUMENT...]",
    .help = "Examples:\n"
            "  tally opcodes -- python3 app.py              by opcode, with the commonest pairs\n"
            "  tally opcodes -- erl +sbwt none -s app main  also per reduction, and ETS, GC and BIFs\n"
            "  tally opcodes -o old.tally -- lua app.lua    save a profile for diff\n"
            "  tally opcodes --prefix op_ --group 'GC=gc_*' -- ./vm app.bc\n"
            "\n"
            "BEAM, CPython, Lua, Ruby, Perl, PHP, Tcl and SQLite need no description. The report goes to\n"
            "stderr, and tally exits as the program did.\n",
    .runs_program = true,
    .run = run_opcodes,
};
