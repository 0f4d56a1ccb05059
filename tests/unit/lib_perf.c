/* The perf_event layer on a stand-in kernel, for the processors and refusals that no test machine has. Each event is
 * a socket, on which the test sends what a read is to return. */
#include "lib/linux/kernel.h"

#include <tally/counters.h>

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>

enum { BIG_CORES = 4, SMALL_CORES = 10, FIRST_ID = 100 };

static struct {
    int refusal, hardware_refusal, counters;
    long paranoid, watchdog;
    size_t pmus, count;
    struct opened {
        struct perf_event_attr attributes;
        int fd, peer, leader;
    } opened[64];
} kernel;

int tally_perf_event_open(struct perf_event_attr *attributes, pid_t pid, int cpu, int leader, uint64_t *id) {
    (void)pid, (void)cpu;
    int members = 1, ends[2];
    for (size_t i = 0; i < kernel.count; i++) {
        members += kernel.opened[i].leader == leader;
    }
    if (kernel.refusal != 0 || (kernel.paranoid > 1 && !attributes->exclude_kernel)) {
        return kernel.refusal != 0 ? -kernel.refusal : -EACCES;
    }
    if (attributes->type != PERF_TYPE_SOFTWARE && kernel.hardware_refusal != 0) {
        return -kernel.hardware_refusal;
    }
    if (attributes->type == PERF_TYPE_HW_CACHE) {
        return -ENOENT;
    }
    if (leader >= 0 && members == kernel.counters) {
        return -EINVAL;
    }
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    *id = FIRST_ID + kernel.count;
    kernel.opened[kernel.count++] = (struct opened){*attributes, ends[0], ends[1], leader};
    return ends[0];
}

size_t tally_perf_core_pmus(uint32_t types[TALLY_MAX_PMUS]) {
    types[0] = BIG_CORES;
    types[1] = SMALL_CORES;
    return kernel.pmus;
}

long tally_kernel_setting(const char *name, long otherwise) {
    (void)otherwise;
    return strcmp(name, "nmi_watchdog") == 0 ? kernel.watchdog : kernel.paranoid;
}

static int reset_kernel(void **state) {
    (void)state;
    memset(&kernel, 0, sizeof kernel);
    return 0;
}

#define REPLY(event, ...)                                                       \
    do {                                                                        \
        const uint64_t words[] = {__VA_ARGS__};                                 \
        assert_true(write(kernel.opened[event].peer, words, sizeof words) > 0); \
    } while (0)

static tally_count since_zero(tally_counters *counters, size_t index, const tally_reading *after) {
    static const tally_reading zero;
    return tally_counters_subtract(counters, index, &zero, after);
}

static void values_are_matched_by_id(void **state) {
    (void)state;
    tally_counters *counters = tally_counters_open("cycles,instructions,branches", NULL);
    assert_int_equal(kernel.opened[0].attributes.config, PERF_COUNT_HW_CPU_CYCLES);
    assert_int_equal(kernel.opened[1].attributes.config, PERF_COUNT_HW_INSTRUCTIONS);
    tally_reading reading;
    REPLY(0, 3, 50, 50, 333, FIRST_ID + 2, 111, FIRST_ID, 222, FIRST_ID + 1);
    assert_int_equal(tally_counters_read(counters, &reading), 0);
    for (size_t i = 0; i < 3; i++) {
        assert_int_equal(since_zero(counters, i, &reading).value, 111 * (i + 1));
        assert_int_equal(since_zero(counters, i, &reading).source, TALLY_SOURCE_HARDWARE);
    }
    REPLY(0, 3, 50, 50, 333, FIRST_ID + 2, 111, FIRST_ID, 222, FIRST_ID + 7);
    assert_int_equal(tally_counters_read(counters, &reading), -EIO);
    REPLY(0, 1, 50, 50, 111, FIRST_ID);
    assert_int_equal(tally_counters_read(counters, &reading), -EIO);
    tally_counters_close(counters);
}

