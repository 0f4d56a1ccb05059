#include "lib/linux/encoding.h"

#include "lib/error.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define HARDWARE(name) \
    { true, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name }
#define SOFTWARE(name) \
    { true, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name }
#define CACHE(cache, operation, result)                                             \
    {                                                                               \
        true, PERF_TYPE_HW_CACHE,                                                   \
            PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 | \
                PERF_COUNT_HW_CACHE_RESULT_##result << 16                           \
    }

static const struct {
    bool known;
    uint32_t type;
    uint64_t config;
} encodings[TALLY_KIND_COUNT] = {
    [TALLY_KIND_CYCLES] = HARDWARE(CPU_CYCLES),
    [TALLY_KIND_INSTRUCTIONS] = HARDWARE(INSTRUCTIONS),
    [TALLY_KIND_BRANCHES] = HARDWARE(BRANCH_INSTRUCTIONS),
    [TALLY_KIND_BRANCH_MISSES] = HARDWARE(BRANCH_MISSES),
    [TALLY_KIND_CACHE_REFERENCES] = HARDWARE(CACHE_REFERENCES),
    [TALLY_KIND_CACHE_MISSES] = HARDWARE(CACHE_MISSES),
    [TALLY_KIND_REFERENCE_CYCLES] = HARDWARE(REF_CPU_CYCLES),
    [TALLY_KIND_STALLED_FRONTEND] = HARDWARE(STALLED_CYCLES_FRONTEND),
    [TALLY_KIND_STALLED_BACKEND] = HARDWARE(STALLED_CYCLES_BACKEND),
    [TALLY_KIND_L1D_LOADS] = CACHE(L1D, READ, ACCESS),
    [TALLY_KIND_L1D_LOAD_MISSES] = CACHE(L1D, READ, MISS),
    [TALLY_KIND_L1D_STORES] = CACHE(L1D, WRITE, ACCESS),
    [TALLY_KIND_L1I_MISSES] = CACHE(L1I, READ, MISS),
    [TALLY_KIND_LLC_LOADS] = CACHE(LL, READ, ACCESS),
    [TALLY_KIND_LLC_LOAD_MISSES] = CACHE(LL, READ, MISS),
    [TALLY_KIND_DTLB_LOADS] = CACHE(DTLB, READ, ACCESS),
    [TALLY_KIND_DTLB_LOAD_MISSES] = CACHE(DTLB, READ, MISS),
    [TALLY_KIND_ITLB_MISSES] = CACHE(ITLB, READ, MISS),
    [TALLY_KIND_TASK_CLOCK] = SOFTWARE(TASK_CLOCK),
    [TALLY_KIND_CPU_CLOCK] = SOFTWARE(CPU_CLOCK),
    [TALLY_KIND_PAGE_FAULTS] = SOFTWARE(PAGE_FAULTS),
    [TALLY_KIND_MINOR_FAULTS] = SOFTWARE(PAGE_FAULTS_MIN),
    [TALLY_KIND_MAJOR_FAULTS] = SOFTWARE(PAGE_FAULTS_MAJ),
    [TALLY_KIND_CONTEXT_SWITCHES] = SOFTWARE(CONTEXT_SWITCHES),
    [TALLY_KIND_CPU_MIGRATIONS] = SOFTWARE(CPU_MIGRATIONS),
    [TALLY_KIND_ALIGNMENT_FAULTS] = SOFTWARE(ALIGNMENT_FAULTS),
};

