#include "cli/command.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

void print_message(const char *message) {
    char *line = text_printable(message);
    fprintf(stderr, "tally: %s\n", line);
    free(line);
}

static void print_overview(FILE *out) {
    fputs("tally counts exactly what a program executes, and where.\n\n"
          "Usage: tally COMMAND [OPTION...] [OPERAND...]\n\nCommands:\n",
          out);
    for (const struct command *const *command = commands; *command != NULL; command++) {
        fprintf(out, "  %-10s%s\n", (*command)->name, (*command)->summary);
    }
    fputs("\nExamples:\n"
          "  tally count -- xz -6 -k data          instructions, loads, stores and branches, by function\n"
          "  tally compare './old' './new'         which does less work, and in which functions\n"
          "  tally count -o new.tally -- ./app     save a profile...\n"
          "  tally annotate new.tally main         ...see its source and assembly with counts...\n"
          "  tally diff --fail-above 1% old.tally new.tally    ...and fail if it does more work\n"
          "\n`tally COMMAND --help` gives a command's options; `tally --version` the version.\n",
          out);
}

static const struct command *find_command(const char *name) {
    const struct command *const *command = commands;
    while (*command != NULL && strcmp((*command)->name, name) != 0) {
        command++;
    }
    return *command;
}

static int run(const struct command *command, int count, char **arguments) {
    struct invocation invocation = {.command = command, .arguments = arguments, .count = count};
    struct error error = {0};
    bool ok = command->run(&invocation, &error);
    if (!ok) {
        print_message(error.message);
    }
    interrupt_deliver();
    if (ok) {
        return invocation.status;
    }
    return error.status != 0 ? error.status : command->runs_program ? STATUS_TALLY_FAILED : STATUS_ERROR;
}

int command_main(int argc, char **argv) {
    if (argc > 0 && strcmp(text_file_name(argv[0]), "valgrind") == 0 && find_command("valgrind") != NULL) {
        return run(find_command("valgrind"), argc - 1, argv + 1);
    }
    if (argc < 2) {
        print_overview(stderr);
        return STATUS_ERROR;
    }
    if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        puts("tally " TALLY_VERSION);
        return 0;
    }
    bool wants_help = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0;
    if (wants_help && argc == 2) {
        print_overview(stdout);
        return 0;
    }
    const char *name = argv[wants_help ? 2 : 1];
    const struct command *command = find_command(name);
    if (command == NULL) {
        char *message = xformat(
            "'%s' is not a command; to count a program, use `tally count -- PROGRAM`; `tally --help` lists the rest",
            name);
        print_message(message);
        free(message);
        return STATUS_ERROR;
    }
    return wants_help ? run(command, 1, &(char *[]){"tally", "--help", NULL}[1]) : run(command, argc - 2, argv + 2);
}