static void hybrid_cores_are_summed_not_scaled(void **state) {
    (void)state;
    kernel.pmus = 2;
    tally_counters *counters = tally_counters_open("cycles,instructions", NULL);
    assert_int_equal(kernel.count, 4);
    assert_int_equal(kernel.opened[2].attributes.config, (uint64_t)BIG_CORES << 32 | PERF_COUNT_HW_INSTRUCTIONS);
    assert_int_equal(kernel.opened[3].attributes.config, (uint64_t)SMALL_CORES << 32 | PERF_COUNT_HW_INSTRUCTIONS);
    assert_int_equal(kernel.opened[3].leader, kernel.opened[1].fd);

    /* The thread is on a small core, whose group is read 20 ns after the other's, and the next time 5 ns after. */
    tally_reading before, after;
    REPLY(0, 2, 980, 700, 1400, FIRST_ID, 2800, FIRST_ID + 2);
    REPLY(1, 2, 1000, 300, 300, FIRST_ID + 1, 150, FIRST_ID + 3);
    assert_int_equal(tally_counters_read(counters, &before), 0);
    assert_int_equal(since_zero(counters, 0, &before).value, 1700);
    assert_int_equal(since_zero(counters, 1, &before).value, 2950);
    REPLY(0, 2, 1095, 700, 1400, FIRST_ID, 2800, FIRST_ID + 2);
    REPLY(1, 2, 1100, 400, 400, FIRST_ID + 1, 200, FIRST_ID + 3);
    assert_int_equal(tally_counters_read(counters, &after), 0);
    assert_int_equal(tally_counters_subtract(counters, 0, &before, &after).value, 100);
    assert_true(tally_counters_subtract(counters, 0, &before, &after).share == 1);
    tally_counters_close(counters);
}

static void assert_leaders(const char *events, const char *leaders) {
    tally_counters *counters = tally_counters_open(events, NULL);
    assert_int_equal(kernel.count, strlen(leaders));
    for (size_t i = 0; i < kernel.count; i++) {
        size_t leader = (size_t)(leaders[i] - '0');
        assert_int_equal(kernel.opened[i].leader, leader == i ? -1 : kernel.opened[leader].fd);
    }
    tally_counters_close(counters);
}

static void a_full_group_starts_another(void **state) {
    (void)state;
    kernel.counters = 2;
    assert_leaders("cycles,task-clock,instructions,branches,faults,r12", "010313");
}

static void groups_leave_room_for_the_watchdog(void **state) {
    (void)state;
    kernel.watchdog = 1;
    assert_leaders("r1,r2,r3,r4,r5,r6", "000044");
}

static void assert_why(const char *event, const char *advice) {
    tally_counters *counters = tally_counters_open(event, NULL);
    tally_count count = since_zero(counters, 0, &(tally_reading){0});
    assert_int_equal(count.source, TALLY_SOURCE_NONE);
    if (strstr(count.why, advice) == NULL) {
        fail_msg("%s: \"%s\" lacks \"%s\"", event, count.why, advice);
    }
    tally_counters_close(counters);
}

static void each_refusal_has_its_own_advice(void **state) {
    (void)state;
    assert_why("LLC-loads", "this processor does not have it");
    assert_why("loads", "under `tally count`");
    kernel.paranoid = 2;
    assert_why("cycles:k", "sysctl kernel.perf_event_paranoid=1");
    assert_why("cpu-migrations", "sysctl kernel.perf_event_paranoid=1");
    kernel.hardware_refusal = ENOENT;
    assert_why("cycles", "no PMU");
    assert_why("cycles:k", "no PMU");
    kernel.paranoid = 3;
    kernel.refusal = EACCES;
    assert_why("cycles", "sysctl kernel.perf_event_paranoid=2");
    kernel.refusal = EPERM;
    assert_why("cycles", "--cap-add PERFMON");
    kernel.refusal = ENOSYS;
    assert_why("cycles", "no perf_event");
    kernel.refusal = EMFILE;
    assert_why("cycles", "ulimit -n");
}

static void a_denied_thread_still_gets_its_time_and_switches(void **state) {
    (void)state;
    kernel.refusal = EPERM;
    tally_counters *counters = tally_counters_open("task-clock,context-switches", NULL);
    tally_reading before, after;
    assert_int_equal(tally_counters_read(counters, &before), 0);
    for (int i = 0; i < 5; i++) {
        usleep(1000);
    }
    assert_int_equal(tally_counters_read(counters, &after), 0);
    assert_in_range(tally_counters_subtract(counters, 0, &before, &after).value, 1, 4000000);
    assert_in_range(tally_counters_subtract(counters, 1, &before, &after).value, 3, 50);
    tally_counters_close(counters);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(values_are_matched_by_id, reset_kernel),
        cmocka_unit_test_setup(hybrid_cores_are_summed_not_scaled, reset_kernel),
        cmocka_unit_test_setup(a_full_group_starts_another, reset_kernel),
        cmocka_unit_test_setup(groups_leave_room_for_the_watchdog, reset_kernel),
        cmocka_unit_test_setup(each_refusal_has_its_own_advice, reset_kernel),
        cmocka_unit_test_setup(a_denied_thread_still_gets_its_time_and_switches, reset_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