size_t tally_perf_encode(const struct tally_event *event, struct perf_event_attr parts[TALLY_MAX_PMUS]) {
    bool raw = event->kind == TALLY_KIND_RAW;
    if (!raw && !encodings[event->kind].known) {
        return 0;
    }
    const struct perf_event_attr whole = {
        .type = raw ? event->raw.type : encodings[event->kind].type,
        .config = raw ? event->raw.config : encodings[event->kind].config,
        .config1 = event->raw.config1,
        .config2 = event->raw.config2,
        .exclude_user = !(event->modes & TALLY_MODE_USER),
        .exclude_kernel = !(event->modes & TALLY_MODE_KERNEL),
        .exclude_hv = 1,
        .exclude_guest = 1, /* the PMU of Apple's processors accepts nothing else */
    };
    uint32_t pmus[TALLY_MAX_PMUS];
    bool generic = whole.type == PERF_TYPE_HARDWARE || whole.type == PERF_TYPE_HW_CACHE;
    size_t count = generic ? tally_perf_core_pmus(pmus) : 0;
    parts[0] = whole;
    for (size_t i = 0; count > 1 && i < count; i++) {
        parts[i] = whole;
        parts[i].config |= (uint64_t)pmus[i] << PMU_TYPE_SHIFT;
    }
    return count > 1 ? count : 1;
}

tally_source tally_perf_source(const struct perf_event_attr *attributes) {
    bool software = attributes->type == PERF_TYPE_SOFTWARE || attributes->type == PERF_TYPE_TRACEPOINT;
    return software ? TALLY_SOURCE_KERNEL : TALLY_SOURCE_HARDWARE;
}

/* Returns 0 if this thread may count its own cycles in user mode, or else the errno. */
static int try_cycles(void) {
    struct perf_event_attr parts[TALLY_MAX_PMUS];
    uint64_t id;
    tally_perf_encode(&(struct tally_event){.kind = TALLY_KIND_CYCLES, .modes = TALLY_MODE_USER}, parts);
    int fd = tally_perf_event_open(parts, 0, -1, -1, &id);
    return fd < 0 ? -fd : close(fd);
}

static void explain_denial(struct tally_event *event, int cause) {
    long paranoid = tally_kernel_setting("perf_event_paranoid", -1);
    long needed = event->modes & TALLY_MODE_KERNEL ? 1 : 2;
    if (cause == EACCES && paranoid > needed) {
        tally_fail(&event->why,
                   "kernel.perf_event_paranoid is %ld, which forbids counting%s; run `sudo sysctl "
                   "kernel.perf_event_paranoid=%ld`",
                   paranoid, needed == 1 ? " in the kernel" : "", needed);
    } else if (cause == EACCES) {
        tally_fail(&event->why,
                   "perf_event_open is denied for this process: it is another user's, or a security module "
                   "forbids it; run as root or with CAP_PERFMON");
    } else {
        tally_fail(&event->why, "perf_event_open is blocked, as container runtimes do by default; start the container "
                                "with `--cap-add PERFMON`, or allow the call in its seccomp profile");
    }
}

void tally_perf_explain(struct tally_event *event, int cause) {
    bool denied = cause == EACCES || cause == EPERM;
    bool unsupported = cause == ENOENT || cause == EOPNOTSUPP || cause == ENODEV || cause == EINVAL;
    /* Permission is checked first, but asking for it is no use where there is nothing to count with. */
    if (tally_event_class(event) == TALLY_CLASS_HARDWARE && (denied || unsupported) && try_cycles() == ENOENT) {
        tally_fail(&event->why, "this machine has no PMU, as is usual in a virtual one; turn on the hypervisor's "
                                "virtual PMU, or get exact instructions and branches from `tally count`");
    } else if (denied) {
        explain_denial(event, cause);
    } else if (unsupported) {
        tally_fail(&event->why, "this processor does not have it; `tally stat --list` shows what it has");
    } else if (cause == ENOSYS) {
        tally_fail(&event->why, "this kernel or sandbox has no perf_event; `tally count` needs none");
    } else if (cause == EMFILE) {
        tally_fail(&event->why, "too many open files; raise `ulimit -n`");
    } else if (cause == EBUSY) {
        tally_fail(&event->why, "another program holds the PMU for itself; stop it and try again");
    } else {
        tally_fail(&event->why, "perf_event_open failed: %s", strerror(cause));
    }
}
