/* What a command is, and how it reads its options. Each command is one file here and one row of commands_*.c. */
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

enum {
    STATUS_GATE_FAILED = 1,
    STATUS_ERROR = 2,          /* of a command that does not run one program */
    STATUS_TALLY_FAILED = 125, /* of one that does */
};

struct invocation {
    const struct command *command;
    char **arguments; /* what follows the command's name, ending in NULL; the operands alone once options are parsed */
    int count;
    int status;                       /* to exit with, if the command returns true */
    const struct option_row *watched; /* a table that the command may have to refuse, set before options are parsed */
    const char *watched_given;        /* the name of an option of that table that was given, or NULL */
};

struct command {
    const char *name;
    const char *summary;  /* one line for `tally --help` */
    const char *operands; /* for the usage line, such as "[--] PROGRAM [ARGUMENT...]" */
    const char *help;     /* whole lines, shown after the options: examples first */
    bool runs_program;    /* options end at the first operand; the report goes to stderr; a failure is status 125 */
    bool equals_sign;     /* the help shows one before each value, which cannot be a word of its own */
    /* On false, main prints the error and exits with its status or the command's usual one. */
    bool (*run)(struct invocation *invocation, struct error *error);
};

/* Ends in NULL. */
extern const struct command *const commands[];

/* Stores an option's argument in `field`. Its error need not name the option. */
typedef bool option_parser(void *field, const char *text, struct error *error);

/* A table of these ends in {0}. */
struct option_row {
    const char *name; /* without the dashes */
    char letter;
    const char *argument; /* its name in the help; NULL if the option takes none */
    const char *help;     /* NULL hides the option */
    option_parser *parse;
    size_t offset; /* of the field, in the group's target */
};

/* A list of these ends in {0}. */
struct option_group {
    const struct option_row *rows;
    void *target;
};

option_parser option_flag;     /* bool */
option_parser option_text;     /* const char * */
option_parser option_texts;    /* stb_ds array of const char *, one for each use */
option_parser option_list;     /* the same, and commas also separate items */
option_parser option_number;   /* uint64_t */
option_parser option_positive; /* uint64_t, not 0 */

/* Leaves the operands in `invocation`, and requires at least `least` of them. Answers --help, and exits. */
bool options_parse(struct invocation *invocation, const struct option_group *groups, int least, struct error *error);

/* Prints the help that --help does. */
void options_print_help(const struct command *command, const struct option_group *groups);

/* For operands that are too few or too many. */
bool options_fail_usage(const struct invocation *invocation, struct error *error);

/* Prints "tally: MESSAGE" on stderr, with control characters made harmless. */
void print_message(const char *message);

/* Finds the command and runs it; returns the exit status. */
int command_main(int argc, char **argv);
