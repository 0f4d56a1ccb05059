#include "cli/command_line.h"

#include "base/memory.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <wordexp.h>

/* Whether it has no pipe, redirection, list or command substitution. */
static bool is_simple(const char *text) {
    wordexp_t words;
    if (wordexp(text, &words, WRDE_NOCMD) != 0) {
        return false;
    }
    wordfree(&words);
    return true;
}

/* The shell expands the words, because wordexp knows no comments and lets a quoted `*` match every file. */
static bool expand_words(struct command_line *line, struct arena *arena) {
    char *script = xformat("exec 2>/dev/null; set -- %s\nfor word; do printf '%%s\\0' \"$word\"; done", line->text);
    FILE *shell = popen(script, "re"); // NOLINT(cert-env33-c)
    free(script);
    if (shell == NULL) {
        return false;
    }
    char *word = NULL;
    for (size_t size = 0; getdelim(&word, &size, '\0', shell) > 0;) {
        arrput(line->arguments, arena_text(arena, word));
    }
    arrput(line->arguments, NULL);
    free(word);
    if (pclose(shell) != 0) {
        arrfree(line->arguments);
    }
    return line->arguments != NULL;
}

/* False if it takes a shell to run it, as a variable set in front does too. */
static bool split_words(struct command_line *line, struct arena *arena) {
    if (!is_simple(line->text) || !expand_words(line, arena)) {
        return false;
    }
    const char *program = line->arguments[0];
    return program == NULL || program[strcspn(program, "=/")] != '=';
}

bool command_lines_split(struct command_line *lines, struct arena *arena, struct error *error) {
    bool needs_shell = false;
    for (size_t i = 0; i < arrlenu(lines); i++) {
        needs_shell |= !split_words(&lines[i], arena);
        if (lines[i].arguments != NULL && lines[i].arguments[0] == NULL) {
            return fail(error, "the command '%s' is empty", lines[i].text);
        }
    }
    for (size_t i = 0; needs_shell && i < arrlenu(lines); i++) {
        char *words[] = {"/bin/sh", "-c", lines[i].text, NULL};
        arrsetlen(lines[i].arguments, COUNT_OF(words));
        memcpy(lines[i].arguments, words, sizeof words);
    }
    return true;
}

/* `text` follows a dollar sign. */
static void list_variable(const char *text, const char ***names) {
    static const char *const fixed[] = {"HOME", "PATH", "LANG", "TZ"};
    text += strspn(text, "{#");
    for (size_t i = 0; i < COUNT_OF(fixed); i++) {
        size_t length = strlen(fixed[i]);
        if (strncmp(text, fixed[i], length) == 0 && !isalnum((unsigned char)text[length]) && text[length] != '_') {
            arrput(*names, fixed[i]);
        }
    }
}

void command_line_list_expanded(const struct command_line *line, const char ***names) {
    bool has_shell = arrlen(line->arguments) > 2 && line->arguments[2] == line->text;
    char quote = '\0';
    for (const char *at = line->text; has_shell && *at != '\0'; at++) {
        if (*at == quote) {
            quote = '\0';
        } else if (quote == '\'') {
            continue;
        } else if (*at == '\\') {
            at += at[1] != '\0';
        } else if (*at == '$') {
            list_variable(at + 1, names);
        } else if (quote == '\0' && (*at == '\'' || *at == '"')) {
            quote = *at;
        } else if (*at == '~' && (at == line->text || strchr(" \t\n|&;<>(`=:", at[-1]) != NULL)) {
            arrput(*names, "HOME"); /* within double quotes too, where it may be in a substitution */
        }
    }
}
