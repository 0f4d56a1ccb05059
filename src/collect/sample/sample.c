#include "base/interrupt.h"
#include "collect/launch.h"
#include "collect/processor.h"
#include "collect/sample/source.h"
#include "lib/ticks.h"

#include <sys/signalfd.h>
#include <unistd.h>

/* Just off a round number, so as not to fall in step with the program's own timers. */
enum { USUAL_FREQUENCY = 999, USUAL_STACK_KIB = 32 };

struct session {
    struct sample_options options;
    struct sample_target target;
    struct sample_source *source;
};

static void begin(struct session *session, char *const *command, const struct sample_options *options) {
    *session = (struct session){.options = *options};
    session->options.frequency = options->frequency != 0 ? options->frequency : USUAL_FREQUENCY;
    session->options.stack_kib = options->stack_kib != 0 ? options->stack_kib : USUAL_STACK_KIB;
    session->target.options = &session->options;
    session->target.profile = profile_new("sample", command);
    session->target.recorder = recorder_new(session->target.profile, options->calls, options->instructions);
    profile_set_fact(session->target.profile, FACT_CPU, processor_name());
    profile_set_fact(session->target.profile, FACT_ARCHITECTURE, PROCESSOR_ARCHITECTURE);
}

static bool open_source(pid_t pid, void *context, struct error *error) {
    struct session *session = context;
    struct error refusal;
    bool denied = false;
    session->target.pid = pid;
    session->source = session->options.timer ? sample_timer_open(&session->target, error)
                                             : sample_perf_open(&session->target, &denied, error);
    if (denied) {
        session->source = sample_timer_open(&session->target, &refusal);
        if (session->source == NULL) {
            struct error first = *error;
            return fail(error, "%s. Nor can a timer stand in: %s", first.message, refusal.message);
        }
        profile_remark(session->target.profile, REMARK_NOTE, "A timer stood in, since tally %s.", error->message);
    }
    return session->source != NULL;
}

static struct profile *end(struct session *session, bool ok) {
    struct profile *profile = session->target.profile;
    if (session->source != NULL) {
        session->source->finish(session->source);
    }
    recorder_finish(session->target.recorder);
    if (!ok) {
        profile_free(profile);
        return NULL;
    }
    if (profile->functions == NULL) {
        profile_remark(profile, REMARK_WARNING, "no samples were taken; run for longer, or raise --frequency");
    }
    return profile;
}

struct profile *sample_program(char *const *command, const struct sample_options *options, struct error *error) {
    struct program program;
    if (!program_find(&program, command, error)) {
        return NULL;
    }
    struct session session;
    struct launch launch;
    begin(&session, command, options);
    const struct launch_plan plan = {program.path, program.arguments, .before_exec = open_source, .context = &session};
    bool started = launch_start(&launch, &plan, error);
    if (started) {
        struct profile *profile = session.target.profile;
        while (!launch_check(&launch)) {
            session.source->pump(session.source, launch.fd);
        }
        profile_set_exit(profile, launch.wait_status);
        if (profile->exit_signal != 0) {
            profile_incomplete(profile, "the program was killed by signal %d", profile->exit_signal);
        }
        launch_end(&launch);
    }
    program_free(&program);
    return end(&session, started);
}

/* A process whose main thread has ended is a zombie while its other threads run on. */
static bool is_alive(pid_t pid) {
    struct task_status status;
    if (!procfs_status((struct task_id){pid, pid}, &status) || status.state != 'Z') {
        return procfs_process_of(pid) != 0;
    }
    struct task_id *tasks = NULL;
    procfs_list_tasks(pid, &tasks);
    bool has_others = arrlen(tasks) > 1;
    arrfree(tasks);
    return has_others;
}

static void follow(struct session *session) {
    sigset_t endings, earlier;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigset_t blocked = endings;
    sigaddset(&blocked, SIGCHLD); /* which the timer waits for */
    sigprocmask(SIG_BLOCK, &blocked, &earlier);
    int fd = signalfd(-1, &endings, SFD_CLOEXEC | SFD_NONBLOCK);
    double seconds = session->options.seconds;
    uint64_t deadline = seconds > 0 ? tally_clock_ns(CLOCK_MONOTONIC) + (uint64_t)(seconds * 1e9) : UINT64_MAX;
    struct signalfd_siginfo signal;
    while (read(fd, &signal, sizeof signal) < 0 && tally_clock_ns(CLOCK_MONOTONIC) < deadline &&
           is_alive(session->target.pid)) {
        session->source->pump(session->source, fd);
    }
    close(fd);
    interrupt_defer();
    sigprocmask(SIG_SETMASK, &earlier, NULL);
}

struct profile *sample_process(pid_t pid, const struct sample_options *options, struct error *error) {
    pid_t process = procfs_process_of(pid);
    if (process == 0) {
        fail(error, "there is no process %d", pid);
        return NULL;
    }
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    struct session session;
    char **command = procfs_command(process);
    begin(&session, command, options);
    session.target.profile->exit_unknown = true;
    for (size_t i = 0; i < arrlenu(command); i++) {
        free(command[i]);
    }
    arrfree(command);
    session.target.is_running = true;
    bool opened = open_source(process, &session, error);
    if (opened) {
        profile_remark(session.target.profile, REMARK_NOTE, "Process %d was already running.", process);
        follow(&session);
    }
    return end(&session, opened);
}
