/* A shell takes an unset variable for nothing, and `./app $INPUT` would then measure an idle program. Shells are also
 * started with -u, but in a pipeline that failure can go unseen, and here it gets its line before anything has run. */
#include "suite/plan.h"

#include <string.h>

#define NAME_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

static bool is_listed(const char **env, const char *name) {
    for (size_t i = 0; i < arrlenu(env); i++) {
        if (strncmp(env[i], name, strlen(name)) == 0 && env[i][strlen(name)] == '=') {
            return true;
        }
    }
    return false;
}

/* As in `N=3`, `for N in` or `read N`: the name is a word of its own, with no dollar sign. */
static bool may_be_set_by(const char *command, const char *name) {
    size_t length = strlen(name);
    for (const char *at = command; (at = strstr(at, name)) != NULL; at += length) {
        bool starts_word = at == command || strchr(" \t\n;&|(", at[-1]) != NULL;
        bool follows_setter = memmem(command, at - command, "for ", 4) || memmem(command, at - command, "read ", 5);
        if (starts_word && (at[length] == '=' || (follows_setter && strspn(at, NAME_CHARACTERS) == length))) {
            return true;
        }
    }
    return false;
}

/* `text` follows a dollar sign. NULL unless it is a plain use of a variable, with no default. */
static char *variable_at(const char *text) {
    bool is_braced = *text == '{';
    text += is_braced;
    size_t length = *text >= '0' && *text <= '9' ? 0 : strspn(text, NAME_CHARACTERS);
    bool has_default = is_braced && text[length] != '\0' && strchr(":-=+?", text[length]) != NULL;
    return length > 0 && !has_default ? xformat("%.*s", (int)length, text) : NULL;
}

static bool check_command(const struct plan *plan, const char **env, const char *command, struct error *error) {
    bool ok = true;
    char quote = '\0';
    for (const char *at = command; ok && at != NULL && *at != '\0'; at++) {
        if (*at == quote) {
            quote = '\0';
        } else if (quote == '\'') {
            continue;
        } else if (*at == '\\') {
            at += at[1] != '\0';
        } else if (quote == '\0' && (*at == '\'' || *at == '"')) {
            quote = *at;
        } else if (quote == '\0' && *at == '#' && (at == command || strchr(" \t\n", at[-1]) != NULL)) {
            at += strcspn(at, "\n") - 1;
        } else if (*at == '$' && at[1] == '$') {
            at++;
        } else if (*at == '$') {
            char *name = variable_at(at + 1);
            ok = name == NULL || getenv(name) != NULL || strcmp(name, "PWD") == 0 || is_listed(env, name) ||
                 is_listed(plan->settings.env, name) || may_be_set_by(command, name) ||
                 fail(error, "the variable %s is not set; set it, give it under `env:`, or write ${%s:-DEFAULT}", name,
                      name);
            free(name);
        }
    }
    return ok;
}

bool plan_check_variables(const struct plan *plan, struct error *error) {
    if (!check_command(plan, NULL, plan->build, error)) {
        return fail_within(error, "%s: build", plan->path != NULL ? plan->path : "the suite");
    }
    for (size_t i = 0; i < arrlenu(plan->entries); i++) {
        const struct entry *entry = &plan->entries[i];
        if (entry->words == NULL && (!check_command(plan, entry->settings.env, entry->run, error) ||
                                     !check_command(plan, entry->settings.env, entry->setup, error))) {
            return fail_within(error, "%s:%u", plan->path, entry->line);
        }
    }
    return true;
}
