/* Counters and the benchmark helper on the real kernel's software events. */
#include "contract/events.h"

#include <tally/bench.h>
#include <tally/region.h>

#include <errno.h>
#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define X(NAME, name) _Static_assert((int)TALLY_EXACT_##NAME == (int)EVENT_##NAME, "region.h follows the engine");
COUNTS_EVENTS(X)
#undef X

enum { PAGES = 64 };

static void touch_new_pages(void *unused) {
    (void)unused;
    size_t page = (size_t)getpagesize();
    volatile char *memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < PAGES; i++) {
        memory[i * page] = 1;
    }
    munmap((void *)memory, PAGES * page);
}

static void each_new_page_is_one_fault(void **state) {
    (void)state;
    tally_counters *counters = tally_counters_open("page-faults,task-clock,major-faults", NULL);
    tally_reading before = {0}, after = {0};
    touch_new_pages(NULL);
    assert_int_equal(tally_counters_read(counters, &before), 0);
    touch_new_pages(NULL);
    assert_int_equal(tally_counters_read(counters, &after), 0);
    tally_count faults = tally_counters_subtract(counters, 0, &before, &after);
#ifdef __SANITIZE_ADDRESS__
    assert_in_range(faults.value, PAGES, 2 * PAGES); /* shadow memory faults too */
#else
    assert_int_equal(faults.value, PAGES);
#endif
    assert_int_equal(faults.source, TALLY_SOURCE_KERNEL);
    assert_true(faults.share == 1);
    assert_true(tally_counters_subtract(counters, 1, &before, &after).value > 0);
    assert_int_equal(tally_counters_subtract(counters, 2, &before, &after).value, 0);
    assert_non_null(tally_counters_subtract(counters, 3, &before, &after).why);
    tally_counters_close(counters);
}

static void *read_elsewhere(void *counters) {
    tally_reading reading;
    return (void *)(intptr_t)tally_counters_read(counters, &reading);
}

static void only_the_opening_thread_may_read(void **state) {
    (void)state;
    tally_counters *counters = tally_counters_open("task-clock", NULL);
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, read_elsewhere, counters);
    pthread_join(thread, &result);
    assert_int_equal((intptr_t)result, -EPERM);
    int status = -1;
    if (fork() == 0) {
        _exit((intptr_t)read_elsewhere(counters) != -EPERM);
    }
    wait(&status);
    assert_int_equal(status, 0);
    assert_null(read_elsewhere(counters));
    tally_counters_close(counters);
}

static void a_benchmark_divides_by_calls_and_items(void **state) {
    (void)state;
    tally_bench_options options = {
        .size = sizeof options, .events = "page-faults,loads", .items = PAGES, .iterations = 3, .samples = 9};
    tally_bench *bench = tally_bench_run(touch_new_pages, NULL, &options, NULL);
    assert_true(bench->events[0].per_iteration.median == PAGES);
    assert_true(bench->events[0].per_item.minimum == 1);
    assert_true(bench->time.per_iteration.minimum > 0);
    assert_true(bench->time.per_iteration.minimum <= bench->time.per_iteration.median);
    assert_true(isnan(bench->events[1].per_iteration.median) && isnan(bench->instructions_per_cycle));
    assert_non_null(strstr(bench->events[1].why, "tally count"));
    tally_bench_free(bench);
}

static void a_benchmark_refuses_bad_options(void **state) {
    (void)state;
    tally_error error;
    assert_null(tally_bench_run(touch_new_pages, NULL, &(tally_bench_options){.items = 2}, &error));
    assert_non_null(strstr(error.message, "options.size"));
    tally_bench_options options = {.size = sizeof options, .events = "ticks"};
    assert_null(tally_bench_run(touch_new_pages, NULL, &options, &error));
    assert_non_null(strstr(error.message, "unknown event 'ticks'"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_new_page_is_one_fault),
        cmocka_unit_test(only_the_opening_thread_may_read),
        cmocka_unit_test(a_benchmark_divides_by_calls_and_items),
        cmocka_unit_test(a_benchmark_refuses_bad_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
