#include "suite/target.h"

#include "base/text.h"
#include "collect/launch.h"
#include "suite/harness.h"

#include <libgen.h>
#include <string.h>
#include <unistd.h>
#include <wordexp.h>

void words_append(const char ***array, const char *const *words) {
    for (; words != NULL && *words != NULL; words++) {
        arrput(*array, *words);
    }
}

const char *const *words_keep(struct arena *arena, const char **array) {
    const char **kept = arena_allocate(arena, (arrlenu(array) + 1) * sizeof *kept);
    for (size_t i = 0; i < arrlenu(array); i++) {
        kept[i] = arena_text(arena, array[i]);
    }
    arrfree(array);
    return kept;
}

/* ---- From a line to words ---- */

/* wordexp reads tally's own environment, so that is replaced for the while. */
static bool expand(const char *line, const char *folder, const char **env, wordexp_t *words) {
    char **own = environ;
    const char **variables = NULL;
    char *pwd = xformat("PWD=%s", folder);
    arrput(variables, pwd);
    for (size_t i = arrlenu(env); i-- > 0;) { /* the first of a name is the one that is found */
        if (strchr(env[i], '=') != NULL) {
            arrput(variables, env[i]);
        }
    }
    words_append(&variables, (const char *const *)own);
    arrput(variables, NULL);
    environ = (char **)variables;
    bool expanded = wordexp(line, words, WRDE_NOCMD) == 0;
    environ = own;
    arrfree(variables);
    free(pwd);
    return expanded;
}

/* A line that needs no shell gets none, so that no shell is counted. Variables that are set in front go to `env`. */
static const char **split(struct arena *arena, const struct entry *entry, const char *folder, const char ***env) {
    const char *line = text_trim(arena_text(arena, entry->run));
    const char **words = NULL;
    wordexp_t expanded;
    if (strstr(line, " #") == NULL && strstr(line, "=}") == NULL && expand(line, folder, *env, &expanded)) {
        for (size_t i = 0; i < expanded.we_wordc; i++) {
            const char *word = arena_text(arena, expanded.we_wordv[i]);
            words == NULL &&word[strcspn(word, "=/")] == '=' ? arrput(*env, word) : arrput(words, word);
        }
        wordfree(&expanded);
    }
    if (words == NULL) {
        const char *script = entry->harness != NULL ? arena_format(arena, "%s \"$@\"", line) : line;
        words_append(&words, (const char *[]){"/bin/sh", "-euc", script, "sh", NULL});
    }
    return words;
}

/* A path into the user's tree would have both versions run the same program. Paths that git ignores, such as that of a
 * virtual environment, have no copy. */
static void relocate(struct targets *targets, const char **words) {
    const struct relocation *relocation = &targets->relocation;
    for (size_t i = 0; relocation->original != NULL && i < arrlenu(words); i++) {
        const char *at = strstr(words[i], relocation->original);
        const char *rest = at != NULL ? at + strlen(relocation->original) : "?";
        if ((*rest == '/' || *rest == '\0') && (at == words[i] || at[-1] == '=')) {
            const char *moved =
                arena_format(&targets->arena, "%.*s%s%s", (int)(at - words[i]), words[i], relocation->copy, rest);
            words[i] = access(moved + (at - words[i]), F_OK) == 0 ? moved : words[i];
        }
    }
}

/* ---- Targets ---- */

/* Both versions would run that one program. A virtual environment's programs only run the code of the copy. */
static bool is_built_in_place(struct targets *targets, const char *path) {
    const char *root = targets->relocation.original;
    const char *marker = arena_format(&targets->arena, "%s/../pyvenv.cfg", dirname(arena_text(&targets->arena, path)));
    return strncmp(path, root, strlen(root)) == 0 && path[strlen(root)] == '/' && access(marker, F_OK) != 0;
}

static void recognise(struct targets *targets, struct target *target) {
    const struct entry *entry = target->entry;
    struct program program = {0};
    struct error cause;
    bool found = program_find(&program, (char *const *)target->words, &cause);
    if (!found && entry->setup == NULL) {
        target->problem = arena_text(&targets->arena, cause.message);
    }
    if (targets->relocation.original != NULL && entry->setup == NULL &&
        (!found || is_built_in_place(targets, program.path))) {
        target->problem = arena_format(
            &targets->arena, "%s is not in a fresh copy of the tree; say how to build it, with `build:` or --build",
            target->words[0]);
    }
    const struct harness *recognised = harness_recognise(target->words, found ? program.path : NULL);
    target->harness = entry->harness != NULL ? harness_find(entry->harness, &cause) : recognised;
    target->is_wrapped = target->harness != recognised;
    if (found) {
        program_free(&program);
    }
}

bool targets_add(struct targets *targets, const struct plan *plan, const struct entry *entry, const char *folder,
                 struct error *error) {
    struct arena *arena = &targets->arena;
    const char **env = NULL, **words = NULL;
    for (size_t i = 0; i < arrlenu(plan->settings.env) + arrlenu(entry->settings.env); i++) {
        size_t shared = arrlenu(plan->settings.env);
        arrput(env, i < shared ? plan->settings.env[i] : entry->settings.env[i - shared]);
    }
    entry->words != NULL ? words_append(&words, (const char *const *)entry->words)
                         : (void)(words = split(arena, entry, folder, &env));
    relocate(targets, words);
    relocate(targets, env);
    char *line = text_trim(arena_text(arena, entry->run));
    struct target target = {entry,
                            .words = words_keep(arena, words),
                            .env = words_keep(arena, env),
                            .folder = arena_text(arena, folder),
                            .prefix = entry->name,
                            .label = entry->name != NULL ? entry->name : line};
    recognise(targets, &target);
    size_t before = arrlenu(targets->list);
    if (target.problem == NULL && target.harness->build != NULL && !target.harness->build(&target, targets, error)) {
        return fail_within(error, "%s", line);
    }
    if (arrlenu(targets->list) == before) {
        arrput(targets->list, target);
    }
    return true;
}

void targets_free(struct targets *targets) {
    arrfree(targets->list);
    arena_free(&targets->arena);
}
