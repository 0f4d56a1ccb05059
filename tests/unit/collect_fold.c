/* Folding of counts files that are written by hand, so that every expected figure is plain arithmetic. */
#include "collect/exact/fold.h"
#include "collect/shared_file.h"
#include "profile/instructions.h"
#include "synthetic_counts.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/stat.h>

#include <cmocka.h>

/* A pid above the kernel's limit, so that no real perf map is found for it. */
enum { PID = 5000000 };

static struct fold fold;

static int set_up(void **state) {
    (void)state;
    fold_open(&fold, profile_new("count", NULL), false);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    fold_close(&fold);
    profile_free(fold.profile);
    return 0;
}

static void fold_file(struct synthetic *synthetic, uint32_t sequence) {
    struct counts_file file;
    struct error error;
    synthetic_finish(synthetic, COUNTS_EXITED);
    assert_true(shared_file_try_seal(synthetic->fd));
    assert_true(counts_open(&file, synthetic->fd, NULL, &error));
    uint64_t before = fold.instructions_so_far;
    fold_add(&fold, &file, (struct file_origin){.sequence = sequence});
    assert_int_equal(counts_instructions(&file), fold.instructions_so_far - before);
    counts_close(&file);
    close(synthetic->fd);
    profile_sum_functions(fold.profile);
}

static uint64_t total(enum counts_event event) {
    return fold.profile->events[event].total;
}

static uint64_t instructions_in(const char *name) {
    for (ptrdiff_t i = 0; i < arrlen(fold.profile->functions); i++) {
        if (strcmp(fold.profile->functions[i].name, name) == 0) {
            return fold.profile->functions[i].cost[EVENT_INSTRUCTIONS];
        }
    }
    return 0;
}

/* A trace of three blocks: 7 runs leave after the first, 100 reach the end, and 2 are cut short in the last. */
static void add_trace(struct synthetic *file, uint32_t bank) {
    uint32_t head = synthetic_block(file, 0, 0x1000, "l.", ENDING_CONDITIONAL);
    uint32_t call = synthetic_block(file, 0, 0x1010, "ps", ENDING_INDIRECT_CALL);
    uint32_t body = synthetic_block(file, 0, 0x2000, "mml", ENDING_RETURN);
    uint32_t first = SYNTHETIC_ROW(file, PATHS, counts_path, COUNTS_NONE, head);
    uint32_t second = SYNTHETIC_ROW(file, PATHS, counts_path, first, call);
    uint32_t third = SYNTHETIC_ROW(file, PATHS, counts_path, second, body);
    synthetic_count(file, bank, (struct counts_counter){first, 2, COUNTS_RUNS}, 7);
    synthetic_count(file, bank, (struct counts_counter){third, 3, COUNTS_RUNS}, 102);
    synthetic_count(file, bank, (struct counts_counter){third, 3, COUNTS_RUNS}, -UINT64_C(2));
    synthetic_count(file, bank, (struct counts_counter){third, 1, COUNTS_RUNS}, 2);
    synthetic_count(file, bank, (struct counts_counter){third, 2, EVENT_REP_ITERATIONS}, 4096);
}

enum { TRACE_INSTRUCTIONS = 109 * 2 + 102 * 2 + 100 * 3 + 2 };

static void expect_trace(const uint64_t *cost) {
    const uint64_t expected[EVENT_COUNT] = {
        [EVENT_INSTRUCTIONS] = TRACE_INSTRUCTIONS,
        [EVENT_LOADS] = 109 + 100 * 3 + 2,
        [EVENT_STORES] = 102 + 100 * 2 + 2,
        [EVENT_PREFETCHES] = 102,
        [EVENT_BRANCHES] = 109 + 102 + 100,
        [EVENT_CONDITIONAL_BRANCHES] = 109,
        [EVENT_CALLS] = 102,
        [EVENT_RETURNS] = 100,
        [EVENT_INDIRECT_BRANCHES] = 102,
        [EVENT_REP_ITERATIONS] = 4096,
    };
    assert_memory_equal(cost, expected, sizeof expected);
}

static void paths_charge_every_block_before_them(void **state) {
    (void)state;
    struct synthetic file = synthetic_new(PID, "program");
    add_trace(&file, 0);
    fold_file(&file, 0);
    assert_string_equal(fold.profile->images[0].name, JIT_UNNAMED_IMAGE);
    expect_trace(fold.profile->images[0].cost);
    expect_trace(fold.profile->threads[0].cost);
    expect_trace(fold.profile->processes[0].cost);
}

