#include "suite/pool.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/text.h"
#include "lib/ticks.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MILLISECOND = 1000000, TICK_NS = 50 * MILLISECOND, BAR_WIDTH = 20, LAST_WORDS_SIZE = 1500 };

struct worker {
    struct job job;
    pid_t pid;
    int answer, log;
    uint64_t deadline_ms;
    bool timed_out;
};

static uint64_t now_ms(void) {
    return tally_clock_ns(CLOCK_MONOTONIC) / MILLISECOND;
}

size_t pool_usual_width(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

static bool has_progress_line(const struct pool *pool) {
    const char *terminal = getenv("TERM");
    return pool->shows_progress && isatty(STDERR_FILENO) && (terminal == NULL || strcmp(terminal, "dumb") != 0);
}

static void show_progress(const struct pool *pool, const char *name) {
    struct winsize window = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    int done = (int)(BAR_WIDTH * pool->finished / MAX(arrlenu(pool->jobs), 1));
    char *printable = text_printable(name);
    char *line = xformat("[%-*.*s] %zu/%zu  %s", BAR_WIDTH, done, "####################", pool->finished,
                         arrlenu(pool->jobs), printable);
    const char *end = line;
    for (int room = (window.ws_col != 0 ? window.ws_col : 80) - 2; room > 0 && *end != '\0';) {
        room -= text_point_width(text_next(&end));
    }
    fprintf(stderr, "\r%.*s\033[K", (int)(end - line), line);
    free(line);
    free(printable);
}

/* It leads a process group, so that all that it starts can be ended at once. What tally was told to ignore or to block
 * would be inherited by the benchmark, and could change its count. */
static _Noreturn void become_worker(const struct pool *pool, const struct worker *worker) {
    sigset_t none;
    sigemptyset(&none);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int number = 1; number < SIGRTMIN; number++) {
        signal(number, SIG_DFL);
    }
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(worker->log, STDOUT_FILENO);
    dup2(worker->log, STDERR_FILENO);
    FILE *answer = fdopen(worker->answer, "a");
    pool->work(pool->context, worker->job.subject, answer);
    _exit(fclose(answer) != 0);
}

static bool start(struct pool *pool, struct worker **workers, struct error *error) {
    struct worker worker = {pool->jobs[pool->started++], -1, scratch_file(pool->scratch, error),
                            scratch_file(pool->scratch, error)};
    worker.deadline_ms = now_ms() + worker.job.timeout_ms;
    if (worker.answer >= 0 && worker.log >= 0 && (worker.pid = fork()) < 0) {
        fail(error, "cannot start a process: %m; check `ulimit -u`, or give a smaller --jobs");
    }
    if (worker.pid == 0) {
        become_worker(pool, &worker);
    }
    if (worker.pid < 0) {
        close(worker.answer);
        close(worker.log);
        return false;
    }
    setpgid(worker.pid, worker.pid);
    arrput(*workers, worker);
    return true;
}

/* Also ends what the worker left running. Its id names the group until it is reaped, so that comes last. */
static bool dismiss(const struct worker *worker) {
    int status = 0;
    kill(-worker->pid, SIGKILL);
    while (waitpid(worker->pid, &status, 0) < 0 && kill(worker->pid, 0) == 0) {
    }
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

static bool has_ended(const struct worker *worker) {
    siginfo_t info = {0};
    return waitid(P_PID, worker->pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid != 0;
}

static bool finish(struct pool *pool, const struct worker *worker, struct error *error) {
    char tail[LAST_WORDS_SIZE + 1] = {0};
    struct job_result result = {worker->timed_out, .last_words = tail};
    result.answer = dismiss(worker) ? file_contents(worker->answer, &result.size) : NULL;
    off_t skipped = MAX(lseek(worker->log, 0, SEEK_END) - LAST_WORDS_SIZE, 0);
    if (pread(worker->log, tail, LAST_WORDS_SIZE, skipped) > 0) {
        result.last_words = text_trim(skipped > 0 && strchr(tail, '\n') != NULL ? strchr(tail, '\n') : tail);
    }
    close(worker->answer);
    close(worker->log);
    pool->finished++;
    bool ok = pool->take(pool->context, worker->job.subject, &result, error);
    free(result.answer);
    return ok;
}

static bool step(struct pool *pool, struct worker **workers, const sigset_t *child, struct error *error) {
    while (arrlenu(*workers) < pool->width && pool->started < arrlenu(pool->jobs)) {
        if (!start(pool, workers, error)) {
            return false;
        }
    }
    if (has_progress_line(pool) && arrlen(*workers) > 0) {
        show_progress(pool, (*workers)[0].job.name);
    }
    sigtimedwait(child, NULL, &(struct timespec){.tv_nsec = TICK_NS});
    for (ptrdiff_t i = arrlen(*workers); i-- > 0;) {
        struct worker worker = (*workers)[i];
        bool ended = has_ended(&worker);
        worker.timed_out = !ended && now_ms() >= worker.deadline_ms;
        if (ended || worker.timed_out) {
            arrdel(*workers, i);
            if (!finish(pool, &worker, error)) {
                return false;
            }
        }
    }
    return !interrupt_is_pending() || fail(error, "the benchmarks were interrupted");
}

bool pool_run(struct pool *pool, struct error *error) {
    sigset_t child, earlier;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &child, &earlier);
    struct worker *workers = NULL;
    bool ok = true;
    while (ok && pool->finished < arrlenu(pool->jobs)) {
        ok = step(pool, &workers, &child, error);
    }
    for (size_t i = 0; i < arrlenu(workers); i++) {
        dismiss(&workers[i]);
        close(workers[i].answer);
        close(workers[i].log);
    }
    arrfree(workers);
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    if (has_progress_line(pool)) {
        fputs("\r\033[K", stderr);
    }
    return ok;
}
