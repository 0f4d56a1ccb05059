/* Prints the nanoseconds of one read of a group of three software events, which every machine has: by the raw system
 * call, by libtally, and by PAPI if it was compiled in and can run. */
#include "timing.h"

#include <tally/counters.h>

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int leader = -1;
static tally_counters *counters;

static bool open_raw(void) {
    static const int events[] = {PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_TASK_CLOCK};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
        struct perf_event_attr attributes = {
            .size = sizeof attributes,
            .type = PERF_TYPE_SOFTWARE,
            .config = events[i],
            .disabled = i == 0,
            .exclude_kernel = 1,
            .read_format =
                PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING,
        };
        int fd = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, leader, 0);
        if (fd < 0) {
            return false;
        }
        leader = i == 0 ? fd : leader;
    }
    return ioctl(leader, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP) == 0;
}

static void raw_reads(long iterations) {
    for (long i = 0; i < iterations; i++) {
        uint64_t reply[9];
        if (read(leader, reply, sizeof reply) != sizeof reply) {
            abort();
        }
    }
}

static void library_reads(long iterations) {
    for (long i = 0; i < iterations; i++) {
        tally_reading reading;
        if (tally_counters_read(counters, &reading) != 0) {
            abort();
        }
    }
}

#ifdef WITH_PAPI
#include <papi.h>

static int papi_set = PAPI_NULL;

static void papi_reads(long iterations) {
    for (long i = 0; i < iterations; i++) {
        long long values[3];
        if (PAPI_read(papi_set, values) != PAPI_OK) {
            abort();
        }
    }
}

static timed_loop *open_papi(void) {
    bool works = PAPI_library_init(PAPI_VER_CURRENT) == PAPI_VER_CURRENT &&
                 PAPI_create_eventset(&papi_set) == PAPI_OK &&
                 PAPI_add_named_event(papi_set, "perf::PAGE-FAULTS") == PAPI_OK &&
                 PAPI_add_named_event(papi_set, "perf::MINOR-FAULTS") == PAPI_OK &&
                 PAPI_add_named_event(papi_set, "perf::TASK-CLOCK") == PAPI_OK && PAPI_start(papi_set) == PAPI_OK;
    return works ? papi_reads : NULL;
}
#else
static timed_loop *open_papi(void) {
    return NULL;
}
#endif

int main(void) {
    counters = tally_counters_open("page-faults:u,minor-faults:u,task-clock", NULL);
    if (counters == NULL || !open_raw()) {
        return 0;
    }
    timed_loop *loops[] = {raw_reads, library_reads, open_papi()};
    size_t count = loops[2] != NULL ? 3 : 2;
    double ns[3];
    time_loops(loops, count, 2000, ns);
    for (size_t i = 0; i < count; i++) {
        printf("%f\n", ns[i]);
    }
    return 0;
}