static void instructions_sum_to_their_function(void **state) {
    (void)state;
    fold.instructions = true;
    struct synthetic file = synthetic_new(PID, "program");
    add_trace(&file, 0);
    fold_file(&file, 0);
    struct instruction_list list = {0};
    assert_true(profile_read_instructions(fold.profile, 0, &list));
    assert_int_equal(arrlen(list.rows), 7);
    uint64_t sum[EVENT_COUNT] = {0};
    for (ptrdiff_t i = 0; i < arrlen(list.rows); i++) {
        profile_add_cost(fold.profile, sum, list.rows[i].cost);
    }
    expect_trace(sum);
    expect_trace(fold.profile->functions[0].cost);
    assert_int_equal(list.rows[5].address, 0x2001);
    assert_int_equal(list.rows[5].cost[EVENT_REP_ITERATIONS], 4096);
    assert_int_equal(list.rows[6].code[0], 'l');
    instruction_list_free(&list);
}

static void banks_and_shares_go_to_their_threads(void **state) {
    (void)state;
    struct synthetic file = synthetic_new(PID, "program");
    uint32_t worker = SYNTHETIC_ROW(&file, THREADS, counts_thread, PID, PID + 1, .name = "worker");
    uint32_t vforked = SYNTHETIC_ROW(&file, THREADS, counts_thread, PID + 2, PID + 2, PID, .name = "child");
    add_trace(&file, SYNTHETIC_ROW(&file, BANKS, counts_bank, worker, COUNTS_NONE));
    SYNTHETIC_ROW(&file, BANKS, counts_bank, COUNTS_NONE, COUNTS_NONE); /* for a clone that failed */
    synthetic_run(&file, 0, 0x3000, "...", 10);
    SYNTHETIC_ROW(&file, SHARES, counts_share, vforked, 0, {[EVENT_INSTRUCTIONS] = 9});
    fold_file(&file, 0);
    const struct profile *profile = fold.profile;
    assert_int_equal(profile->threads[0].cost[EVENT_INSTRUCTIONS], 21);
    expect_trace(profile->threads[1].cost);
    assert_int_equal(profile->threads[2].cost[EVENT_INSTRUCTIONS], 9);
    assert_int_equal(arrlen(profile->processes), 2);
    assert_int_equal(profile->processes[0].cost[EVENT_INSTRUCTIONS], 21 + TRACE_INSTRUCTIONS);
    assert_int_equal(profile->processes[1].parent_pid, PID);
}

static void a_process_is_named_by_its_last_program_in_any_order(void **state) {
    (void)state;
    static const char *const commands[] = {"first", "second", "third"};
    static const uint32_t order[] = {0, 2, 1};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        struct synthetic file = synthetic_new(PID, commands[order[i]]);
        synthetic_run(&file, 0, 0x1000, ".", 5);
        fold_file(&file, order[i]);
    }
    assert_int_equal(arrlen(fold.profile->processes), 1);
    assert_int_equal(arrlen(fold.profile->threads), 1);
    assert_string_equal(fold.profile->processes[0].name, "third");
    assert_string_equal(fold.profile->threads[0].name, "third");
    assert_int_equal(fold.profile->processes[0].cost[EVENT_INSTRUCTIONS], 15);
}

static void holes_in_banks_stay_holes(void **state) {
    (void)state;
    enum { COUNTERS = 100000, BANKS = 1000 };
    struct synthetic file = synthetic_new(PID, "program");
    uint32_t path = synthetic_run(&file, 0, 0x1000, ".", 1);
    struct counts_counter *counters = xcalloc(COUNTERS, sizeof *counters);
    synthetic_rows(&file, TABLE_COUNTERS, counters, sizeof *counters, COUNTERS);
    free(counters);
    for (int i = 1; i < BANKS; i++) {
        uint32_t bank = SYNTHETIC_ROW(&file, BANKS, counts_bank, 0, COUNTS_NONE);
        synthetic_count(&file, bank, (struct counts_counter){path, 1, COUNTS_RUNS}, 1);
    }
    int kept = dup(file.fd);
    struct stat before;
    struct stat after;
    fstat(kept, &before);
    fold_file(&file, 0);
    fstat(kept, &after);
    close(kept);
    assert_int_equal(total(EVENT_INSTRUCTIONS), BANKS);
    assert_int_equal(after.st_blocks, before.st_blocks);
}

