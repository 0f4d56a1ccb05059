/* macOS gives a process's cycles and instructions without root, so long as it has not been reaped. */
#include "collect/stat.h"
#include "base/interrupt.h"
#include "collect/event_names.h"
#include "lib/ticks.h"

#include <errno.h>
#include <libproc.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

extern char **environ;

const char stat_usual_events[] = "task-clock,page-faults,context-switches,cycles:uk,instructions:uk";

static const int relayed[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
static volatile sig_atomic_t child;

/* The terminal sends the first two to the program itself. */
static void relay(int number) {
    if (number != SIGINT && number != SIGQUIT && child > 0) {
        kill(child, number);
    }
}

static bool spawn(char *const *command, const int streams[3], struct error *error) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < 3; stream++) {
        if (streams[stream] != 0) {
            posix_spawn_file_actions_adddup2(&actions, streams[stream], stream);
        }
    }
    pid_t pid = 0;
    int cause = posix_spawnp(&pid, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    child = pid;
    if (cause != 0) {
        fail(error, "cannot run %s: %s", command[0], strerror(cause));
        error->status = cause == ENOENT ? 127 : 126;
    }
    return cause == 0;
}

static tally_count count_of(const struct tally_event *event, const struct rusage_info_v4 *info, bool had_children) {
    tally_count count = {.event = event->name, .modes = event->modes};
    if (event->kind != TALLY_KIND_CYCLES && event->kind != TALLY_KIND_INSTRUCTIONS) {
        count.why = "macOS does not count this for another process; count it inside the program, with libtally";
    } else if (event->modes != TALLY_MODE_BOTH) {
        count.why = "macOS counts user and kernel mode together; end the name in :uk";
    } else if (info->ri_cycles == 0) {
        count.why = "macOS has no counters for this process, as in a virtual machine; run it on the host";
    } else if (had_children) {
        count.why = "macOS leaves a process's children out of it; measure the child itself";
    } else {
        count.value = event->kind == TALLY_KIND_CYCLES ? info->ri_cycles : info->ri_instructions;
        count.source = TALLY_SOURCE_HARDWARE;
        count.share = 1;
    }
    return count;
}

static void finish(const struct tally_events *events, uint64_t start_ns, struct stat_run *run) {
    siginfo_t ending;
    while (waitid(P_PID, (id_t)child, &ending, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
    }
    run->wall_ns = tally_clock_ns(CLOCK_MONOTONIC_RAW) - start_ns;
    struct rusage_info_v4 info = {0};
    proc_pid_rusage(child, RUSAGE_INFO_V4, (rusage_info_t *)&info);
    pid_t pid = child;
    child = 0;
    wait4(pid, &run->wait_status, 0, &run->usage);
    run->peak_bytes = (uint64_t)run->usage.ru_maxrss;
    for (size_t i = 0; i < events->count; i++) {
        run->counts[i] = count_of(&events->list[i], &info, info.ri_child_user_time + info.ri_child_system_time != 0);
    }
}

bool stat_measure(char *const *command, const int streams[3], struct tally_events *events, struct stat_run *run,
                  struct error *error) {
    void (*earlier[COUNT_OF(relayed)])(int);
    interrupt_deliver();
    for (size_t i = 0; i < COUNT_OF(relayed); i++) {
        earlier[i] = signal(relayed[i], relay);
        if (earlier[i] == SIG_IGN) {
            signal(relayed[i], SIG_IGN); /* for the program to inherit */
        }
    }
    uint64_t start_ns = tally_clock_ns(CLOCK_MONOTONIC_RAW);
    bool started = spawn(command, streams, error);
    if (started) {
        finish(events, start_ns, run);
    }
    for (size_t i = 0; i < COUNT_OF(relayed); i++) {
        signal(relayed[i], earlier[i]);
    }
    interrupt_defer();
    return started;
}

bool stat_add_exact(struct profile *profile, char *const *command, const int streams[3], struct error *error) {
    (void)profile, (void)command, (void)streams;
    return fail(error, "--exact needs tally's translator, which runs on Linux only");
}

bool native_event_resolve(struct tally_event *event) {
    (void)event;
    return false;
}

bool native_events_visit(void (*visit)(void *context, const char *name, const char *description), void *context,
                         struct error *error) {
    (void)visit, (void)context, (void)error;
    return true;
}
