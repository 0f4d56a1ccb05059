#include "base/tree.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum { STEPS = 20000, PARENTS = 50, KEYS = 40 };

/* Against a plain table, with few parents so that each gets more children than its list holds. */
static void each_parent_and_key_has_one_number(void **state) {
    (void)state;
    static uint32_t known[PARENTS + 1][KEYS]; /* a node's number plus 1; the last row is of roots */
    struct tree tree = {0};
    uint32_t count = 0;
    uint32_t random = 1;
    for (int step = 0; step < STEPS; step++) {
        random = random * 1664525 + 1013904223;
        uint32_t row = (random >> 8) % (PARENTS + 1);
        uint32_t key = (random >> 20) % KEYS;
        row = row < count ? row : PARENTS;
        uint32_t node;
        bool is_new = known[row][key] == 0;
        known[row][key] = is_new ? ++count : known[row][key];
        assert_int_equal(tree_enter(&tree, row < PARENTS ? row : TREE_NO_PARENT, key, &node), is_new);
        assert_int_equal(node + 1, known[row][key]);
    }
    tree_free(&tree);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_parent_and_key_has_one_number)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
