/* Which name JIT code gets, as its files are written on time, late or badly. */
#include "base/memory.h"
#include "symbols/jit.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <cmocka.h>

static struct jit_names *names;
static const struct jit_history at_exit = {0};

static int set_up(void **state) {
    (void)state;
    names = jit_names_new();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    jit_names_free(names);
    return 0;
}

static void add_map(const char *text, const struct jit_history *history) {
    jit_names_add(names, JIT_PERF_MAP, text, strlen(text), history);
}

static void expect(uint64_t address, uint64_t date, const char *expected) {
    struct jit_function function = jit_names_find(names, address, date);
    char *name = jit_function_name(&function);
    assert_string_equal(name, expected);
    assert_true(function.end > address);
    free(name);
}

static void observe(uint64_t address, uint64_t date, const char *code) {
    jit_names_observe(names, address, date, (const uint8_t *)code, strlen(code));
}

static void append(char **dump, const void *bytes, size_t size) {
    memcpy(arraddnptr(*dump, size), bytes, size);
}

static char *new_dump(void) {
    char *dump = NULL;
    append(&dump, (uint32_t[10]){0x4a695444, 1, 40, 62}, 40);
    return dump;
}

static void add_load(char **dump, uint64_t time, uint64_t address, const char *name, const char *code) {
    uint64_t size = 56 + strlen(name) + 1 + strlen(code);
    append(dump, (uint64_t[]){size << 32, time, 0, address, address, strlen(code), time}, 56);
    append(dump, name, strlen(name) + 1);
    append(dump, code, strlen(code));
}

static void perf_maps_are_read_as_runtimes_write_them(void **state) {
    (void)state;
    add_map("0x00007f00 0x0000000000000010 void java.lang.Object.<init>()\n"
            "8000 10 JS:*f file:///a@b.js:1:2\r\n"
            "rubbish\n\n9000\n9100 -1 negative\nffffffffffffffff 10 wraps\n"
            "a000 10 _ZN2ns1fEi\n"
            "b000 10 no newline",
            NULL);
    expect(0x7f0f, 0, "void java.lang.Object.<init>()");
    expect(0x7f10, 0, "[unknown]");
    expect(0x8000, 0, "JS:*f file:///a@b.js:1:2");
    expect(0x9100, 0, "[unknown]");
    expect(0xa000, 0, "ns::f(int)");
    expect(0xb000, 0, "no newline");
}

static void reused_addresses_keep_their_own_names(void **state) {
    (void)state;
    add_map("1000 40 old\n1010 10 new\n", &(struct jit_history){(struct jit_growth[]){{12, 5}, {24, 9}}, 2});
    observe(0x1010, 6, "inside old");
    expect(0x1010, 6, "old");
    expect(0x1010, 9, "new");
    expect(0x1020, 9, "old");
    assert_int_equal(jit_names_find(names, 0x1000, 9).end, 0x1010);
}

static void late_names_are_taken_in_turn_as_the_code_changes(void **state) {
    (void)state;
    add_map("1000 40 first\n1000 40 second\n2000 40 never entered\n", &at_exit);
    observe(0x1000, 1, "aaaa");
    observe(0x1000, 3, "aa");
    observe(0x1000, 5, "bbbb");
    expect(0x1008, 4, "first");
    expect(0x1008, 6, "second");
    expect(0x2008, 0, "never entered");
}

static void a_late_jitdump_is_matched_by_its_code(void **state) {
    (void)state;
    char *dump = new_dump();
    add_load(&dump, 1, 0x1000, "never ran", "aaaa");
    add_load(&dump, 2, 0x1000, "first", "bbbb");
    add_load(&dump, 3, 0x1002, "second", "cccc");
    jit_names_add(names, JIT_JITDUMP, dump, arrlenu(dump), &at_exit);
    arrfree(dump);
    observe(0x1000, 1, "bb");
    observe(0x1002, 2, "bb");
    observe(0x1002, 3, "cc");
    expect(0x1000, 1, "first");
    expect(0x1002, 2, "first");
    expect(0x1002, 3, "second");
}

static void a_jitdump_has_its_own_clock_and_may_move_code(void **state) {
    (void)state;
    char *dump = new_dump();
    add_load(&dump, 100, 0x1000, "moves", "aaaa");
    append(&dump, (uint64_t[]){UINT64_C(64) << 32 | 1, 150, 0, 0x2000, 0x1000, 0x2000, 4, 100}, 64);
    add_load(&dump, 200, 0x1000, "replaces", "bbbb");
    add_load(&dump, 300, 0x3000, "cut short", "cccc");
    jit_names_add(names, JIT_JITDUMP, dump, arrlenu(dump) - 1, NULL);
    arrfree(dump);
    expect(0x1000, 199, "moves");
    expect(0x1000, 200, "replaces");
    expect(0x2003, 200, "moves");
    expect(0x3000, 300, "[unknown]");
}

