#include "cli/rerun.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/inotify.h>
#endif

static bool input_is_pipe(void) {
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && S_ISFIFO(input.st_mode);
}

/* CI gives most commands a pipe that they never read, so the pipe alone is no reason to refuse. */
static int watch_input(void) {
#ifdef __linux__
    int watch = inotify_init1(IN_CLOEXEC);
    if (watch < 0 || inotify_add_watch(watch, "/proc/self/fd/0", IN_ACCESS) >= 0) {
        return watch;
    }
    close(watch);
#endif
    return -1;
}

struct rerun_input rerun_mark_input(bool has_several_runs) {
    return (struct rerun_input){lseek(STDIN_FILENO, 0, SEEK_CUR),
                                has_several_runs && input_is_pipe() ? watch_input() : -1};
}

bool rerun_rewind_input(const struct rerun_input *input, struct profile *profile, struct error *error) {
    if (input->start >= 0) {
        lseek(STDIN_FILENO, input->start, SEEK_SET);
    } else if (input->watch >= 0) {
        return poll(&(struct pollfd){.fd = input->watch, .events = POLLIN}, 1, 0) == 0 ||
               fail(error, "stdin is a pipe, and the next run would lack what this one read from it; redirect a file");
    } else if (input_is_pipe()) {
        profile_remark(profile, REMARK_WARNING,
                       "stdin is a pipe, which the first run may have emptied; redirect a file");
    }
    return true;
}

void rerun_free_input(struct rerun_input *input) {
    if (input->watch >= 0) {
        close(input->watch);
    }
}

bool rerun_was_interrupted(const struct profile *profile) {
    return profile->exit_signal != 0 || profile->exit_code == 128 + SIGINT;
}
