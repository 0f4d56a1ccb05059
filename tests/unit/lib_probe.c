#include "lib/arena.h"

#include <errno.h>
#include <math.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

TALLY_PROBE(probe, "probe");
TALLY_PROBE(same_name, "probe");

static tally_probe_stats stats(void) {
    tally_probe_stats row;
    assert_int_equal(tally_probes_read(&row, 1), 1);
    return row;
}

static int reset(void **state) {
    (void)state;
    tally_probes_reset();
    return 0;
}

static void assert_ticks(double ns, uint64_t ticks, double tolerance) {
    double expected = tally_ticks_to_ns(ticks);
    if (!(ns >= expected * (1 - tolerance) && ns <= expected * (1 + tolerance))) {
        fail_msg("%f ns is not %f", ns, expected);
    }
}

static void sums_and_extremes_are_exact(void **state) {
    (void)state;
    assert_true(stats().count == 0 && isnan(stats().minimum_ns) && isnan(stats().p50_ns));
    tally_probe_record(&probe, 3000, 0, 10);
    tally_probe_record(&same_name, 1000, 0, 20);
    tally_probe_record(&probe, 8000, 0, 30);
    tally_probe_stats row = stats();
    assert_int_equal(row.count, 3);
    assert_int_equal(row.bytes, 60);
    assert_ticks(row.total_ns, 12000, 1e-9);
    assert_ticks(row.minimum_ns, 1000, 1e-9);
    assert_ticks(row.mean_ns, 4000, 1e-9);
    assert_ticks(row.maximum_ns, 8000, 1e-9);
    assert_ticks(row.p50_ns, 3000, 0.032);
    assert_ticks(60e9 / row.bytes_per_second, 12000, 1e-9);
}

static int by_value(const void *left, const void *right) {
    return (*(const uint64_t *)left > *(const uint64_t *)right) - (*(const uint64_t *)left < *(const uint64_t *)right);
}

static void percentiles_match_a_sorted_list(void **state) {
    enum { SPANS = 2000 };
    uint64_t spans[SPANS];
    unsigned short seed[3] = {1, 2, 3};
    for (int bits = 1; bits <= 50; bits++) {
        reset(state);
        for (size_t i = 0; i < SPANS; i++) {
            spans[i] = ((uint64_t)nrand48(seed) << 31 | nrand48(seed)) >> (62 - bits) >> nrand48(seed) % 4;
            tally_probe_record(&probe, spans[i], 0, 0);
        }
        qsort(spans, SPANS, sizeof *spans, by_value);
        tally_probe_stats row = stats();
        assert_ticks(row.p50_ns, spans[SPANS / 2 - 1], 0.033);
        assert_ticks(row.p90_ns, spans[SPANS * 9 / 10 - 1], 0.033);
        assert_ticks(row.p99_ns, spans[SPANS * 99 / 100 - 1], 0.033);
        assert_ticks(row.p999_ns, spans[SPANS * 999 / 1000 - 1], 0.033);
    }
}

static void move_to(int cpu) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
}

static void a_span_that_changes_cpu_is_in_every_figure(void **state) {
    (void)state;
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    if (CPU_COUNT(&allowed) < 2) {
        print_message("needs two CPUs\n");
        skip();
    }
    int first = sched_getcpu(), second = 0;
    while (second == first || !CPU_ISSET(second, &allowed)) {
        second++;
    }
    move_to(first);
    tally_mark mark = tally_probe_start();
    usleep(20000);
    move_to(second);
    tally_probe_stop_bytes(&probe, mark, 100);
    tally_probe_stop_fenced(&probe, tally_probe_start_fenced());
    sched_setaffinity(0, sizeof allowed, &allowed);
    tally_probe_stats row = stats();
    assert_true(row.migrated == 1 && row.count == 2 && row.bytes == 100);
    assert_true(row.migrated_ns > 19e6 && row.maximum_ns > 19e6 && row.p99_ns > 19e6 && row.total_ns > 19e6);
}

static void a_clock_that_steps_back_adds_no_time(void **state) {
    (void)state;
    tally_probe_record(&probe, (uint64_t)-5, 0, 0);
    tally_probe_stats row = stats();
    assert_true(row.count == 1 && row.total_ns == 0 && row.migrated == 0);
}

static void a_child_counts_for_itself(void **state) {
    (void)state;
    tally_probe_record(&probe, 10, 0, 1);
    int status = -1;
    if (fork() == 0) {
        tally_probe_record(&probe, 10, 0, 100);
        _exit(stats().bytes != 100 || strcmp(stats().name, "probe") != 0);
    }
    wait(&status);
    assert_int_equal(status, 0);
    tally_probe_record(&probe, 10, 0, 1);
    assert_int_equal(stats().bytes, 2);
}

static void a_damaged_arena_is_read_within_its_bounds(void **state) {
    (void)state;
    struct tally_arena_view view = {.size = sizeof(struct tally_arena) + 3 * sizeof(struct tally_cell)};
    view.arena = aligned_alloc(_Alignof(struct tally_arena), view.size);
    unsigned short seed[3] = {4, 5, 6};
    for (int round = 0; round < 20; round++) {
        for (size_t i = 0; i < view.size; i++) {
            ((unsigned char *)view.arena)[i] = (unsigned char)(nrand48(seed) | 1);
        }
        struct tally_cell *cell = &view.arena->cell[round % 3];
        cell->stale = 0;
        cell->probe = 1;
        cell->minimum >>= 3 * round;
        cell->maximum >>= round;
        tally_probe_stats row;
        assert_int_equal(tally_arenas_read(&view, 1, &row, 1), TALLY_ARENA_PROBES - 1);
        assert_int_equal(strlen(row.name), TALLY_PROBE_NAME_SIZE - 1);
        tally_arena_reset(view);
    }
    free(view.arena);
}

static void names_past_the_limits_are_refused(void **state) {
    (void)state;
    char name[TALLY_PROBE_NAME_SIZE + 1] = "";
    memset(name, 'x', TALLY_PROBE_NAME_SIZE);
    assert_int_equal(tally_probe_register(&(tally_probe){name, 0}), -ENAMETOOLONG);
    for (int i = 2; i <= TALLY_ARENA_PROBES; i++) {
        snprintf(name, sizeof name, "%d", i);
        assert_int_equal(tally_probe_register(&(tally_probe){name, 0}), i < TALLY_ARENA_PROBES ? 0 : -ENOSPC);
    }
    tally_probe_stop(&(tally_probe){"one too many", 0}, tally_probe_start());
    assert_int_equal(tally_probes_read(NULL, 0), TALLY_ARENA_PROBES - 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(sums_and_extremes_are_exact, reset),
        cmocka_unit_test_setup(percentiles_match_a_sorted_list, reset),
        cmocka_unit_test_setup(a_span_that_changes_cpu_is_in_every_figure, reset),
        cmocka_unit_test_setup(a_clock_that_steps_back_adds_no_time, reset),
        cmocka_unit_test_setup(a_child_counts_for_itself, reset),
        cmocka_unit_test(a_damaged_arena_is_read_within_its_bounds),
        cmocka_unit_test(names_past_the_limits_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
