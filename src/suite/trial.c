#include "suite/trial.h"

#include "profile/select.h"
#include "suite/bare.h"
#include "suite/harness.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { OUTPUT_TO_SHOW = 1000 };

struct item *trial_add_item(struct trial *trial, const char *name, const char *selector) {
    arrput(trial->items, ((struct item){arena_text(&trial->arena, name), arena_text(&trial->arena, selector),
                                        .harness = trial->harness}));
    return &arrlast(trial->items);
}

void trial_set_variable(struct trial *trial, const char *variable) {
    arrins(trial->options.repeat.variables, 0, arena_text(&trial->arena, variable)); /* the last of a name wins */
}

const char *trial_variable(const struct trial *trial, const char *name) {
    const char **variables = trial->options.repeat.variables;
    size_t length = strlen(name);
    for (size_t i = arrlenu(variables); i-- > 0;) {
        if (strncmp(variables[i], name, length) == 0 && strchr("=", variables[i][length]) != NULL) {
            return variables[i][length] == '=' ? variables[i] + length + 1 : getenv(name);
        }
    }
    return NULL;
}

const char *trial_make_file(struct trial *trial, struct error *error) {
    char *path = arena_format(&trial->arena, "%s/answer-XXXXXX", trial->scratch->folder);
    int fd = mkstemp(path);
    return (fd >= 0 && close(fd) == 0) || fail(error, "cannot make %s: %m", path) ? path : NULL;
}

char *trial_take_file(struct trial *trial, const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    char *contents = file_contents(fd, NULL), *kept = arena_text(&trial->arena, contents);
    free(contents);
    close(fd);
    unlink(path);
    return kept;
}

const char *trial_escape(struct trial *trial, const char *text, const char *special) {
    char *escaped = arena_allocate(&trial->arena, 2 * strlen(text) + 1);
    for (char *next = escaped; *text != '\0'; *next++ = *text++) {
        if (strchr(special, *text) != NULL) {
            *next++ = '\\';
        }
    }
    return escaped;
}

char *trial_next_line(char **rest) {
    return *rest != NULL && **rest != '\0' ? strsep(rest, "\n") : NULL;
}

static bool has_own_heap(const struct profile *profile) {
    bool has_glibc = false;
    for (size_t i = 0; i < arrlenu(profile->functions); i++) {
        const char *image = profile->images[profile->functions[i].image].name;
        bool is_glibc = pattern_matches("libc.so.6", image) || pattern_matches("libc-2.*.so", image);
        has_glibc |= is_glibc;
        if (!is_glibc && !pattern_matches("ld-*", image) && function_matches("malloc", &profile->functions[i])) {
            return true;
        }
    }
    return !has_glibc;
}

static bool check_run(const struct trial *trial, const struct profile *profile, struct error *error) {
    if (profile->exit_signal != 0) {
        return fail(error, "it was killed by signal %d (%s)", profile->exit_signal, strsignal(profile->exit_signal));
    }
    const char **warnings = profile->remarks[REMARK_WARNING];
    return (profile->exit_code == 0 || trial->ignores_status ||
            fail(error, "it exited with status %d", profile->exit_code)) &&
           (profile->complete || fail(error, "its counts are incomplete: %s", warnings != NULL ? warnings[0] : ""));
}

static bool set_up(const struct trial *trial, struct error *error) {
    const char *setup = trial->target->entry->setup;
    if (setup == NULL || (trial->selector != NULL && !trial->harness->runs_whole)) {
        return true;
    }
    const char **env = NULL;
    words_append(&env, trial->target->env);
    bool ok = bare_run_line(setup, NULL, env, error) || fail_within(error, "its setup failed");
    arrfree(env);
    return ok;
}

static bool open_streams(struct trial *trial, struct error *error) {
    const char *input = trial->target->entry->input != NULL ? trial->target->entry->input : "/dev/null";
    int *streams = trial->options.streams;
    /* What a plain command prints is of no interest, and may be huge. */
    streams[STDOUT_FILENO] =
        trial->harness->runs_whole ? open("/dev/null", O_WRONLY | O_CLOEXEC) : scratch_file(trial->scratch, error);
    streams[STDIN_FILENO] = open(input, O_RDONLY | O_CLOEXEC);
    return streams[STDOUT_FILENO] >= 0 && (streams[STDIN_FILENO] >= 0 || fail(error, "cannot read %s: %m", input));
}

void trial_show_output(const struct trial *trial) {
    if (trial->harness->fails_on_output && lseek(STDERR_FILENO, 0, SEEK_END) == 0) {
        fputs(trial->output + strlen(trial->output) - MIN(strlen(trial->output), OUTPUT_TO_SHOW), stderr);
    }
}

struct profile *trial_count(struct trial *trial, const char *const *arguments, struct error *error) {
    const char **words = NULL;
    words_append(&words, trial->words != NULL ? trial->words : trial->target->words);
    words_append(&words, arguments);
    arrput(words, NULL);
    /* The last words of a failure should be those of this run. */
    if (ftruncate(STDERR_FILENO, 0) != 0 || !set_up(trial, error) || !open_streams(trial, error)) {
        arrfree(words);
        return NULL;
    }
    struct profile *profile = exact_collect((char *const *)words, &trial->options, error);
    free(trial->output);
    trial->output = file_contents(trial->options.streams[STDOUT_FILENO], NULL);
    close(trial->options.streams[STDIN_FILENO]);
    close(trial->options.streams[STDOUT_FILENO]);
    arrfree(words);
    if (profile == NULL || !check_run(trial, profile, error)) {
        trial_show_output(trial);
        profile_free(profile);
        return NULL;
    }
    trial->has_own_heap |= trial->selector == NULL && has_own_heap(profile);
    return profile;
}

bool trial_ask(struct trial *trial, const char *const *arguments, struct error *error) {
    struct exact_options asked = trial->options;
    trial->options = (struct exact_options){.repeat = asked.repeat};
    struct profile *profile = trial_count(trial, arguments, error);
    trial->options = asked;
    bool ok = profile != NULL;
    profile_free(profile);
    return ok;
}
