/* Samples through perf_event. An event that children inherit can only be mapped for one CPU, so there is one for each
 * thread and CPU, and all of a CPU's write to one ring.
 *
 * Periods are fixed. If the kernel adjusted them to keep a frequency, the samples of every event would follow time. */
#include "collect/sample/perf.h"

#include "collect/event_names.h"
#include "lib/linux/encoding.h"
#include "lib/ticks.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    FLAT_RING_SIZE = 512 << 10, /* what any user may lock for each CPU, by default */
    STACK_RING_SIZE = 8 << 20,
    ALL_RINGS_SIZE = 128 << 20,
    PAUSE_MS = 50, /* short, so that a temporary program is opened before it is deleted */
};

/* About how often each event comes in a busy second. */
static uint64_t usual_rate(const struct tally_event *event) {
    static const uint64_t rates[TALLY_KIND_COUNT] = {
        [TALLY_KIND_TASK_CLOCK] = 1000000000,      [TALLY_KIND_CPU_CLOCK] = 1000000000,
        [TALLY_KIND_CYCLES] = 3000000000,          [TALLY_KIND_REFERENCE_CYCLES] = 3000000000,
        [TALLY_KIND_INSTRUCTIONS] = 4000000000,    [TALLY_KIND_BRANCHES] = 700000000,
        [TALLY_KIND_L1D_LOADS] = 1000000000,       [TALLY_KIND_L1D_STORES] = 500000000,
        [TALLY_KIND_STALLED_FRONTEND] = 500000000, [TALLY_KIND_STALLED_BACKEND] = 1000000000,
        [TALLY_KIND_DTLB_LOADS] = 1000000000,      [TALLY_KIND_RAW] = 200000000,
        [TALLY_KIND_PAGE_FAULTS] = 7000,           [TALLY_KIND_MINOR_FAULTS] = 7000,
    };
    if (rates[event->kind] != 0) {
        return event->kind == TALLY_KIND_RAW && event->raw.type == PERF_TYPE_SOFTWARE ? 1 : rates[event->kind];
    }
    return tally_event_class(event) == TALLY_CLASS_SOFTWARE ? 1 : 10000000;
}

/* An odd number, so as not to fall in step with a loop. */
static uint64_t period_of(const struct tally_event *event, const struct sample_options *options) {
    enum { SHORTEST_CLOCK_PERIOD = 10000 }; /* the kernel would use this instead, and not say so */
    uint64_t period = options->period != 0 ? options->period : usual_rate(event) / options->frequency | 1;
    return tally_event_class(event) == TALLY_CLASS_CLOCK && period < SHORTEST_CLOCK_PERIOD ? SHORTEST_CLOCK_PERIOD
                                                                                           : period;
}

/* ---- Choosing events ---- */

/* Returns 0 if tally could sample itself so, or else the errno. */
static int try_event(const struct tally_event *event) {
    struct perf_event_attr parts[TALLY_MAX_PMUS];
    uint64_t id;
    tally_perf_encode(event, parts);
    parts[0].sample_period = 1000000;
    parts[0].disabled = 1;
    int fd = tally_perf_event_open(parts, 0, -1, -1, &id);
    return fd < 0 ? -fd : close(fd);
}

/* With no suffix, an event takes in the kernel if it may. */
static bool choose_modes(struct tally_event *event, struct profile *profile, struct error *error) {
    if (tally_event_class(event) == TALLY_CLASS_EXACT) {
        return fail(error, "%s cannot be sampled; `tally count` counts it exactly", event->name);
    }
    event->modes = event->modes_given ? event->modes : TALLY_MODE_BOTH;
    int cause = try_event(event);
    if (cause == EACCES && !event->modes_given && !tally_event_is_kernels(event)) {
        event->modes = TALLY_MODE_USER;
        cause = try_event(event);
        if (cause == 0) {
            profile_remark(profile, REMARK_NOTE,
                           "The kernel was not sampled; to allow it, run `sudo sysctl kernel.perf_event_paranoid=1`.");
        }
    }
    if (cause != 0) {
        tally_perf_explain(event, cause);
        return fail(error, "cannot sample %s: %s", event->name, event->why.message);
    }
    return true;
}

static bool choose_events(struct sample_perf *perf, const char *const *lists, size_t count, struct error *error) {
    perf->events.count = 0;
    perf->events.sampled = true;
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        ok = event_names_parse(&perf->events, lists[i], error);
    }
    for (size_t i = 0; ok && i < perf->events.count; i++) {
        ok = choose_modes(&perf->events.list[i], perf->target.profile, error);
    }
    return ok;
}

