/* Option tables, read by getopt_long() and shown by --help. */
#include "base/arena.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/command.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>

enum { HELP_COLUMN = 28, FIRST_ROW_CODE = 256 };

bool option_flag(void *field, const char *text, struct error *error) {
    (void)text, (void)error;
    *(bool *)field = true;
    return true;
}

bool option_text(void *field, const char *text, struct error *error) {
    (void)error;
    *(const char **)field = text;
    return true;
}

bool option_texts(void *field, const char *text, struct error *error) {
    (void)error;
    arrput(*(const char ***)field, text);
    return true;
}

bool option_list(void *field, const char *text, struct error *error) {
    static struct arena items; /* they live as long as the arguments that they came from */
    char *rest = arena_text(&items, text);
    for (char *item; (item = strsep(&rest, ",")) != NULL;) {
        item = text_trim(item);
        if (*item == '\0') {
            return fail(error, "'%s' has an empty item", text);
        }
        arrput(*(const char ***)field, item);
    }
    return true;
}

bool option_number(void *field, const char *text, struct error *error) {
    if (*text == '\0' || text[strspn(text, "0123456789")] != '\0') {
        return fail(error, "'%s' is not a whole number in plain digits", text);
    }
    errno = 0;
    *(uint64_t *)field = strtoull(text, NULL, 10);
    return errno == 0 || fail(error, "%s is too large", text);
}

bool option_positive(void *field, const char *text, struct error *error) {
    return option_number(field, text, error) && (*(uint64_t *)field > 0 || fail(error, "it must be at least 1"));
}

static void print_option(const struct command *command, const struct option_row *row) {
    int width = row->letter != 0 ? printf("  -%c, ", row->letter) : printf("      ");
    char joint = command->equals_sign && row->argument != NULL ? '=' : ' ';
    width += printf("--%s%c%s", row->name, joint, row->argument != NULL ? row->argument : "");
    if (width >= HELP_COLUMN) {
        putchar('\n');
        width = 0;
    }
    printf("%*s", HELP_COLUMN - width, "");
    for (const char *next = row->help; *next != '\0'; next++) {
        *next == '\n' ? printf("\n%*s", HELP_COLUMN, "") : putchar(*next);
    }
    putchar('\n');
}

void options_print_help(const struct command *command, const struct option_group *groups) {
    printf("tally %s: %s\n\nUsage: tally %s [OPTION...]%s%s\n\nOptions:\n", command->name, command->summary,
           command->name, command->operands != NULL ? " " : "", command->operands != NULL ? command->operands : "");
    for (; groups->rows != NULL; groups++) {
        for (const struct option_row *row = groups->rows; row->name != NULL; row++) {
            if (row->help != NULL) {
                print_option(command, row);
            }
        }
    }
    print_option(command, &(struct option_row){.name = "help", .letter = 'h', .help = "show this"});
    printf("\n%s", command->help != NULL ? command->help : "");
}

/* stb_ds arrays. A row's code is its letter, or else its place counted from FIRST_ROW_CODE. */
struct getopt_tables {
    struct option *longs;
    char *letters;
    struct option_group *rows; /* one row each */
};

static void build_tables(struct getopt_tables *tables, const struct command *command,
                         const struct option_group *groups) {
    for (const char *start = command->runs_program ? "+:h" : ":h"; *start != '\0'; start++) {
        arrput(tables->letters, *start);
    }
    for (; groups->rows != NULL; groups++) {
        for (const struct option_row *row = groups->rows; row->name != NULL; row++) {
            int code = row->letter != 0 ? row->letter : FIRST_ROW_CODE + (int)arrlen(tables->rows);
            arrput(tables->longs, ((struct option){row->name, row->argument != NULL, NULL, code}));
            arrput(tables->rows, ((struct option_group){row, groups->target}));
            if (row->letter != 0) {
                arrput(tables->letters, row->letter);
            }
            if (row->letter != 0 && row->argument != NULL) {
                arrput(tables->letters, ':');
            }
        }
    }
    arrput(tables->longs, ((struct option){"help", no_argument, NULL, 'h'}));
    arrput(tables->longs, (struct option){0});
    arrput(tables->letters, '\0');
}

