#include "collect/sample/recorder.h"

#include "collect/sample/files.h"
#include "collect/sample/sites.h"
#include "collect/sample/unwind.h"
#include "lib/ticks.h"

#include <inttypes.h>

enum { MAX_DEPTH = 4096 };

struct region {
    uint64_t start, end, offset;
    struct code_image *image; /* NULL for JIT code */
};

/* Rows are added at the first sample, so that only those who ran have one. */
struct process {
    pid_t key, parent;
    size_t threads;
    uint32_t row;
    char name[16];
    struct region *regions; /* stb_ds array; later ones cover earlier ones */
    struct jit_source *jit;
};

struct thread {
    pid_t key, pid;
    uint32_t row;
    char name[16];
};

struct recorder {
    struct profile *profile;
    bool calls, instructions, missed_code;
    uint64_t started_ns, stacks, truncated;
    struct process *processes; /* stb_ds maps */
    struct thread *threads;
    struct sites sites;
    struct site **stack; /* stb_ds array */
};

struct recorder *recorder_new(struct profile *profile, bool calls, bool instructions) {
    struct recorder *recorder = xcalloc(1, sizeof *recorder);
    *recorder = (struct recorder){.profile = profile, .calls = calls, .instructions = instructions};
    recorder->started_ns = tally_clock_ns(CLOCK_REALTIME);
    recorder->sites.images.profile = profile;
    return recorder;
}

/* ---- Tasks. One that is unknown, as after a lost record, is made on the spot. ---- */

static struct jit_source *new_jit_source(struct recorder *recorder, pid_t pid) {
    struct jit_source *source = arena_allocate(&recorder->profile->arena, sizeof *source);
    *source = (struct jit_source){.pid = pid, .started_ns = recorder->started_ns};
    return source;
}

static struct process *find_process(struct recorder *recorder, pid_t pid) {
    if (hmgeti(recorder->processes, pid) < 0) {
        struct process process = {.key = pid, .row = PROFILE_NONE, .jit = new_jit_source(recorder, pid)};
        hmputs(recorder->processes, process);
    }
    return hmgetp(recorder->processes, pid);
}

static struct thread *find_thread(struct recorder *recorder, struct task_id task) {
    if (hmgeti(recorder->threads, task.tid) < 0) {
        hmputs(recorder->threads, ((struct thread){.key = task.tid, .pid = task.pid, .row = PROFILE_NONE}));
        find_process(recorder, task.pid)->threads++;
    }
    return hmgetp(recorder->threads, task.tid);
}

void recorder_rename(struct recorder *recorder, struct task_id task, const char *name) {
    struct profile *profile = recorder->profile;
    struct thread *thread = find_thread(recorder, task);
    struct process *process = find_process(recorder, task.pid);
    if (strcmp(thread->name, name) == 0) {
        return;
    }
    snprintf(thread->name, sizeof thread->name, "%s", name);
    if (thread->row != PROFILE_NONE) {
        profile->threads[thread->row].name = profile_text(profile, name);
    }
    if (task.tid == task.pid || process->name[0] == '\0') {
        memcpy(process->name, thread->name, sizeof process->name);
        if (process->row != PROFILE_NONE) {
            profile->processes[process->row].name = profile_text(profile, name);
        }
    }
}

void recorder_exit(struct recorder *recorder, struct task_id task) {
    struct thread *thread = hmgetp_null(recorder->threads, task.tid);
    if (thread != NULL) {
        struct process *process = find_process(recorder, thread->pid);
        if (--process->threads == 0) {
            arrfree(process->regions);
            (void)hmdel(recorder->processes, thread->pid);
        }
        (void)hmdel(recorder->threads, task.tid);
    }
}

void recorder_fork(struct recorder *recorder, struct task_id parent, struct task_id child) {
    struct thread forking = *find_thread(recorder, parent);
    struct process original = *find_process(recorder, parent.pid);
    recorder_exit(recorder, child);
    recorder_rename(recorder, child, forking.name);
    if (child.pid != parent.pid) {
        struct process *copy = find_process(recorder, child.pid);
        copy->parent = parent.pid;
        copy->jit->parent = original.jit;
        for (size_t i = 0; i < arrlenu(original.regions); i++) {
            arrput(copy->regions, original.regions[i]);
        }
    }
}

void recorder_exec(struct recorder *recorder, pid_t pid) {
    struct process *process = find_process(recorder, pid);
    arrclear(process->regions);
    process->jit = new_jit_source(recorder, pid);
}

/* ---- Code ---- */

void recorder_map(struct recorder *recorder, pid_t pid, const struct code_mapping *mapping, uint64_t time) {
    struct process *process = find_process(recorder, pid);
    if (is_jitdump(mapping)) {
        if (process->jit->dump_path == NULL) {
            process->jit->dump_path = profile_text(recorder->profile, mapping->path);
        }
        return;
    }
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(process->regions); i++) {
        if (process->regions[i].start < mapping->start || process->regions[i].end > mapping->end) {
            process->regions[kept++] = process->regions[i];
        }
    }
    arrsetlen(process->regions, kept);
    struct code_image *image = image_of_mapping(&recorder->sites.images, pid, mapping, time);
    arrput(process->regions, ((struct region){mapping->start, mapping->end, mapping->offset, image}));
}

static const struct region *find_region(const struct process *process, uint64_t address) {
    for (size_t i = arrlenu(process->regions); i-- > 0;) {
        if (address >= process->regions[i].start && address < process->regions[i].end) {
            return &process->regions[i];
        }
    }
    return NULL;
}

