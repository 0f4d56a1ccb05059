#include "collect/stat.h"

#include "collect/event_names.h"
#include "collect/processor.h"
#include "profile/statistics.h"

#include <string.h>

static uint64_t nanoseconds(struct timeval time) {
    return time.tv_sec * UINT64_C(1000000000) + time.tv_usec * UINT64_C(1000);
}

static struct profile_event *add_total(struct profile *profile, const char *name, enum profile_source source,
                                       const char *unit, uint64_t total) {
    profile_add_event(profile, name, source);
    arrlast(profile->events).unit = unit;
    arrlast(profile->events).total = total;
    return &arrlast(profile->events);
}

/* What the kernel accounts to every process anyway stands in for a counter that it denies. */
static bool find_in_usage(const struct tally_event *event, const struct rusage *usage, uint64_t *value) {
    const struct {
        enum tally_kind kind;
        uint64_t value;
    } totals[] = {
        {TALLY_KIND_TASK_CLOCK, nanoseconds(usage->ru_utime) + nanoseconds(usage->ru_stime)},
        {TALLY_KIND_PAGE_FAULTS, usage->ru_minflt + usage->ru_majflt},
        {TALLY_KIND_MINOR_FAULTS, usage->ru_minflt},
        {TALLY_KIND_MAJOR_FAULTS, usage->ru_majflt},
        {TALLY_KIND_CONTEXT_SWITCHES, usage->ru_nvcsw + usage->ru_nivcsw},
    };
    for (size_t i = 0; i < COUNT_OF(totals) && event->modes == TALLY_MODE_BOTH; i++) {
        if (totals[i].kind == event->kind) {
            *value = totals[i].value;
            return true;
        }
    }
    return false;
}

static void add_count(struct profile *profile, const struct tally_event *event, tally_count count,
                      const struct rusage *usage) {
    static const enum profile_source sources[] = {
        [TALLY_CLASS_HARDWARE] = SOURCE_HARDWARE,
        [TALLY_CLASS_EXACT] = SOURCE_EXACT,
        [TALLY_CLASS_CLOCK] = SOURCE_KERNEL,
        [TALLY_CLASS_SOFTWARE] = SOURCE_KERNEL,
    };
    enum tally_event_class class = tally_event_class(event);
    enum profile_source source = count.source == TALLY_SOURCE_KERNEL ? SOURCE_KERNEL : sources[class];
    struct profile_event *added = add_total(profile, event->name, source, class == TALLY_CLASS_CLOCK ? "ns" : NULL, 0);
    if (count.source != TALLY_SOURCE_NONE) {
        added->total = count.value;
        added->counted_share = count.share;
    } else if (class == TALLY_CLASS_EXACT) {
        added->unmeasured = "only tally's translator counts this; add --exact";
    } else if (!find_in_usage(event, usage, &added->total)) {
        added->unmeasured = profile_text(profile, count.why);
    }
    if (count.source == TALLY_SOURCE_HARDWARE && !event->modes_given) {
        profile_remark(profile, REMARK_NOTE, "Hardware events count user mode, unless they end in :k or :uk.");
    }
}

/* The kernel takes its counters off a process that gains privileges, but goes on accounting its time. */
static void check_counters_stayed(struct profile *profile, const struct stat_run *run) {
    enum { SLACK_NS = 50000000 };
    const tally_count *task_clock = &run->counts[0];
    if (task_clock->source != TALLY_SOURCE_NONE &&
        nanoseconds(run->usage.ru_utime) > task_clock->value + task_clock->value / 10 + SLACK_NS) {
        profile_incomplete(profile, "the counters missed part of the CPU time, as happens with a setuid program; "
                                    "run tally itself as that user");
    }
}

static struct profile *to_profile(char *const *command, const struct tally_events *events, const struct stat_run *run) {
    struct profile *profile = profile_new("stat", command);
    profile->has_rows = true; /* none will come, so that every event is a total alone */
    profile_set_fact(profile, FACT_CPU, processor_name());
    profile_set_exit(profile, run->wait_status);
    add_total(profile, "wall-time", SOURCE_KERNEL, "ns", run->wall_ns);
    add_total(profile, "user-time", SOURCE_KERNEL, "ns", nanoseconds(run->usage.ru_utime));
    add_total(profile, "system-time", SOURCE_KERNEL, "ns", nanoseconds(run->usage.ru_stime));
    add_total(profile, "peak-memory", SOURCE_KERNEL, "bytes", run->peak_bytes)->is_peak = true;
    for (size_t i = 0; i < events->count; i++) {
        add_count(profile, &events->list[i], run->counts[i], &run->usage);
    }
    check_counters_stayed(profile, run);
    if (profile->exit_signal != 0) {
        profile_incomplete(profile, "the program was killed by signal %d", profile->exit_signal);
    }
    return profile;
}

struct profile *stat_collect(char *const *command, const struct stat_options *options, struct error *error) {
    struct tally_events events = {0};
    struct stat_run run = {0};
    bool ok = event_names_parse(&events, options->events == NULL ? stat_usual_events : "task-clock", error);
    for (size_t i = 0; ok && i < arrlenu(options->events); i++) {
        ok = event_names_parse(&events, options->events[i], error);
    }
    return ok && stat_measure(command, options->streams, &events, &run, error) ? to_profile(command, &events, &run)
                                                                               : NULL;
}

static void add_event_run(struct profile *profile, struct profile_event *event, const struct profile_event *run) {
    if (event->unmeasured == NULL && run->unmeasured != NULL) {
        event->unmeasured = profile_text(profile, run->unmeasured);
        arrfree(event->runs);
    }
    if (event->unmeasured != NULL) {
        return;
    }
    if (event->runs == NULL) {
        arrput(event->runs, event->total);
    }
    arrput(event->runs, run->total);
    event->total = (uint64_t)(statistics_mean(event->runs).value + 0.5);
    event->counted_share += (run->counted_share - event->counted_share) / (double)arrlenu(event->runs);
}

void stat_add_run(struct profile *profile, struct profile *run) {
    for (size_t i = 0; i < arrlenu(run->events); i++) {
        add_event_run(profile, &profile->events[i], &run->events[i]);
    }
    if (profile_exit_status(run) != profile_exit_status(profile)) {
        profile_incomplete(profile, "the runs ended in different ways, so their work may differ");
    }
    if (profile_exit_status(profile) == 0 || run->exit_signal != 0) {
        profile->exit_code = run->exit_code;
        profile->exit_signal = run->exit_signal;
    }
    for (size_t i = 0; !run->complete && i < arrlenu(run->remarks[REMARK_WARNING]); i++) {
        profile_incomplete(profile, "%s", run->remarks[REMARK_WARNING][i]);
    }
    profile_free(run);
}
