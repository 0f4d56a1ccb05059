#include "suite/bare.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/text.h"
#include "suite/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { NOT_FOUND = 127 };

static _Noreturn void become(const struct bare *bare, int output, int errors) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    for (size_t i = 0; i < arrlenu(bare->env); i++) {
        if (strchr(bare->env[i], '=') != NULL) {
            putenv((char *)bare->env[i]);
        }
    }
    if (bare->folder == NULL || chdir(bare->folder) == 0) {
        execvp(bare->words[0], (char *const *)bare->words);
    }
    dprintf(STDERR_FILENO, "cannot run %s: %m\n", bare->words[0]);
    _exit(NOT_FOUND);
}

static bool wait_for(pid_t pid, struct error *error) {
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
        kill(pid, SIGTERM);
    }
    if (interrupt_is_pending()) {
        return fail(error, "it was interrupted");
    }
    return WIFSIGNALED(status)
               ? fail(error, "it was killed by signal %d", WTERMSIG(status))
               : WEXITSTATUS(status) == 0 || fail(error, "it exited with status %d", WEXITSTATUS(status));
}

static void explain(int errors, struct error *error) {
    char *text = file_contents(errors, NULL);
    char *said = text_trim(text);
    if (*said != '\0') {
        fail(error, "%.*s", (int)strcspn(said, "\n"), said);
    }
    free(text);
}

bool bare_run(const struct bare *bare, struct error *error) {
    bool keeps_errors = bare->output != NULL && !bare->shows_errors;
    int output = bare->output != NULL ? memfd_create("output", MFD_CLOEXEC) : STDERR_FILENO;
    int errors = keeps_errors ? memfd_create("errors", MFD_CLOEXEC) : STDERR_FILENO;
    signal(SIGCHLD, SIG_DFL); /* while it is ignored, the kernel discards exit statuses */
    pid_t pid = output >= 0 && errors >= 0 ? fork() : -1;
    if (pid == 0) {
        become(bare, output, errors);
    }
    bool ok = pid > 0 ? wait_for(pid, error) : fail(error, "cannot start a process: %m");
    if (bare->output != NULL) {
        *bare->output = file_contents(output, bare->output_size);
        close(output);
    }
    if (keeps_errors) {
        ok ? (void)0 : explain(errors, error);
        close(errors);
    }
    return ok;
}

bool bare_run_line(const char *line, const char *folder, const char **env, struct error *error) {
    return bare_run(&(struct bare){(const char *[]){"/bin/sh", "-euc", line, NULL}, folder, env}, error);
}

char *bare_git(struct arena *arena, const char *folder, struct error *error, ...) {
    const char **words = NULL;
    va_list arguments;
    va_start(arguments, error);
    arrput(words, "git");
    while (arrlast(words) != NULL) {
        arrput(words, va_arg(arguments, const char *));
    }
    va_end(arguments);
    char *output = NULL, *copy = NULL;
    size_t size = 0;
    if (bare_run(&(struct bare){words, folder, .output = &output, .output_size = &size}, error)) {
        /* Two zero bytes end it, so that a list from -z ends in an empty item. */
        copy = memcpy(arena_allocate(arena, size + 2), output, size - (size > 0 && output[size - 1] == '\n'));
    } else {
        fail_within(error, "git");
    }
    free(output);
    arrfree(words);
    return copy;
}
