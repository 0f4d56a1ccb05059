#include "collect/sample/ring.h"

#include "base/memory.h"

#include <setjmp.h>

#include <cmocka.h>

enum { SIZE = 256 };

static void write_record(struct ring *ring, uint32_t serial, uint16_t size) {
    uint8_t bytes[SIZE];
    memset(bytes, (int)serial, size);
    memcpy(bytes, &(struct perf_event_header){.type = serial, .size = size}, sizeof(struct perf_event_header));
    for (size_t i = 0; i < size; i++) {
        ring->data[ring->page->data_head++ % SIZE] = bytes[i];
    }
}

/* The positions start just short of their own wrap-around, too. */
static void records_of_any_size_come_out_whole_and_in_order(void **state) {
    (void)state;
    static struct perf_event_mmap_page page = {.data_head = -UINT64_C(4096), .data_tail = -UINT64_C(4096)};
    struct ring ring = {.page = &page, .data = xcalloc(1, SIZE), .size = SIZE};
    unsigned short seed[3] = {7, 8, 9};
    uint32_t written = 0, read = 0;
    while (read < 5000) {
        for (uint16_t size; (size = 8 * (1 + nrand48(seed) % 32)) <= SIZE - (page.data_head - page.data_tail);) {
            write_record(&ring, written++, size);
        }
        for (const struct perf_event_header *record; (record = ring_peek(&ring)) != NULL; read++) {
            assert_int_equal(record->type, read);
            for (size_t i = sizeof *record; i < record->size; i++) {
                assert_int_equal(((const uint8_t *)record)[i], read & 0xff);
            }
            ring_drop(&ring, record);
        }
        assert_int_equal(read, written);
    }
    assert_non_null(ring.joined);
    arrfree(ring.joined);
    free(ring.data);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(records_of_any_size_come_out_whole_and_in_order)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