static const struct option_group *find_code(const struct getopt_tables *tables, int code) {
    for (size_t i = 0; i < arrlenu(tables->rows); i++) {
        if (tables->longs[i].val == code) {
            return &tables->rows[i];
        }
    }
    return NULL;
}

/* getopt takes any prefix of a long option, and does not tell one that fits none from one that fits several. */
static bool fail_unknown(const struct getopt_tables *tables, const struct command *command, const char *word,
                         struct error *error) {
    int size = (int)strcspn(word, "=");
    char *candidates = NULL;
    for (const struct option *option = tables->longs; size > 2 && option->name != NULL; option++) {
        if (strncmp(option->name, word + 2, size - 2) == 0) {
            char *name = xformat("--%s", option->name);
            text_append_item(&candidates, name);
            free(name);
        }
    }
    candidates != NULL
        ? fail(error, "%.*s is ambiguous; it could be %s", size, word, candidates)
        : fail(error, "%s has no option %.*s; see `tally %s --help`", command->name, size, word, command->name);
    free(candidates);
    return false;
}

static bool apply(const struct getopt_tables *tables, int code, const struct command *command, const char *word,
                  struct error *error) {
    bool is_misused = code == ':' || code == '?';
    const struct option_group *found = find_code(tables, is_misused ? optopt : code);
    if (found == NULL) {
        return optopt == 'h'
                   ? fail(error, "--help takes no value")
                   : fail_unknown(tables, command, optopt != 0 ? (char[]){'-', (char)optopt, '\0'} : word, error);
    }
    const struct option_row *row = found->rows;
    /* In `--json -- ./app` the value was forgotten; getopt would take the dashes for it. */
    if (is_misused || (row->argument != NULL && optarg == word && strncmp(word, "--", 2) == 0)) {
        return row->argument != NULL ? fail(error, "--%s needs a value: %s", row->name, row->argument)
                                     : fail(error, "--%s takes no value", row->name);
    }
    return row->parse((char *)found->target + row->offset, optarg, error) || fail_within(error, "--%s", row->name);
}

static void watch(struct invocation *invocation, const struct option_group *given) {
    for (const struct option_row *row = invocation->watched; given != NULL && row != NULL && row->name != NULL; row++) {
        if (row == given->rows) {
            invocation->watched_given = row->name;
        }
    }
}

bool options_parse(struct invocation *invocation, const struct option_group *groups, int least, struct error *error) {
    const struct command *command = invocation->command;
    struct getopt_tables tables = {0};
    build_tables(&tables, command, groups);
    char **argv = invocation->arguments - 1; /* getopt skips the first */
    int argc = invocation->count + 1;
    bool ok = true;
    for (int code; ok && (code = getopt_long(argc, argv, tables.letters, tables.longs, NULL)) != -1;) {
        if (code == 'h') {
            options_print_help(command, groups);
            exit(0);
        }
        ok = apply(&tables, code, command, argv[optind - 1], error);
        watch(invocation, find_code(&tables, code));
    }
    arrfree(tables.longs);
    arrfree(tables.letters);
    arrfree(tables.rows);
    invocation->arguments = argv + optind;
    invocation->count = argc - optind;
    return ok && (invocation->count >= least || options_fail_usage(invocation, error));
}

bool options_fail_usage(const struct invocation *invocation, struct error *error) {
    const struct command *command = invocation->command;
    return fail(error, "usage: tally %s [OPTION...]%s%s; see `tally %s --help`", command->name,
                command->operands != NULL ? " " : "", command->operands != NULL ? command->operands : "",
                command->name);
}
