#include "cli/command_line.h"

#include "base/memory.h"

#include <ctype.h>
#include <string.h>
#include <wordexp.h>

/* False if it takes a shell: for a pipe, a redirection, a substitution or a variable set in front. */
static bool split_words(struct command_line *line, struct arena *arena) {
    wordexp_t words;
    if (wordexp(line->text, &words, WRDE_NOCMD) != 0) {
        return false;
    }
    for (size_t i = 0; i <= words.we_wordc; i++) {
        arrput(line->arguments, arena_text(arena, words.we_wordv[i]));
    }
    wordfree(&words);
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