/* ---- Opening them ---- */

/* Returns the descriptor, or a negative errno. */
static int open_descriptor(struct sample_perf *perf, struct perf_event_attr attributes, pid_t tid, int cpu,
                           uint32_t event) {
    attributes.sample_type |= SAMPLE_FIELDS;
    attributes.sample_id_all = attributes.inherit = attributes.disabled = attributes.use_clockid = 1;
    attributes.enable_on_exec = !perf->target.is_running;
    attributes.clockid = CLOCK_MONOTONIC; /* which is also that of jitdumps */
    attributes.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING | (perf->kernel_counts_losses ? PERF_FORMAT_LOST : 0);
    struct sample_descriptor descriptor = {.cpu = cpu, .event = event};
    descriptor.fd = tally_perf_event_open(&attributes, tid, cpu, -1, &descriptor.key);
    if (descriptor.fd == -EINVAL && perf->kernel_counts_losses && perf->descriptors == NULL) {
        perf->kernel_counts_losses = false; /* before Linux 6.0 */
        return open_descriptor(perf, attributes, tid, cpu, event);
    }
    if (descriptor.fd >= 0) {
        hmputs(perf->descriptors, descriptor);
    }
    return descriptor.fd;
}

/* The event that counts nothing, and reports tasks and mappings. The kernel wakes tally when a ring is half full. */
static int open_tracker(struct sample_perf *perf, pid_t tid, int cpu) {
    const struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .exclude_kernel = 1,
        .mmap = 1,
        .mmap2 = 1,
        .comm = 1,
        .comm_exec = 1,
        .task = 1,
    };
    return open_descriptor(perf, attributes, tid, cpu, PROFILE_NONE);
}

/* Of a hybrid processor's parts, one suits the CPU. */
static int open_sampler(struct sample_perf *perf, uint32_t event, pid_t tid, int cpu) {
    const struct sample_options *options = perf->target.options;
    struct perf_event_attr parts[TALLY_MAX_PMUS];
    int fd = -ENOENT;
    for (size_t i = 0, count = tally_perf_encode(&perf->events.list[event], parts); fd < 0 && i < count; i++) {
        parts[i].sample_period = period_of(&perf->events.list[event], options);
        if (options->calls) {
            parts[i].sample_type = SAMPLE_STACK_FIELDS;
            parts[i].sample_regs_user = SAMPLE_REGISTER_MASK;
            parts[i].sample_stack_user = (uint32_t)options->stack_kib << 10;
            parts[i].exclude_callchain_user = 1;
            parts[i].exclude_callchain_kernel = parts[i].exclude_kernel;
        }
        fd = open_descriptor(perf, parts[i], tid, cpu, event);
    }
    return fd;
}

static bool refuse(const struct sample_perf *perf, struct tally_event event, int cause, struct error *error) {
    tally_perf_explain(&event, cause);
    return cause == ESRCH ? fail(error, "process %d has ended", perf->target.pid)
                          : fail(error, "cannot sample %s: %s", event.name, event.why.message);
}

/* The first thread that is still alive owns the rings. Returns its index, or -1. */
static ptrdiff_t open_owners(struct sample_perf *perf, const struct task_id *tasks, struct error *error) {
    int fd = -ESRCH;
    for (ptrdiff_t task = 0; task < arrlen(tasks) && fd == -ESRCH; task++) {
        arrclear(perf->cpus);
        for (int cpu = 0, count = (int)sysconf(_SC_NPROCESSORS_CONF); cpu < count; cpu++) {
            fd = open_tracker(perf, tasks[task].tid, cpu);
            if (fd >= 0) {
                arrput(perf->cpus, ((struct sample_cpu){.number = cpu, .fd = fd}));
            } else if (fd != -ENODEV) { /* which is an offline CPU */
                break;
            }
        }
        if ((fd >= 0 || fd == -ENODEV) && arrlen(perf->cpus) > 0) {
            return task;
        }
    }
    refuse(perf, perf->events.list[0], -fd, error);
    return -1;
}

