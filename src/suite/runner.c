#include "suite/runner.h"

#include "suite/bare.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Each use makes the next of the folders SCRIPT.0, SCRIPT.1 and so on. */
static const char script_text[] = "set -e\n"
                                  "number=0\n"
                                  "while [ -e \"$0.$number\" ] || ! mkdir \"$0.$number\"; do\n"
                                  "    [ -e \"$0.$number\" ]\n"
                                  "    number=$((number + 1))\n"
                                  "done\n"
                                  "own=$0.$number program=$1\n"
                                  "shift\n"
                                  "if %s; then\n"
                                  "    cp \"$program\" \"$own\"\n"
                                  "    program=$own/${program##*/}\n"
                                  "fi\n"
                                  "cat /proc/$$/environ >\"$own/variables\"\n"
                                  "printf '%%s\\0' \"$(pwd -P)\" \"$program\" \"$@\" >\"$own/words\"\n";

const char *runner_create(struct targets *targets, bool keeps_programs, struct error *error) {
    char *path = arena_format(&targets->arena, "%s/runner-XXXXXX", targets->scratch->folder);
    int fd = mkostemp(path, O_CLOEXEC);
    bool ok = (fd >= 0 && dprintf(fd, script_text, keeps_programs ? "true" : "false") > 0) ||
              fail(error, "cannot write %s: %m", path);
    close(fd);
    return ok ? path : NULL;
}

/* An stb_ds array of the texts of a file, which each end in a zero byte. */
static const char **read_list(struct arena *arena, const char *script, unsigned number, const char *name) {
    int fd = open(arena_format(arena, "%s.%u/%s", script, number, name), O_RDONLY | O_CLOEXEC);
    size_t size = 0;
    char *bytes = file_contents(fd, &size);
    const char **list = NULL;
    for (const char *next = bytes; next < bytes + size; next += strlen(next) + 1) {
        arrput(list, arena_text(arena, next));
    }
    free(bytes);
    close(fd);
    return list;
}

/* The others are the caller's, which a repeatable run does not get. */
static bool is_from_tool(struct arena *arena, const char *variable) {
    const char *name = arena_format(arena, "%.*s", (int)strcspn(variable, "="), variable), *own = getenv(name);
    return strcmp(name, "PATH") != 0 && strcmp(name, "PWD") != 0 &&
           (own == NULL || strcmp(arena_format(arena, "%s=%s", name, own), variable) != 0);
}

static struct target describe(struct arena *arena, const struct target *parent, const char **words,
                              const char **variables) {
    struct target target = *parent;
    const char **env = NULL;
    words_append(&env, parent->env);
    for (size_t i = 0; i < arrlenu(variables); i++) {
        if (is_from_tool(arena, variables[i])) {
            arrput(env, variables[i]);
        }
    }
    arrfree(variables);
    target.folder = words[0];
    target.words = words_keep(arena, words) + 1;
    target.env = words_keep(arena, env);
    return target;
}

bool runner_collect(struct targets *targets, const char *script, const struct target *parent, const char *const *words,
                    const char *const *defaults, struct target **found, struct error *error) {
    struct arena *arena = &targets->arena;
    const char **env = NULL;
    for (; defaults != NULL && *defaults != NULL; defaults++) {
        if (getenv(arena_format(arena, "%.*s", (int)strcspn(*defaults, "="), *defaults)) == NULL) {
            arrput(env, *defaults);
        }
    }
    words_append(&env, parent->env);
    char *output = NULL;
    bool ok = bare_run(&(struct bare){words, parent->folder, env, &output, .shows_errors = true}, error);
    fputs(ok ? "" : output, stderr);
    free(output);
    arrfree(env);
    const char **noted = NULL;
    for (unsigned number = 0; ok && (noted = read_list(arena, script, number, "words")) != NULL; number++) {
        arrput(*found, describe(arena, parent, noted, read_list(arena, script, number, "variables")));
    }
    return ok;
}
