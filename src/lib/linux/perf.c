/* Events go into as few groups as the kernel accepts, since a group is read in one call and counts over one span.
 * Software events have groups of their own, so that they never wait for a hardware counter. */
#include "lib/linux/perf.h"

#include "lib/linux/encoding.h"
#include "lib/linux/user_read.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel accepts a group that needs the watchdog's counter too, and then never runs it. Four always fit. */
enum { GROUP_LIMIT_WITH_WATCHDOG = 4 };

struct member {
    uint64_t id, last_running_ns;
    struct perf_event_mmap_page *page; /* NULL if only the kernel can read it */
    int fd;
    uint8_t event;
    bool adds; /* to the part of the same event on another kind of core */
};

struct group {
    struct group *next;
    uint64_t pmu;
    size_t count;
    struct member members[TALLY_MAX_EVENTS];
};

struct perf {
    struct group *groups;
    pid_t opener, child; /* `child` is 0 for the calling thread */
    size_t group_limit;
};

/* What read() gives for a group's leader. */
struct reply {
    uint64_t count, enabled_ns, running_ns;
    struct {
        uint64_t value, id;
    } values[TALLY_MAX_EVENTS];
};

/* ---- Opening ---- */

/* Events may share a group if this is the same for both. Raw and generic events are the same PMU's. */
static uint64_t pmu_of(const struct perf_event_attr *attributes) {
    bool generic = attributes->type == PERF_TYPE_HARDWARE || attributes->type == PERF_TYPE_HW_CACHE;
    uint64_t named = generic ? attributes->config >> PMU_TYPE_SHIFT : attributes->type;
    return named != 0 ? named : PERF_TYPE_RAW;
}

static struct perf_event_mmap_page *map_page(int fd) {
    void *page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, fd, 0);
    return page != MAP_FAILED ? page : NULL;
}

/* Returns 0 or a negative errno. */
static int join(const struct perf *perf, struct group *group, struct perf_event_attr attributes, size_t event) {
    bool leads = group->count == 0;
    bool user_read = perf->child == 0 && tally_perf_source(&attributes) == TALLY_SOURCE_HARDWARE;
    attributes.read_format =
        PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    /* Arm leaves a leader that is simply off out of its check that a group fits, and the group then never runs. */
    attributes.disabled = attributes.enable_on_exec = leads && perf->child != 0;
    attributes.inherit = perf->child != 0;
    attributes.config1 |= user_read ? TALLY_USER_READ_CONFIG1 : 0;
    struct member *member = &group->members[group->count];
    member->fd = tally_perf_event_open(&attributes, perf->child, -1, leads ? -1 : group->members[0].fd, &member->id);
    if (member->fd < 0) {
        return member->fd;
    }
    member->page = user_read ? map_page(member->fd) : NULL;
    member->event = (uint8_t)event;
    group->count++;
    return 0;
}

/* Joins the PMU's newest group, or starts another if that one is full. */
static int open_part(struct perf *perf, const struct perf_event_attr *attributes, size_t event) {
    struct group **end = &perf->groups, *newest = NULL;
    for (; *end != NULL; end = &(*end)->next) {
        newest = (*end)->pmu == pmu_of(attributes) ? *end : newest;
    }
    size_t limit = tally_perf_source(attributes) == TALLY_SOURCE_HARDWARE ? perf->group_limit : TALLY_MAX_EVENTS;
    if (newest != NULL && newest->count < limit && join(perf, newest, *attributes, event) == 0) {
        return 0;
    }
    struct group *group = calloc(1, sizeof *group);
    int status = group != NULL ? join(perf, group, *attributes, event) : -ENOMEM;
    if (status != 0) {
        free(group);
        return status;
    }
    group->pmu = pmu_of(attributes);
    *end = group;
    return 0;
}

/* If only some kinds of core have the event, the share of time counted shows it. */
static void open_event(struct perf *perf, struct tally_event *event, size_t index) {
    struct perf_event_attr parts[TALLY_MAX_PMUS];
    for (size_t i = 0, count = tally_perf_encode(event, parts); i < count; i++) {
        /* The clocks count both modes whatever they are told, and this way they need no privilege. */
        parts[i].exclude_kernel |= tally_event_class(event) == TALLY_CLASS_CLOCK;
        int status = open_part(perf, &parts[i], index);
        if (status == 0) {
            event->source = tally_perf_source(&parts[i]);
        } else {
            tally_perf_explain(event, -status);
        }
    }
}

/* Notes, in the order of reading, which members are not their event's first part. */
static void mark_later_parts(struct perf *perf) {
    bool seen[TALLY_MAX_EVENTS] = {0};
    for (struct group *group = perf->groups; group != NULL; group = group->next) {
        for (struct member *member = group->members; member < group->members + group->count; member++) {
            member->adds = seen[member->event];
            seen[member->event] = true;
        }
    }
}