/* As Node.js 18 has them: the first row's name has been freed, and the others refer to it. */
static void add_lines(char **dump, uint64_t address, const char *script) {
    enum { ROWS = 8 };
    uint64_t size = 32 + ROWS * 16 + strlen(script) + 1 + (ROWS - 1) * sizeof "\xff";
    append(dump, (uint64_t[]){size << 32 | 2, 0, address, ROWS}, 32);
    for (uint64_t row = 0; row < ROWS; row++) {
        const char *name = row == 0 ? script : "\xff";
        append(dump, (uint64_t[]){address + row, 10 + row}, 16);
        append(dump, name, strlen(name) + 1);
        if (row == 0) {
            memcpy(arrend(*dump) - strlen(name) - 1, &(uint64_t){0x555512345678}, 8);
        }
    }
}

static void lines_are_found_whatever_the_length_of_a_freed_name(void **state) {
    (void)state;
    for (uint64_t length = 1; length < 100; length++) {
        char *dump = new_dump(), *script = xformat("file:///%0*d", (int)length, 0);
        char *symbol = xformat("LazyCompile:*f %s:1", script);
        add_lines(&dump, length << 12, script);
        add_load(&dump, length, length << 12, symbol, "12345678");
        jit_names_add(names, JIT_JITDUMP, dump, arrlenu(dump), NULL);
        struct jit_function function = jit_names_find(names, (length << 12) + 5, length);
        struct source_line line = function.line;
        assert_int_equal(line.line, 15);
        assert_string_equal(line.file, script + strlen("file://"));
        arrfree(dump);
        free(script);
        free(symbol);
    }
}

static void one_address_can_be_named_very_often(void **state) {
    (void)state;
    enum { TIMES = 100000 };
    char *text = NULL;
    struct jit_growth *steps = NULL;
    char line[32];
    for (int i = 0; i < TIMES; i++) {
        append(&text, line, snprintf(line, sizeof line, "1000 10 %d\n", i));
        arrput(steps, ((struct jit_growth){arrlenu(text), i}));
    }
    jit_names_add(names, JIT_PERF_MAP, text, arrlenu(text), &(struct jit_history){steps, TIMES});
    for (int i = 0; i < TIMES; i++) {
        snprintf(line, sizeof line, "%d", i);
        expect(0x1000, i, line);
    }
    arrfree(text);
    arrfree(steps);
}

static void a_map_from_before_the_process_is_stale(void **state) {
    (void)state;
    char *path = xformat("/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    fputs("1000 10 named\n", map);
    fclose(map);
    jit_names_read_default(names, getpid(), (time(NULL) + 2) * UINT64_C(1000000000), NULL);
    expect(0x1000, 0, "[unknown]");
    jit_names_read_default(names, getpid(), (time(NULL) - 2) * UINT64_C(1000000000), NULL);
    unlink(path);
    free(path);
    expect(0x1000, 0, "named");
}

static void a_map_written_at_exit_does_not_name_the_code_that_was_replaced(void **state) {
    (void)state;
    add_map("1000 40 replacement\n2000 40 patched\n", &at_exit);
    observe(0x1008, 0, "the code that was there first");
    observe(0x2008, 1, "a call to 00000000, and more code");
    observe(0x1004, 2, "ANOTHER FUNCTION, IN THE SAME PLACE");
    observe(0x2008, 3, "a call to 12345678, and more code");
    expect(0x1008, 0, "[unknown]");
    expect(0x1008, 2, "replacement");
    expect(0x2008, 1, "patched");
    expect(0x2008, 3, "patched");
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(perf_maps_are_read_as_runtimes_write_them),
        TEST(reused_addresses_keep_their_own_names),
        TEST(late_names_are_taken_in_turn_as_the_code_changes),
        TEST(a_late_jitdump_is_matched_by_its_code),
        TEST(a_jitdump_has_its_own_clock_and_may_move_code),
        TEST(lines_are_found_whatever_the_length_of_a_freed_name),
        TEST(one_address_can_be_named_very_often),
        TEST(a_map_from_before_the_process_is_stale),
        TEST(a_map_written_at_exit_does_not_name_the_code_that_was_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
