#include "collect/launch.h"
#include "collect/stat.h"
#include "lib/linux/perf.h"
#include "lib/ticks.h"

#include <string.h>

/* In pairs, so that the two sides of a ratio count over the same time even when groups take turns. */
const char stat_usual_events[] = "task-clock,page-faults,context-switches,cpu-migrations,cycles,instructions,cycles:k,"
                                 "instructions:k,branches,branch-misses,cache-references,cache-misses";

struct counting {
    struct tally_events *events;
    void *perf;
    uint64_t start_ns;
};

static bool attach(pid_t pid, void *context, struct error *error) {
    (void)error;
    struct counting *counting = context;
    counting->perf = tally_perf_open_child(counting->events, pid);
    counting->start_ns = tally_clock_ns(CLOCK_MONOTONIC);
    return true;
}

static bool finish(struct launch *launch, const struct counting *counting, struct stat_run *run, struct error *error) {
    launch_wait(launch);
    run->wall_ns = tally_clock_ns(CLOCK_MONOTONIC) - counting->start_ns;
    run->wait_status = launch->wait_status;
    run->usage = launch->usage;
    run->peak_bytes = (uint64_t)launch->usage.ru_maxrss * 1024;
    tally_reading reading = {0};
    int status = counting->perf != NULL ? tally_perf_backend.read(counting->perf, &reading) : 0;
    launch_end(launch);
    for (size_t i = 0; i < counting->events->count; i++) {
        run->counts[i] = tally_event_subtract(&counting->events->list[i], &(struct tally_raw){0}, &reading.events[i]);
    }
    return status == 0 || fail(error, "cannot read the counters: %s", strerror(-status));
}

bool stat_measure(char *const *command, const int streams[3], struct tally_events *events, struct stat_run *run,
                  struct error *error) {
    struct program program;
    if (!program_find(&program, command, error)) {
        return false;
    }
    struct counting counting = {.events = events};
    struct launch_plan plan = {program.path, program.arguments, .before_exec = attach, .context = &counting};
    memcpy(plan.streams, streams, sizeof plan.streams);
    struct launch launch;
    bool ok = launch_start(&launch, &plan, error) && finish(&launch, &counting, run, error);
    if (counting.perf != NULL) {
        tally_perf_backend.close(counting.perf);
    }
    program_free(&program);
    return ok;
}
