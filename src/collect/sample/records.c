/* Reads perf_event's records. Each CPU's ring is in order of time, so merging them needs no queue.
 *
 * A record is in its ring before anything that it caused can happen. So once the clock has been read, the rings hold
 * the mapping and the fork that any earlier sample depends on. */
#include "collect/sample/perf.h"

#include <sys/mman.h>
#include <sys/sysmacros.h>

/* Ends every record that is not a sample. */
struct trailer {
    uint32_t pid, tid;
    uint64_t time, id;
};

struct sample_record {
    struct perf_event_header header;
    uint64_t id, address;
    uint32_t pid, tid;
    uint64_t time;
    uint64_t rest[];
};

struct mmap_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

struct comm_record {
    struct perf_event_header header;
    uint32_t pid, tid;
    char name[];
};

struct task_record {
    struct perf_event_header header;
    uint32_t pid, parent_pid, tid, parent_tid;
};

struct lost_record {
    struct perf_event_header header;
    uint64_t id, count;
};

static uint64_t time_of(const struct perf_event_header *record) {
    if (record->type == PERF_RECORD_SAMPLE) {
        return ((const struct sample_record *)record)->time;
    }
    return ((const struct trailer *)((const char *)record + record->size))[-1].time;
}

static void read_stacks(const uint64_t *next, struct sample *sample, struct user_state *user) {
    enum { MARKER_AND_LEAF = 2 };
    uint64_t depth = *next++;
    sample->kernel_callers = next + MARKER_AND_LEAF;
    sample->kernel_depth = sample->in_kernel && depth > MARKER_AND_LEAF ? depth - MARKER_AND_LEAF : 0;
    next += depth;
    if (*next++ != PERF_SAMPLE_REGS_ABI_64) {
        return;
    }
    registers_from_sample(user->registers, next);
    next += REGISTER_COUNT;
    uint64_t room = *next++;
    user->stack = (const uint8_t *)next;
    user->stack_size = room != 0 ? next[room / sizeof *next] : 0;
    sample->user = user;
}

static void read_sample(struct sample_perf *perf, const struct sample_record *record) {
    struct user_state user;
    struct sample sample = {
        .task = {(pid_t)record->pid, (pid_t)record->tid},
        .event = hmgets(perf->descriptors, record->id).event,
        .time = record->time,
        .address = record->address,
        .in_kernel = (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL,
    };
    if (perf->target.options->calls) {
        read_stacks(record->rest, &sample, &user);
    }
    recorder_add(perf->target.recorder, &sample);
}

static void read_mapping(struct recorder *recorder, const struct mmap_record *record) {
    const struct code_mapping mapping = {
        .start = record->start,
        .end = record->start + record->size,
        .offset = record->offset,
        .device = makedev(record->major, record->minor),
        .inode = record->inode,
        .path = record->path,
        .is_shared = (record->flags & MAP_SHARED) != 0,
    };
    recorder_map(recorder, (pid_t)record->pid, &mapping, time_of(&record->header));
}

static void read_name(struct recorder *recorder, const struct comm_record *record) {
    if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        recorder_exec(recorder, (pid_t)record->pid);
    }
    recorder_rename(recorder, (struct task_id){(pid_t)record->pid, (pid_t)record->tid}, record->name);
}

static void read_task(struct recorder *recorder, const struct task_record *record) {
    struct task_id task = {(pid_t)record->pid, (pid_t)record->tid};
    if (record->header.type == PERF_RECORD_FORK) {
        recorder_fork(recorder, (struct task_id){(pid_t)record->parent_pid, (pid_t)record->parent_tid}, task);
    } else {
        recorder_exit(recorder, task);
    }
}

static void read_record(struct sample_perf *perf, const struct perf_event_header *header) {
    const void *record = header;
    switch (header->type) {
    case PERF_RECORD_SAMPLE:
        read_sample(perf, record);
        break;
    case PERF_RECORD_MMAP2:
        read_mapping(perf->target.recorder, record);
        break;
    case PERF_RECORD_COMM:
        read_name(perf->target.recorder, record);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        read_task(perf->target.recorder, record);
        break;
    case PERF_RECORD_LOST:
        perf->lost += ((const struct lost_record *)record)->count;
        break;
    case PERF_RECORD_THROTTLE:
        perf->throttles++;
        break;
    }
}

void sample_perf_drain(struct sample_perf *perf, uint64_t time) {
    struct sample_cpu *end = arrend(perf->cpus);
    for (struct sample_cpu *cpu = perf->cpus; cpu < end; cpu++) {
        cpu->next = ring_peek(&cpu->ring);
    }
    for (;;) {
        struct sample_cpu *oldest = NULL;
        for (struct sample_cpu *cpu = perf->cpus; cpu < end; cpu++) {
            if (cpu->next != NULL && time_of(cpu->next) < (oldest != NULL ? time_of(oldest->next) : time)) {
                oldest = cpu;
            }
        }
        if (oldest == NULL) {
            return;
        }
        read_record(perf, oldest->next);
        ring_drop(&oldest->ring, oldest->next);
        oldest->next = ring_peek(&oldest->ring);
    }
}