/* Rings are locked in memory, so a low `ulimit -l` calls for smaller ones. */
static bool map_rings(struct sample_perf *perf, struct error *error) {
    const struct sample_options *options = perf->target.options;
    size_t count = arrlenu(perf->cpus), least = options->calls ? options->stack_kib << 11 : (size_t)getpagesize();
    for (size_t size = options->calls ? STACK_RING_SIZE : FLAT_RING_SIZE; size >= least; size /= 2) {
        bool fits = size <= FLAT_RING_SIZE || size * count <= ALL_RINGS_SIZE;
        for (size_t i = 0; fits && i < count; i++) {
            fits = ring_map(&perf->cpus[i].ring, perf->cpus[i].fd, size);
        }
        if (fits) {
            return true;
        }
        for (size_t i = 0; i < count; i++) {
            ring_unmap(&perf->cpus[i].ring);
        }
    }
    perf->lacks_memory = true;
    return fail(error, "cannot lock memory for the samples; raise `ulimit -l`, or stop this user's other profilers");
}

static bool is_on_some_cpu(const struct sample_perf *perf, size_t event) {
    for (size_t i = 0; i < arrlenu(perf->cpus); i++) {
        if (!(perf->cpus[i].lacks >> event & 1)) {
            return true;
        }
    }
    return false;
}

static bool open_task(struct sample_perf *perf, pid_t tid, bool owns_rings, struct error *error) {
    for (struct sample_cpu *cpu = perf->cpus; cpu < arrend(perf->cpus); cpu++) {
        for (size_t i = 0; i < perf->events.count + !owns_rings; i++) {
            bool is_sampler = i < perf->events.count;
            int fd = is_sampler ? open_sampler(perf, i, tid, cpu->number) : open_tracker(perf, tid, cpu->number);
            /* On a hybrid processor, a raw event belongs to one kind of core. */
            if (is_sampler && (fd == -ENOENT || fd == -EINVAL || fd == -EOPNOTSUPP)) {
                cpu->lacks |= UINT64_C(1) << i;
                if (is_on_some_cpu(perf, i)) {
                    continue;
                }
            }
            if (fd < 0) {
                return fd == -ESRCH || refuse(perf, perf->events.list[is_sampler ? i : 0], -fd, error);
            }
            if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->fd) != 0) {
                return fail(error, "cannot join the events of CPU %d: %m", cpu->number);
            }
        }
    }
    return true;
}

static void switch_all(const struct sample_perf *perf, unsigned long request) {
    for (size_t i = 0; i < hmlenu(perf->descriptors); i++) {
        ioctl(perf->descriptors[i].fd, request, 0);
    }
}

static bool open_all(struct sample_perf *perf, struct error *error) {
    const struct sample_target *target = &perf->target;
    struct task_id *tasks = NULL;
    procfs_list_tasks(target->pid, &tasks);
    ptrdiff_t owner = open_owners(perf, tasks, error);
    bool ok = owner >= 0 && map_rings(perf, error);
    for (ptrdiff_t i = owner; ok && i < arrlen(tasks); i++) {
        struct error cause;
        if (tasks[i].pid == target->pid) {
            ok = open_task(perf, tasks[i].tid, i == owner, error);
        } else if (!open_task(perf, tasks[i].tid, i == owner, &cause)) {
            profile_incomplete(target->profile, "in its descendant %d: %s", tasks[i].pid, cause.message);
        }
    }
    /* Mappings are read once the events are on, so that none can fall in between. */
    if (ok && target->is_running) {
        switch_all(perf, PERF_EVENT_IOC_ENABLE);
        for (ptrdiff_t i = owner; i < arrlen(tasks); i++) {
            recorder_adopt(target->recorder, tasks[i], i == owner || tasks[i].pid != tasks[i - 1].pid);
        }
    }
    arrfree(tasks);
    return ok;
}

/* ---- Running ---- */

static void pump(struct sample_source *source, int fd) {
    struct sample_perf *perf = (struct sample_perf *)source;
    size_t count = arrlenu(perf->cpus);
    perf->watched[count] = (struct pollfd){.fd = fd, .events = POLLIN};
    poll(perf->watched, count + 1, PAUSE_MS);
    for (size_t i = 0; i < count; i++) {
        perf->watched[i].fd = perf->watched[i].revents & POLLHUP ? -1 : perf->watched[i].fd; /* its thread has ended */
    }
    sample_perf_drain(perf, tally_clock_ns(CLOCK_MONOTONIC));
}

static uint64_t events_lacking_on(const struct sample_perf *perf, int number) {
    const struct sample_cpu *cpu = perf->cpus;
    while (cpu->number != number) {
        cpu++;
    }
    return cpu->lacks;
}

