#include "base/memory.h"

#include <setjmp.h>
#include <stdint.h>

#include <cmocka.h>

static void every_byte_of_a_key_changes_its_hash(void **state) {
    (void)state;
    for (size_t size = 1; size <= 24; size++) {
        for (size_t i = 0; i < size; i++) {
            uint64_t key[3] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
            size_t before = stbds_hash_bytes(key, size, 1);
            ((uint8_t *)key)[i] = 0;
            assert_int_not_equal(stbds_hash_bytes(key, size, 1), before);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_byte_of_a_key_changes_its_hash)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
