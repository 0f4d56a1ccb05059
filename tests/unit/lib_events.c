#include "lib/events.h"
#include "lib/linux/user_read.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

static struct tally_events events;

static const char *refusal(const char *list) {
    static tally_error error;
    events.count = 0;
    assert_false(tally_events_parse(&events, list, NULL, &error));
    return error.message;
}

static void names_are_read_as_people_type_them(void **state) {
    (void)state;
    events.count = 0;
    assert_true(tally_events_parse(&events, " Branch_Misses, cs,cycles:k,r01C2:uk,faults:u,\n", NULL, NULL));
    static const struct {
        enum tally_kind kind;
        unsigned modes;
    } expected[] = {
        {TALLY_KIND_BRANCH_MISSES, TALLY_MODE_USER}, {TALLY_KIND_CONTEXT_SWITCHES, TALLY_MODE_BOTH},
        {TALLY_KIND_CYCLES, TALLY_MODE_KERNEL},      {TALLY_KIND_RAW, TALLY_MODE_BOTH},
        {TALLY_KIND_PAGE_FAULTS, TALLY_MODE_USER},
    };
    assert_int_equal(events.count, 5);
    for (size_t i = 0; i < 5; i++) {
        assert_int_equal(events.list[i].kind, expected[i].kind);
        assert_int_equal(events.list[i].modes, expected[i].modes);
    }
    assert_int_equal(events.list[3].raw.config, 0x1c2);
}

static void bad_lists_are_refused_by_name(void **state) {
    (void)state;
    assert_non_null(strstr(refusal("cycles,cylces"), "'cylces'"));
    assert_non_null(strstr(refusal("cycles:x"), "'cycles:x'"));
    assert_non_null(strstr(refusal(":u"), "unknown event"));
    assert_non_null(strstr(refusal("r"), "unknown event"));
    assert_non_null(strstr(refusal("r00000000000000001"), "unknown event"));
    assert_non_null(strstr(refusal(" , "), "no events"));
    assert_non_null(strstr(refusal("task-clock:u"), "cannot be split"));
    assert_non_null(strstr(refusal("context-switches:u"), "cannot be split"));
    char list[3 * (TALLY_MAX_EVENTS + 1) + 1] = "";
    for (int i = 0; i <= TALLY_MAX_EVENTS; i++) {
        memcpy(list + 3 * i, "cs,", 4);
    }
    assert_non_null(strstr(refusal(list), "more than 32"));
    char name[300] = "";
    memset(name, 'x', sizeof name - 1);
    assert_non_null(strstr(refusal(name), "too long"));
}

static tally_count subtract(struct tally_raw before, struct tally_raw after) {
    static const struct tally_event event = {.source = TALLY_SOURCE_HARDWARE};
    return tally_event_subtract(&event, &before, &after);
}

static void a_span_is_scaled_by_its_own_share(void **state) {
    (void)state;
    tally_count count = subtract((struct tally_raw){500, 1000, 1000}, (struct tally_raw){800, 1400, 1100});
    assert_int_equal(count.value, 1200);
    assert_true(count.share == 0.25);
}

static void counts_keep_all_64_bits(void **state) {
    (void)state;
    const uint64_t big = (UINT64_C(1) << 61) + 1;
    assert_int_equal(subtract((struct tally_raw){0}, (struct tally_raw){big, 3000000000, 1000000000}).value, 3 * big);
    assert_int_equal(subtract((struct tally_raw){UINT64_MAX, 0, 0}, (struct tally_raw){big, 0, 0}).value, big + 1);
}

static void an_event_that_never_ran_is_missing_not_zero(void **state) {
    (void)state;
    tally_count count = subtract((struct tally_raw){7, 100, 50}, (struct tally_raw){7, 900, 50});
    assert_int_equal(count.source, TALLY_SOURCE_NONE);
    assert_non_null(strstr(count.why, "fewer"));
}

static void registers_are_signed_at_their_width(void **state) {
    (void)state;
    assert_int_equal(tally_sign_extend(0xffffffffff00, 48), (uint64_t)-256);
    assert_int_equal(tally_sign_extend(0x7fffffff, 32), 0x7fffffff);
    assert_int_equal(tally_sign_extend(0xabc80000000, 32), (uint64_t)INT32_MIN);
    assert_int_equal(tally_sign_extend(UINT64_MAX - 1, 64), UINT64_MAX - 1);
}

static void a_short_clock_wraps(void **state) {
    (void)state;
    struct perf_event_mmap_page page = {.time_offset = -UINT64_C(300), .time_mult = 3, .time_shift = 1};
    assert_int_equal(tally_page_age(&page, 260), 90);
    page.cap_user_time_short = 1;
    page.time_cycles = 200;
    page.time_mask = 0xff;
    assert_int_equal(tally_page_age(&page, 260 - 256), 90);
}

static void only_the_kernel_answers_for_a_counter_that_is_off(void **state) {
    (void)state;
    struct tally_raw raw;
    assert_false(tally_read_in_user_space(&(struct perf_event_mmap_page){.cap_user_rdpmc = 1, .index = 0}, &raw));
    assert_false(tally_read_in_user_space(&(struct perf_event_mmap_page){.cap_user_rdpmc = 0, .index = 1}, &raw));
    struct perf_event_mmap_page no_clock = {.cap_user_rdpmc = 1, .index = 1, .time_enabled = 2, .time_running = 1};
    assert_false(tally_read_in_user_space(&no_clock, &raw));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_read_as_people_type_them),
        cmocka_unit_test(bad_lists_are_refused_by_name),
        cmocka_unit_test(a_span_is_scaled_by_its_own_share),
        cmocka_unit_test(counts_keep_all_64_bits),
        cmocka_unit_test(an_event_that_never_ran_is_missing_not_zero),
        cmocka_unit_test(registers_are_signed_at_their_width),
        cmocka_unit_test(a_short_clock_wraps),
        cmocka_unit_test(only_the_kernel_answers_for_a_counter_that_is_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
