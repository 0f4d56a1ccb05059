/* The tests of arch/hit_tests.h. Here a route's "code" is the list of its tests, which a loop goes through. */
#include "engine/arch/hit_tests.h"

#include "contract/base.h"
#include "engine/arch/aarch64/cpu.h"

#include <string.h>

struct route_tests {
    const char *details;
    uint32_t detail_size, record_size;
    const struct hit_test *end;
    struct hit_test tests[];
};

const void *hit_tests_compile(struct array *code, const struct hit_test *tests, unsigned count, const void *details,
                              size_t detail_size, uint32_t record_size) {
    struct route_tests *route = array_extend(code, sizeof *route + count * sizeof *tests, 1);
    *route = (struct route_tests){details, detail_size, record_size, route->tests + count};
    memcpy(route->tests, tests, count * sizeof *tests);
    return route;
}

static inline uint64_t address_of(const struct hit_test *test, const struct log_record *record) {
    uint64_t address = test->displacement;
    if (test->kind <= TEST_RUN) {
        address += test->base != NONE ? record->values[test->base] : 0;
        address += test->index != NONE ? record->values[test->index] * test->scale : 0;
    }
    return without_tag(address);
}

static inline bool is_hit(const struct hit_test *test, uint64_t offset) {
    return test->kind == TEST_RUN ? (offset & ~(uint64_t)test->last_offset) == 0
                                  : offset <= test->last_offset && test->kind != TEST_IRREGULAR;
}

const struct log_record *hit_tests_run(const struct log_record *first, const struct log_record *end,
                                       const void *const *compiled, struct cache_line *lines, uint64_t *clock,
                                       struct hit_tester *tester) {
    const struct cache_hints *hints = (const struct cache_hints *)lines - 1;
    const struct log_record *record = first;
    for (const struct route_tests *route = NULL;
         record != end && (route = __atomic_load_n(&compiled[record->route], __ATOMIC_ACQUIRE)) != NULL;
         record = (const struct log_record *)((const char *)record + route->record_size)) {
        for (const struct hit_test *test = route->tests; test != route->end; test++) {
            uint64_t address = address_of(test, record);
            unsigned hint = hints->of[test->kind == TEST_FETCH ? HINTS_OF_CODE : HINTS_OF_DATA][hint_number(address)];
            struct cache_line *line = (struct cache_line *)((uint64_t *)lines + hint);
            if (is_hit(test, address - line->address)) {
                line->used = *clock += CLOCK_TICK;
            } else {
                void *detail = (char *)route->details + (size_t)test->detail * route->detail_size;
                tester->misses[test->kind](tester, record, detail, address);
            }
        }
    }
    return record;
}
