/* Runs a program as a shell would have, for every command that measures one.
 *
 * The program stays in tally's process group, so it owns the terminal, and it inherits the descriptors, signal
 * dispositions, signal mask and limits that tally had. Open every descriptor of tally's own with O_CLOEXEC. While it
 * runs, a signal sent to tally reaches it once, tally stops when it stops, and it dies if tally is killed.
 *
 *     if (!program_find(&program, argv, error) || !launch_start(&launch, &plan, error)) ...
 *     while (!launch_check(&launch)) { poll launch.fd, and descriptors of your own }
 *     launch_end(&launch);
 */
#pragma once

#include "base/error.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/types.h>

enum { STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

/* What to pass to execve. */
struct program {
    char *path;
    char **arguments;
};

/* Finds command[0] as execvp does; a file with no ELF or `#!` header becomes a script for /bin/sh. Fails with status
 * 126 or 127. The result points into `command`. */
bool program_find(struct program *program, char *const *command, struct error *error);
void program_free(struct program *program);
/* The path of a program or library of tally's own: beside tally, or in ../libexec/tally. The caller frees it. */
char *companion_find(const char *name, struct error *error);

struct launch_plan {
    const char *path;
    char *const *arguments;
    char *const *environment; /* NULL for tally's */
    int streams[3];           /* descriptors to use as stdin, stdout and stderr; 0 leaves tally's */
    int passed_fd;            /* one more to leave open, or 0 */
    /* If set, runs in tally once the process exists and before its exec. On false the program never starts. */
    bool (*before_exec)(pid_t pid, void *context, struct error *error);
    void *context;
    /* The program takes over this process, with its id, and tally goes on in another that is no child of it. That one
     * keeps only stderr and tally's own descriptors, and never learns the program's status. Ignored in the first
     * process of a namespace, and before Linux 5.3. */
    bool in_place;
};

struct launch {
    pid_t pid;
    int fd; /* readable when launch_check has work to do */
    bool ended, is_in_place;
    bool interrupted;    /* after the end, tally was sent a signal that asks it to finish */
    int wait_status;     /* once ended */
    struct rusage usage; /* the same; with the children that it waited for */

    /* Private. */
    pid_t witness;
    int witness_fd;
    int stop_signal; /* what has the program stopped, or 0 */
    bool asked_to_stop;
    sigset_t mask;
    struct sigaction child_action;
    struct rlimit open_files;
};

/* Returns once the exec has happened. Until launch_end, tally may open as many files as its hard limit allows. */
bool launch_start(struct launch *launch, const struct launch_plan *plan, struct error *error);
/* Passes on signals, without blocking. Returns whether the program has ended. */
bool launch_check(struct launch *launch);
/* Blocks until the program has ended. */
void launch_wait(struct launch *launch);
/* Kills the program if it is still running, and gives tally its signals back. */
void launch_end(struct launch *launch);
