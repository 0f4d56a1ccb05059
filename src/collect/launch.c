/* Starts the program and stands in for it.
 *
 * tally installs no handlers: it blocks signals and reads them from a signalfd. A signal sent to the process group, as
 * by Ctrl-C or `kill %1`, has reached the program already; one sent to tally alone has not. The kernel does not say
 * which it was, so an idle process in the group, the witness, is asked whether it got the signal too. */
#include "collect/launch.h"

#include "base/interrupt.h"
#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t relayed_signals(void) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t set;
    sigfillset(&set);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        sigdelset(&set, faults[i]);
    }
    return set;
}

static sigset_t only(int signal_number) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    return set;
}

/* ---- The witness ---- */

/* With tally's name it would be hit by `pkill -f tally`, and pass that off as a signal to the group. */
static void rename_witness(void) {
    static const char name[] = "witness";
    prctl(PR_SET_NAME, name);
    if (strlen(program_invocation_name) > 0) {
        strncpy(program_invocation_name, name, strlen(program_invocation_name));
    }
}

/* It outlives tally only if that is killed, and then takes the program along. A parent-death signal would do the same,
 * but the program could see that, and replace it. */
static _Noreturn void run_witness(int fd, pid_t program) {
    rename_witness();
    if (dup2(fd, 0) < 0) {
        _exit(0);
    }
    closefrom(1);
    for (int question = 0; read(0, &question, sizeof question) == sizeof question;) {
        sigset_t set = only(question);
        int answer = sigtimedwait(&set, NULL, &(struct timespec){0}) == question ? question : -question;
        send(0, &answer, sizeof answer, MSG_NOSIGNAL);
    }
    kill(program, SIGKILL);
    _exit(0);
}

static void start_witness(struct launch *launch) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return;
    }
    launch->witness = fork();
    if (launch->witness == 0) {
        run_witness(ends[1], launch->pid);
    }
    close(ends[1]);
    launch->witness_fd = ends[0];
}

/* The kernel signals a group's newest members first, so the witness has its copy by now. */
static bool went_to_group(const struct launch *launch, const struct signalfd_siginfo *signal) {
    enum { PATIENCE_MS = 1000 };
    int question = (int)signal->ssi_signo;
    int answer = 0;
    struct pollfd reply = {.fd = launch->witness_fd, .events = POLLIN};
    if (send(reply.fd, &question, sizeof question, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof question) {
        while (poll(&reply, 1, PATIENCE_MS) > 0 && read(reply.fd, &answer, sizeof answer) == sizeof answer) {
            if (answer == question || answer == -question) {
                return answer == question;
            }
        }
    }
    return signal->ssi_code == SI_KERNEL;
}

/* ---- Starting ---- */

/* May share tally's memory, so it makes system calls and nothing else. Reports a failure's errno on `channel`. */
static _Noreturn void become_program(const struct launch *launch, const struct launch_plan *plan, int channel) {
    char go = 0;
    if (plan->before_exec != NULL && read(channel, &go, 1) != 1) {
        _exit(STATUS_CANNOT_RUN);
    }
    for (int stream = 0; stream < 3; stream++) {
        if (plan->streams[stream] != 0) {
            dup2(plan->streams[stream], stream);
        }
    }
    if (plan->passed_fd != 0) {
        fcntl(plan->passed_fd, F_SETFD, 0);
    }
    sigaction(SIGCHLD, &launch->child_action, NULL);
    setrlimit(RLIMIT_NOFILE, &launch->open_files);
    sigprocmask(SIG_SETMASK, &launch->mask, NULL);
    execve(plan->path, plan->arguments, plan->environment ? plan->environment : environ);
    int cause = errno;
    send(channel, &cause, sizeof cause, MSG_NOSIGNAL);
    _exit(STATUS_CANNOT_RUN);
}

static pid_t create_process(const struct launch *launch, const struct launch_plan *plan, int channel) {
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): posix_spawn cannot do this. */
    pid_t pid = plan->before_exec != NULL ? fork() : vfork();
    if (pid == 0) {
        become_program(launch, plan, channel);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    return pid;
}

static bool await_exec(const struct launch_plan *plan, int channel, struct error *error) {
    int cause = 0;
    if (read(channel, &cause, sizeof cause) != sizeof cause) {
        return true;
    }
    const char *hint = cause == ENOENT    ? " (its interpreter is missing)"
                       : cause == ENOEXEC ? " (it is truncated, or for another processor)"
                                          : "";
    fail(error, "cannot run %s: %s%s", plan->path, strerror(cause), hint);
    error->status = STATUS_CANNOT_RUN;
    return false;
}

static bool spawn(struct launch *launch, const struct launch_plan *plan, struct error *error) {
    int ends[2];
    if (launch->fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return fail(error, "cannot start the program: %m; check `ulimit -n`");
    }
    launch->pid = create_process(launch, plan, ends[1]);
    bool started = launch->pid > 0 || fail(error, "cannot start a process: %m; check `ulimit -u`");
    close(ends[1]);
    if (started) {
        start_witness(launch);
    }
    if (started && plan->before_exec != NULL) {
        started = plan->before_exec(launch->pid, plan->context, error);
        send(ends[0], "", started ? 1 : 0, MSG_NOSIGNAL);
    }
    started = started && await_exec(plan, ends[0], error);
    close(ends[0]);
    return started;
}

static void close_callers_descriptors(void) {
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry = NULL; folder != NULL && (entry = readdir(folder)) != NULL;) {
        int fd = entry->d_name[0] != '.' ? (int)strtol(entry->d_name, NULL, 10) : STDERR_FILENO;
        if (fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0) {
            dup2(nothing, fd);
        }
    }
    if (folder != NULL) {
        closedir(folder);
    }
    close(nothing);
}

