#include "profile/own_source.h"

#include <setjmp.h>

#include <cmocka.h>

static struct profile *profile;

static int set_up(void **state) {
    (void)state;
    profile = profile_new("count", NULL);
    profile_add_image(profile, "app", "/home/user/app/build/app", NULL);
    profile_add_image(profile, "libc.so.6", "/usr/lib/x86_64-linux-gnu/libc.so.6", NULL);
    profile_add_image(profile, "fast.so", "/home/user/venv/lib/python3.11/site-packages/fast.so", NULL);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    profile_free(profile);
    return 0;
}

enum { APP, LIBC, EXTENSION };

static bool is_own(uint32_t image, const char *path) {
    return profile_is_own_source(profile, image, profile_file(profile, path));
}

static void system_toolchain_and_package_folders_are_not_own(void **state) {
    (void)state;
    static const char *const others[] = {
        "/usr/include/nlohmann/json.hpp",
        "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/bits/vector.tcc",
        "/home/user/gcc-14/include/c++/14/vector",
        "/rustc/90b35a6239c3d8bdabc530a6a0816f7ff89a0aaf/library/core/src/iter/range.rs",
        "/home/user/.cargo/registry/src/index/serde-1.0.200/src/de/mod.rs",
        "/home/user/go/pkg/mod/example.com/yaml@v1.2.0/scan.go",
        "/home/user/app/build/_deps/fmt-src/include/fmt/format.h",
        "third_party/zlib/inflate.c",
    };
    static const char *const own[] = {"/home/user/app/main.cc", "/usr/src/app/main.rs", "/opt/app/lib/list.c",
                                      "./src/main.c", "runtime/heap.c"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        assert_false(is_own(APP, others[i]));
    }
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        assert_true(is_own(APP, own[i]));
    }
}

static void an_installed_library_is_own_only_if_its_source_was_there(void **state) {
    (void)state;
    profile_set_file_md5(profile, profile_file(profile, "/home/user/fast/fast.c"), PROFILE_MD5_STALE);
    assert_true(is_own(EXTENSION, "/home/user/fast/fast.c"));
    assert_false(is_own(EXTENSION, "/project/numpy/core.c"));
    assert_false(is_own(LIBC, "./malloc/malloc.c"));
}

static void go_s_library_is_found_wherever_it_is(void **state) {
    (void)state;
    assert_false(is_own(APP, "/home/user/sdk/go1.22/src/runtime/proc.go"));
    assert_false(is_own(APP, "/home/user/sdk/go1.22/src/encoding/json/decode.go"));
    assert_true(is_own(APP, "/home/user/app/encoding/decode.go"));
}

static void trimmed_paths_of_go_are_told_apart(void **state) {
    (void)state;
    assert_false(is_own(APP, "runtime/proc.go"));
    assert_false(is_own(APP, "fmt/print.go"));
    assert_false(is_own(APP, "example.com/yaml@v1.2.0/scan.go"));
    assert_true(is_own(APP, "example.com/app/main.go"));
}

static void rules_overrule_the_usual_folders(void **state) {
    (void)state;
    static const char *const paths[] = {"./malloc/malloc.c", "/app/vendor/a/a.c", "/app/vendor/b/b.c",
                                        "/app/generated/parse.c", "/app/generated_by_hand.c"};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        profile_file(profile, paths[i]);
    }
    struct own_source_rules rules = {0};
    arrput(rules.own, "malloc.c");
    arrput(rules.own, "/app/vendor/");
    arrput(rules.not_own, "*/b.c");
    arrput(rules.not_own, "./generated");
    profile_set_own_source(profile, &rules);
    assert_true(is_own(LIBC, paths[0]));
    assert_true(is_own(APP, paths[1]));
    assert_false(is_own(APP, paths[2]));
    assert_false(is_own(APP, paths[3]));
    assert_true(is_own(APP, paths[4]));
    arrfree(rules.own);
    arrfree(rules.not_own);
}

int main(void) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(system_toolchain_and_package_folders_are_not_own),
        TEST(an_installed_library_is_own_only_if_its_source_was_there),
        TEST(go_s_library_is_found_wherever_it_is),
        TEST(trimmed_paths_of_go_are_told_apart),
        TEST(rules_overrule_the_usual_folders),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