bool recorder_has_code_at(struct recorder *recorder, pid_t pid, uint64_t address) {
    return find_region(find_process(recorder, pid), address) != NULL;
}

/* A file that has been deleted since it was first seen keeps the image that was opened then. */
static void adopt_mapping(void *recorder, pid_t pid, const struct code_mapping *mapping) {
    if (!is_deleted(mapping) || !recorder_has_code_at(recorder, pid, mapping->start)) {
        recorder_map(recorder, pid, mapping, tally_clock_ns(CLOCK_MONOTONIC));
    }
}

bool recorder_adopt(struct recorder *recorder, struct task_id task, bool with_code) {
    struct task_status status;
    if (!procfs_status(task, &status)) {
        return false;
    }
    recorder_rename(recorder, task, status.name);
    struct process *process = find_process(recorder, task.pid);
    process->parent = status.parent;
    if (status.started_ns < process->jit->started_ns) {
        process->jit->started_ns = status.started_ns;
    }
    return !with_code || procfs_visit_code(task, adopt_mapping, recorder);
}

/* ---- Samples ---- */

/* NULL if there is no code there. */
static struct site *find_site(struct recorder *recorder, const struct process *process, uint64_t address,
                              uint64_t time) {
    const struct region *region = find_region(process, address);
    if (region == NULL) {
        return NULL;
    }
    return region->image != NULL
               ? site_in_file(&recorder->sites, region->image, address - region->start + region->offset)
               : site_in_jit(&recorder->sites, process->jit, address, time);
}

/* Appends the user frames that are not on the stack yet. Returns whether it reached the outermost. */
static bool add_user_frames(struct recorder *recorder, const struct process *process, const struct sample *sample) {
    struct unwinder unwinder;
    unwind_begin(&unwinder, sample->user);
    enum unwind_result result = UNWIND_CALLER;
    for (size_t depth = 0; result == UNWIND_CALLER && depth < MAX_DEPTH; depth++) {
        struct site *site = find_site(recorder, process, unwind_address(&unwinder), sample->time);
        if (site == NULL) {
            recorder->missed_code = true;
            return false;
        }
        if (depth > 0 || sample->in_kernel) {
            arrput(recorder->stack, site);
        }
        uint64_t stack_pointer = unwinder.registers[REGISTER_STACK];
        Dwarf_Frame *frame = site_frame(&recorder->sites, site);
        if (frame == NULL && site->image != NULL && unwinder.registers[REGISTER_FRAME] == 0) {
            return true; /* how the ABI marks the outermost frame */
        }
        result = unwind_step(&unwinder, frame);
        if (result == UNWIND_CALLER && depth > 0 && unwinder.registers[REGISTER_STACK] <= stack_pointer) {
            return false;
        }
    }
    return result == UNWIND_OUTERMOST;
}

static void add_stack(struct recorder *recorder, const struct process *process, const struct sample *sample,
                      struct site *leaf) {
    arrclear(recorder->stack);
    arrput(recorder->stack, leaf);
    for (size_t i = 0; i < sample->kernel_depth; i++) {
        arrput(recorder->stack, site_in_kernel(&recorder->sites, sample->kernel_callers[i] - 1));
    }
    recorder->stacks++;
    recorder->missed_code = false;
    if (sample->user == NULL || !add_user_frames(recorder, process, sample)) {
        arrput(recorder->stack, site_truncated(&recorder->sites));
        recorder->truncated++;
    }
    sites_count_stack(&recorder->sites, recorder->stack, sample->event);
}

void recorder_add(struct recorder *recorder, const struct sample *sample) {
    struct profile *profile = recorder->profile;
    struct thread *thread = find_thread(recorder, sample->task);
    struct process *process = find_process(recorder, sample->task.pid);
    if (process->row == PROFILE_NONE) {
        process->row = profile_add_process(profile, process->key, process->parent, process->name);
    }
    if (thread->row == PROFILE_NONE) {
        thread->row = profile_add_thread(profile, process->key, thread->key, thread->name);
    }
    profile->processes[process->row].cost[sample->event]++;
    profile->threads[thread->row].cost[sample->event]++;
    struct site *leaf = sample->in_kernel ? site_in_kernel(&recorder->sites, sample->address)
                                          : find_site(recorder, process, sample->address, sample->time);
    leaf = leaf != NULL ? leaf : site_unknown(&recorder->sites);
    sites_count(&recorder->sites, leaf, sample->event);
    if (recorder->calls) {
        add_stack(recorder, process, sample, leaf);
    }
}

bool recorder_missed_code(const struct recorder *recorder) {
    return recorder->missed_code;
}

void recorder_finish(struct recorder *recorder) {
    sites_finish(&recorder->sites, recorder->instructions);
    if (recorder->truncated * 100 > recorder->stacks) {
        profile_remark(recorder->profile, REMARK_WARNING,
                       "%" PRIu64 "%% of the stacks start at [truncated]: they are deeper than --stack-size, or pass "
                       "through code with neither unwind tables nor frame pointers",
                       recorder->truncated * 100 / recorder->stacks);
    }
    for (size_t i = 0; i < hmlenu(recorder->processes); i++) {
        arrfree(recorder->processes[i].regions);
    }
    hmfree(recorder->processes);
    hmfree(recorder->threads);
    arrfree(recorder->stack);
    free(recorder);
}