/* Returns in a grandchild, which has a session of its own so that the signals of the program's group miss it. */
static bool stand_aside(struct launch *launch, const struct launch_plan *plan, struct error *error) {
    launch->pid = getpid();
    pid_t child = fork();
    if (child == 0) {
        setsid();
        pid_t grandchild = fork();
        if (grandchild != 0) {
            _exit(grandchild < 0);
        }
        close_callers_descriptors();
        signal(SIGPIPE, SIG_IGN);
        sigprocmask(SIG_SETMASK, &launch->mask, NULL);
        return true;
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) < 0 || status != 0) {
        return fail(error, "cannot start a process; check `ulimit -u`");
    }
    become_program(launch, plan, -1);
}

bool launch_start(struct launch *launch, const struct launch_plan *plan, struct error *error) {
    interrupt_deliver();
    *launch = (struct launch){.witness_fd = -1};
    getrlimit(RLIMIT_NOFILE, &launch->open_files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){launch->open_files.rlim_max, launch->open_files.rlim_max});
    sigset_t relayed = relayed_signals();
    bool can_wait = sigprocmask(SIG_BLOCK, &relayed, &launch->mask) == 0 && poll(NULL, 0, 0) == 0;
    /* While SIGCHLD is ignored, the kernel discards exit statuses. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &launch->child_action);
    launch->fd = plan->in_place && getpid() != 1 ? (int)syscall(SYS_pidfd_open, getpid(), 0) : -1;
    launch->is_in_place = launch->fd >= 0;
    launch->fd = !can_wait ? -1 : launch->is_in_place ? launch->fd : signalfd(-1, &relayed, SFD_CLOEXEC | SFD_NONBLOCK);
    if (!(launch->is_in_place ? stand_aside : spawn)(launch, plan, error)) {
        launch_end(launch);
        return false;
    }
    return true;
}

/* ---- Running ---- */

static void relay(struct launch *launch, const struct signalfd_siginfo *signal) {
    int number = (int)signal->ssi_signo;
    pid_t sender = (pid_t)signal->ssi_pid;
    if (number == SIGCHLD || sender == getpid()) {
        return;
    }
    if (launch->ended) {
        launch->interrupted |= number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGHUP;
        return;
    }
    launch->asked_to_stop = number == SIGTSTP || (launch->asked_to_stop && number != SIGCONT);
    bool arrived = went_to_group(launch, signal) && getpgid(launch->pid) == getpgrp();
    if (!arrived && sender != launch->pid) {
        kill(launch->pid, number);
    }
}

static void reap(struct launch *launch) {
    int status = 0;
    while (!launch->ended && wait4(launch->pid, &status, WNOHANG | WUNTRACED | WCONTINUED, &launch->usage) > 0) {
        launch->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        launch->ended = WIFEXITED(status) || WIFSIGNALED(status);
        launch->wait_status = status;
    }
}

/* The shell watches tally, not the program. A bare SIGSTOP is not mirrored: its sender will wake the program alone. */
static void mirror_stop(struct launch *launch) {
    if (launch->stop_signal == 0 || (launch->stop_signal == SIGSTOP && !launch->asked_to_stop)) {
        return;
    }
    int number = launch->stop_signal == SIGSTOP ? SIGTSTP : launch->stop_signal;
    sigset_t set = only(number);
    launch->stop_signal = 0;
    launch->asked_to_stop = false;
    raise(number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
}

static bool check_in_place(struct launch *launch) {
    if (poll(&(struct pollfd){.fd = launch->fd, .events = POLLIN}, 1, 0) > 0) {
        close(launch->fd);
        launch->fd = -1;
        launch->ended = true;
    }
    return launch->ended;
}

bool launch_check(struct launch *launch) {
    if (launch->is_in_place) {
        return check_in_place(launch);
    }
    struct signalfd_siginfo signal;
    while (read(launch->fd, &signal, sizeof signal) == sizeof signal) {
        relay(launch, &signal);
    }
    reap(launch);
    mirror_stop(launch);
    if (launch->ended && launch->witness > 0) {
        kill(launch->witness, SIGKILL);
    }
    return launch->ended;
}

void launch_wait(struct launch *launch) {
    while (!launch_check(launch)) {
        poll(&(struct pollfd){.fd = launch->fd, .events = POLLIN}, 1, -1);
    }
}

static void dismiss(pid_t pid) {
    if (pid > 0) {
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
}

void launch_end(struct launch *launch) {
    dismiss(launch->ended || launch->is_in_place ? 0 : launch->pid);
    dismiss(launch->witness);
    launch->ended = true;
    launch->witness = launch->stop_signal = 0;
    launch_check(launch);
    close(launch->witness_fd);
    close(launch->fd);
    sigaction(SIGCHLD, &launch->child_action, NULL);
    interrupt_defer(); /* until the results are saved, or the next run starts */
    sigprocmask(SIG_SETMASK, &launch->mask, NULL);
    setrlimit(RLIMIT_NOFILE, &launch->open_files);
}