void *tally_perf_open_child(struct tally_events *events, pid_t child) {
    struct perf perf = {.opener = getpid(), .child = child, .group_limit = TALLY_MAX_EVENTS};
    if (tally_kernel_setting("nmi_watchdog", 0) != 0) {
        perf.group_limit = GROUP_LIMIT_WITH_WATCHDOG;
    }
    struct perf *kept = malloc(sizeof *kept);
    for (size_t i = 0; kept != NULL && i < events->count; i++) {
        if (tally_event_is_free(&events->list[i])) {
            open_event(&perf, &events->list[i], i);
        }
    }
    if (perf.groups == NULL) {
        free(kept);
        return NULL;
    }
    mark_later_parts(&perf);
    *kept = perf;
    return kept;
}

static void *open_perf(struct tally_events *events) {
    struct perf *perf = tally_perf_open_child(events, 0);
    for (struct group *group = perf != NULL ? perf->groups : NULL; group != NULL; group = group->next) {
        /* Members that joined a running leader would wait for the next context switch. */
        ioctl(group->members[0].fd, PERF_EVENT_IOC_DISABLE, 0);
        ioctl(group->members[0].fd, PERF_EVENT_IOC_ENABLE, 0);
    }
    return perf;
}

static void close_perf(void *state) {
    struct perf *perf = state;
    bool mapped = perf->opener == getpid(); /* a forked child does not inherit the pages */
    for (struct group *group = perf->groups, *next; group != NULL; group = next) {
        for (struct member *member = group->members + group->count; member-- > group->members;) {
            if (mapped && member->page != NULL) {
                munmap(member->page, (size_t)getpagesize());
            }
            close(member->fd);
        }
        next = group->next;
        free(group);
    }
    free(perf);
}

/* ---- Reading ---- */

/* The parts of an event are enabled together, and each runs while the thread is on its kind of core. They are read one
 * after another, so the time enabled is taken from the part that is running: any other's is of another moment. */
static void store(struct member *member, struct tally_raw raw, tally_reading *reading) {
    struct tally_raw *total = &reading->events[member->event];
    if (member->adds) {
        total->value += raw.value;
        total->running_ns += raw.running_ns;
        total->enabled_ns = raw.running_ns != member->last_running_ns ? raw.enabled_ns : total->enabled_ns;
        member->last_running_ns = raw.running_ns;
    } else {
        *total = raw;
    }
}

static bool read_group_in_user_space(const struct group *group, struct tally_raw raws[TALLY_MAX_EVENTS]) {
    for (size_t i = 0; i < group->count; i++) {
        if (group->members[i].page == NULL || !tally_read_in_user_space(group->members[i].page, &raws[i])) {
            return false;
        }
    }
    return true;
}

/* Inline, because every return that follows a system call is mispredicted. Returns a size or a negative errno. */
static inline long read_directly(int fd, struct reply *reply) {
#ifdef __x86_64__
    long result = SYS_read;
    __asm__ volatile("syscall" : "+a"(result), "=m"(*reply) : "D"(fd), "S"(reply), "d"(sizeof *reply) : "rcx", "r11");
    return result;
#else
    long result = read(fd, reply, sizeof *reply);
    return result >= 0 ? result : -errno;
#endif
}

static inline int read_group_from_kernel(struct group *group, tally_reading *reading) {
    struct reply reply;
    long size = read_directly(group->members[0].fd, &reply);
    if (size != (long)(offsetof(struct reply, values) + group->count * sizeof reply.values[0])) {
        return size < 0 ? (int)size : -EIO;
    }
    for (size_t i = 0; i < group->count; i++) {
        size_t place = i;
        while (__builtin_expect(reply.values[place].id != group->members[i].id, 0)) {
            place = (place + 1) % group->count;
            if (place == i) {
                return -EIO;
            }
        }
        store(&group->members[i], (struct tally_raw){reply.values[place].value, reply.enabled_ns, reply.running_ns},
              reading);
    }
    return 0;
}

static int read_perf(void *state, tally_reading *reading) {
    for (struct group *group = ((struct perf *)state)->groups; group != NULL; group = group->next) {
        struct tally_raw raws[TALLY_MAX_EVENTS];
        if (read_group_in_user_space(group, raws)) {
            /* The leader's times, as the kernel would give: a member's own start from when it joined. */
            for (size_t i = 0; i < group->count; i++) {
                struct tally_raw raw = {raws[i].value, raws[0].enabled_ns, raws[0].running_ns};
                store(&group->members[i], raw, reading);
            }
            continue;
        }
        int status = read_group_from_kernel(group, reading);
        if (status != 0) {
            return status;
        }
    }
    return 0;
}

static bool perf_in_user_space(const void *state) {
    for (const struct group *group = ((const struct perf *)state)->groups; group != NULL; group = group->next) {
        struct tally_raw raws[TALLY_MAX_EVENTS];
        if (read_group_in_user_space(group, raws)) {
            return true;
        }
    }
    return false;
}

const struct tally_backend tally_perf_backend = {open_perf, read_perf, close_perf, perf_in_user_space};

const struct tally_backend *const tally_backends[] = {&tally_exact_backend, &tally_perf_backend, &tally_usage_backend};
