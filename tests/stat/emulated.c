/* The collectors of `tally stat` and `tally sample`, for the emulated machine, which lacks the libraries behind their
 * reports. The recorder here counts the samples in this program's two loops. Prints JSON.
 *
 * Usage: emulated stat|sample EVENTS PERIOD TURNS, which runs `emulated work TURNS`. */
#include "../support/loop.h"
#include "collect/event_names.h"
#include "collect/sample/recorder.h"
#include "collect/sample/source.h"
#include "collect/stat.h"

#include <inttypes.h>
#include <sys/wait.h>
#include <unistd.h>

static uint64_t hits[2];

/* Aligned, so that an address tells its loop. */
__attribute__((noinline, aligned(64))) static void seventy(uint64_t turns) {
    loop(turns * 7 / 10);
}

__attribute__((noinline, aligned(64))) static void thirty(uint64_t turns) {
    loop(turns * 3 / 10);
}

void recorder_add(struct recorder *recorder, const struct sample *sample) {
    ((struct profile *)recorder)->events[sample->event].total++;
    hits[0] += sample->event == 0 && sample->address / 64 == (uintptr_t)seventy / 64;
    hits[1] += sample->event == 0 && sample->address / 64 == (uintptr_t)thirty / 64;
}

struct recorder *recorder_new(struct profile *profile, bool calls, bool instructions) {
    (void)calls, (void)instructions;
    return (struct recorder *)profile;
}

/* The rest of the recorder, the timer and libpfm4 are linked as this. */
long nothing(void) {
    return 0;
}

static void print_profile(const struct profile *profile) {
    printf("{\"loops\": [%" PRIu64 ", %" PRIu64 "], \"complete\": %d", hits[0], hits[1], profile->complete);
    for (const struct profile_event *event = profile->events; event < profile->events + arrlen(profile->events);
         event++) {
        printf(", \"%s\": {\"total\": %" PRIu64 ", \"share\": %f, \"period\": %" PRIu64 ", \"why\": \"%s\"}",
               event->name, event->total, event->counted_share, event->period,
               event->unmeasured != NULL ? event->unmeasured : "");
    }
    printf(", \"note\": \"%s\"}\n", profile->remarks[REMARK_NOTE] != NULL ? profile->remarks[REMARK_NOTE][0] : "");
}

int main(int argc, char **argv) {
    if (argc == 3) {
        uint64_t turns = strtoull(argv[2], NULL, 10);
        fork() == 0 ? seventy(turns) : thirty(turns);
        wait(NULL);
        return 0;
    }
    char *command[] = {"/emulated", "work", argv[4], NULL};
    const char **events = NULL;
    if (strcmp(argv[2], "usual") != 0) {
        arrput(events, argv[2]);
    }
    struct error error;
    struct sample_options sampling = {.events = events, .period = strtoull(argv[3], NULL, 10)};
    struct profile *profile = strcmp(argv[1], "stat") == 0
                                  ? stat_collect(command, &(struct stat_options){.events = events}, &error)
                                  : sample_program(command, &sampling, &error);
    profile != NULL ? print_profile(profile) : (void)printf("{\"error\": \"%s\"}\n", error.message);
    return 0;
}