/* The tracker runs whenever the program does, and another event only while it has a counter. */
static void read_totals(struct sample_perf *perf) {
    uint64_t running[TALLY_MAX_EVENTS] = {0}, elsewhere[TALLY_MAX_EVENTS] = {0}, tracked = 0, lost = 0;
    for (size_t i = 0; i < hmlenu(perf->descriptors); i++) {
        const struct sample_descriptor *descriptor = &perf->descriptors[i];
        struct {
            uint64_t value, running_ns, lost;
        } reply = {0};
        if (read(descriptor->fd, &reply, sizeof reply) > 0) {
            *(descriptor->event == PROFILE_NONE ? &tracked : &running[descriptor->event]) += reply.running_ns;
            lost += reply.lost;
        }
        uint64_t lacking = descriptor->event == PROFILE_NONE ? events_lacking_on(perf, descriptor->cpu) : 0;
        for (; lacking != 0; lacking &= lacking - 1) {
            elsewhere[__builtin_ctzl(lacking)] += reply.running_ns;
        }
    }
    perf->lost = lost > perf->lost ? lost : perf->lost; /* a ring that is full to the end cannot say so itself */
    for (size_t i = 0; i < perf->events.count; i++) {
        if (elsewhere[i] != 0) {
            profile_remark(perf->target.profile, REMARK_WARNING,
                           "%.0f%% of the time was spent on cores that lack %s; keep the program off them with taskset",
                           100 * (double)elsewhere[i] / (double)tracked, perf->events.list[i].name);
        }
        double share = (double)running[i] / (double)(tracked - elsewhere[i]);
        if (tally_event_class(&perf->events.list[i]) == TALLY_CLASS_HARDWARE && share < 0.98) {
            perf->target.profile->events[i].counted_share = share;
            profile_incomplete(perf->target.profile,
                               "%s had a counter for only %.0f%% of the time; sample fewer events at once",
                               perf->events.list[i].name, 100 * share);
        }
    }
}

static void close_all(struct sample_perf *perf) {
    for (size_t i = 0; i < arrlenu(perf->cpus); i++) {
        ring_unmap(&perf->cpus[i].ring);
    }
    for (size_t i = 0; i < hmlenu(perf->descriptors); i++) {
        close(perf->descriptors[i].fd);
    }
    hmfree(perf->descriptors);
    arrfree(perf->cpus);
    arrfree(perf->watched);
    free(perf);
}

static void finish(struct sample_source *source) {
    struct sample_perf *perf = (struct sample_perf *)source;
    struct profile *profile = perf->target.profile;
    switch_all(perf, PERF_EVENT_IOC_DISABLE);
    sample_perf_drain(perf, UINT64_MAX);
    read_totals(perf);
    profile->has_rows = true;
    profile_add_event(profile, "lost-samples", SOURCE_KERNEL);
    arrlast(profile->events).total = perf->lost;
    if (perf->lost != 0) {
        profile_incomplete(profile,
                           "%" PRIu64 " samples or mappings were lost because tally fell behind; lower "
                           "--frequency or --stack-size, or raise `ulimit -l`",
                           perf->lost);
    }
    if (perf->throttles != 0) {
        profile_incomplete(profile, "the kernel skipped samples that came faster than "
                                    "kernel.perf_event_max_sample_rate; lower --frequency, or raise --period");
    }
    close_all(perf);
}

struct sample_source *sample_perf_open(const struct sample_target *target, bool *denied, struct error *error) {
    struct sample_perf *perf = xcalloc(1, sizeof *perf);
    perf->source = (struct sample_source){pump, finish};
    perf->target = *target;
    perf->kernel_counts_losses = true;
    const char **named = target->options->events;
    bool chosen = named != NULL ? choose_events(perf, named, arrlenu(named), error)
                                : choose_events(perf, &(const char *){"cycles"}, 1, error) ||
                                      choose_events(perf, &(const char *){"cpu-clock"}, 1, error);
    if (!chosen || !open_all(perf, error)) {
        *denied = (!chosen || perf->lacks_memory) && named == NULL;
        close_all(perf);
        return NULL;
    }
    for (size_t i = 0; i < perf->events.count; i++) {
        profile_add_event(target->profile, perf->events.list[i].name, SOURCE_SAMPLED);
        arrlast(target->profile->events).unit = "samples";
        arrlast(target->profile->events).period = period_of(&perf->events.list[i], target->options);
    }
    for (size_t i = 0; i < arrlenu(perf->cpus); i++) {
        arrput(perf->watched, ((struct pollfd){.fd = perf->cpus[i].fd, .events = POLLIN}));
    }
    arrput(perf->watched, (struct pollfd){0});
    return &perf->source;
}