static void a_block_is_split_where_its_function_ends(void **state) {
    (void)state;
    char path[] = "/tmp/tally-test-XXXXXX";
    int map = mkstemp(path);
    dprintf(map, "1000 2 one\n1002 10 two\n");
    struct synthetic file = synthetic_new(PID, "program");
    SYNTHETIC_ROW(&file, NOTES, counts_note, NOTE_PERF_MAP, 0, lseek(map, 0, SEEK_CUR), synthetic_text(&file, path));
    synthetic_run(&file, 0, 0x1000, ".....", 10);
    dprintf(map, "1000 8 three\n");
    SYNTHETIC_ROW(&file, NOTES, counts_note, NOTE_PERF_MAP, 1, lseek(map, 0, SEEK_CUR), synthetic_text(&file, path));
    synthetic_run(&file, 0, 0x1000, ".....", 1);
    fold_file(&file, 0);
    close(map);
    unlink(path);
    assert_int_equal(instructions_in("one"), 20);
    assert_int_equal(instructions_in("two"), 30);
    assert_int_equal(instructions_in("three"), 5);
}

static void an_image_that_changed_gives_no_names_and_a_warning(void **state) {
    (void)state;
    struct synthetic file = synthetic_new(PID, "program");
    uint32_t changed = SYNTHETIC_ROW(&file, MAPPINGS, counts_mapping, .path = synthetic_text(&file, "/bin/sh"));
    uint32_t gone = SYNTHETIC_ROW(&file, MAPPINGS, counts_mapping, .inode = 1, .path = synthetic_text(&file, "/gone"));
    synthetic_run(&file, changed, 0x5000, "..", 1);
    synthetic_run(&file, gone, 0x5000, "...", 1);
    fold_file(&file, 0);
    assert_int_equal(total(EVENT_INSTRUCTIONS), 5);
    assert_string_equal(fold.profile->functions[0].name, UNKNOWN_FUNCTION);
    assert_non_null(strstr(fold.profile->remarks[REMARK_WARNING][0], "/bin/sh changed"));
    assert_non_null(strstr(fold.profile->remarks[REMARK_WARNING][1], "/gone: No such file"));
    assert_true(fold.profile->complete);
}

static void only_a_standing_note_makes_the_run_incomplete(void **state) {
    (void)state;
    for (int value = 0; value < 2; value++) {
        struct synthetic file = synthetic_new(PID, "program");
        SYNTHETIC_ROW(&file, NOTES, counts_note, NOTE_UNCOUNTED, 0, value, synthetic_text(&file, "su ran bare"));
        fold_file(&file, 0);
        assert_int_equal(fold.profile->complete, value == 0);
    }
    assert_string_equal(fold.profile->remarks[REMARK_WARNING][0], "su ran bare");
}

static void every_index_out_of_range_is_refused(void **state) {
    (void)state;
#define FIELD(TABLE, type, field) ((TABLE_##TABLE + 1) * COUNTS_TABLE_SPAN + offsetof(struct type, field))
    static const uint64_t offsets[] = {
        offsetof(struct counts_header, magic),
        offsetof(struct counts_header, command),
        offsetof(struct counts_header, rows[TABLE_TEXT]),
        offsetof(struct counts_header, rows[TABLE_BLOCKS]),
        offsetof(struct counts_header, rows[TABLE_BANKS]),
        FIELD(BLOCKS, counts_block, mapping),
        FIELD(BLOCKS, counts_block, code),
        FIELD(BLOCKS, counts_block, size),
        FIELD(PATHS, counts_path, parent),
        FIELD(PATHS, counts_path, block),
        FIELD(COUNTERS, counts_counter, path),
        FIELD(COUNTERS, counts_counter, instructions),
        FIELD(MAPPINGS, counts_mapping, path),
        FIELD(MAPPINGS, counts_mapping, kind),
        FIELD(BANKS, counts_bank, thread),
        FIELD(BANKS, counts_bank, region),
        FIELD(BANKS, counts_bank, amounts),
    };
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        struct synthetic synthetic = synthetic_new(PID, "program");
        add_trace(&synthetic, 0);
        synthetic_finish(&synthetic, COUNTS_EXITED);
        synthetic_write(&synthetic, &(uint32_t){0x07070707}, sizeof(uint32_t), offsets[i]);
        struct counts_file file;
        struct error error;
        assert_false(counts_open(&file, synthetic.fd, NULL, &error));
        assert_non_null(strstr(error.message, "damaged"));
        close(synthetic.fd);
    }
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(paths_charge_every_block_before_them),
        TEST(instructions_sum_to_their_function),
        TEST(banks_and_shares_go_to_their_threads),
        TEST(a_process_is_named_by_its_last_program_in_any_order),
        TEST(holes_in_banks_stay_holes),
        TEST(a_block_is_split_where_its_function_ends),
        TEST(an_image_that_changed_gives_no_names_and_a_warning),
        TEST(only_a_standing_note_makes_the_run_incomplete),
        TEST(every_index_out_of_range_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
