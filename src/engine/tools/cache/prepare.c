/* From a route's instructions to its tests: one for each fetch and access that could change the caches. */
#include "engine/record/ledger.h"
#include "engine/tools/cache/cache.h"

#include <string.h>

struct draft {
    const struct route *route;
    uint64_t fetched_line;
    unsigned count, detail_count;
    unsigned run; /* how many accesses the last tests stand for, if they may go on as a run */
    struct hit_test tests[MAX_HIT_TESTS];
    struct test_detail details[MAX_HIT_TESTS];
};

static unsigned register_bit(uint8_t reg) {
    return reg != NO_REGISTER ? 1U << reg : 0;
}

void cache_wants(const struct instruction *instruction, struct wants *wants) {
    struct access accesses[MAX_ACCESSES];
    unsigned count = access_describe(instruction, accesses);
    for (const struct access *access = accesses; access < accesses + count; access++) {
        wants->before |= register_bit(access->base) | register_bit(access->index) | register_bit(access->bit);
        wants->after |= access->kind == ACCESS_ITERATED ? register_bit(access->base) : 0;
        if (access->elements != 0) {
            access_vectors(access, wants->vectors);
        }
    }
}

static struct site site_of(const struct draft *draft, const struct step *step, uint8_t flags) {
    return (struct site){
        .block = step->block, .step = step - draft->route->steps, .index = step->index, .flags = flags};
}

static void add_test(struct draft *draft, struct hit_test test, struct test_detail detail) {
    test.detail = draft->detail_count++;
    detail.last_offset = test.last_offset;
    draft->tests[draft->count++] = test;
    draft->details[test.detail] = detail;
}

/* The route's latest fetch from the same set, or NULL. */
static const struct hit_test *last_in_set(const struct draft *draft, uint64_t line) {
    const struct counts_cache *cache = &ledger.settings.caches[CACHE_I1];
    unsigned shift = __builtin_ctz(cache->line_bytes);
    size_t set = lru_set_number(line >> shift, cache->sets);
    for (const struct hit_test *test = draft->tests + draft->count; test-- > draft->tests;) {
        if (test->kind == TEST_IRREGULAR &&
            draft->details[test->detail].irregular->operands->access.kind == ACCESS_FLUSH) {
            return NULL;
        }
        if (test->kind == TEST_FETCH && lru_set_number(test->displacement >> shift, cache->sets) == set) {
            return test;
        }
    }
    return NULL;
}

/* Fetching a line that is already the most recent of its set changes nothing. */
static void add_fetch(struct draft *draft, const struct step *step, uint64_t address) {
    uint64_t line = address & -(uint64_t)ledger.settings.caches[CACHE_I1].line_bytes;
    if (line == draft->fetched_line) {
        return;
    }
    draft->fetched_line = line;
    const struct hit_test *earlier = last_in_set(draft, line);
    if (earlier == NULL || earlier->displacement != line) {
        draft->run = 0;
        add_test(draft, (struct hit_test){line, .kind = TEST_FETCH, .follows_in_set = earlier != NULL},
                 (struct test_detail){.site = site_of(draft, step, 0)});
    }
}

/* Words in a row, such as pushes, lie in at most two lines while they span at most one. So the tests of the first and
 * the last can stand for all. Returns the stride if `test` goes on with such a run, or 0. */
static int stride_of_run(const struct draft *draft, const struct hit_test *test) {
    if (draft->run == 0 || (draft->run + 1) * RUN_STRIDE > ledger.settings.caches[CACHE_D1].line_bytes ||
        draft->run > UINT8_MAX) {
        return 0;
    }
    const struct hit_test *last = &draft->tests[draft->count - 1];
    int64_t stride = (int64_t)(test->displacement - last->displacement);
    bool steady =
        draft->run == 1 ? stride == RUN_STRIDE || stride == -RUN_STRIDE : stride == draft->details[last->detail].stride;
    return test->base == last->base && steady ? (int)stride : 0;
}

static void add_regular(struct draft *draft, const struct step *step, const struct access *access) {
    struct hit_test test = {access->displacement,
                            .base = NONE,
                            .index = NONE,
                            .kind = TEST_DATA,
                            .last_offset = ledger.settings.caches[CACHE_D1].line_bytes - access->size,
                            .adds_thread_base = access->flags & ACCESS_THREAD_BASE};
    if (access->index != NO_REGISTER) {
        test.index = step->before[access->index].index;
        test.scale = access->scale;
        test.displacement += (int64_t)step->before[access->index].offset * access->scale;
    }
    if (access->base != NO_REGISTER) {
        test.base = step->before[access->base].index;
        test.displacement += step->before[access->base].offset;
    }
    struct test_detail detail = {.site = site_of(draft, step, access->flags)};
    bool is_word = access->size == RUN_STRIDE && test.index == NONE && !test.adds_thread_base;
    detail.stride = (int8_t)(is_word ? stride_of_run(draft, &test) : 0);
    draft->run = detail.stride != 0 ? draft->run + 1 : is_word;
    if (draft->run > 2) {
        draft->count--;
        test.kind = TEST_RUN;
        detail.skipped = draft->run - 2;
    }
    add_test(draft, test, detail);
}

static struct source source_of(const struct source sources[MAX_REGISTERS], uint8_t reg) {
    return reg != NO_REGISTER ? sources[reg] : (struct source){0};
}

static void add_irregular(struct draft *draft, const struct step *step, const struct access *accesses, unsigned count) {
    struct irregular *irregular = summary_allocate(sizeof *irregular);
    *irregular = (struct irregular){.count = count,
                                    .iterations = step->iterations,
                                    .mask = step->vectors[VECTOR_MASK],
                                    .indexes = step->vectors[VECTOR_INDEXES],
                                    .completed = step->completed};
    for (unsigned i = 0; i < count; i++) {
        const struct access *access = &accesses[i];
        irregular->operands[i] = (struct irregular_operand){
            .site = site_of(draft, step, access->flags),
            .access = *access,
            .base = source_of(step->before, access->base),
            .index = source_of(step->before, access->index),
            .bit = source_of(step->before, access->bit),
            .base_after = source_of(step->after, access->base),
        };
    }
    draft->run = 0;
    draft->fetched_line = accesses->kind == ACCESS_FLUSH ? UINT64_MAX : draft->fetched_line;
    add_test(draft, (struct hit_test){.kind = TEST_IRREGULAR}, (struct test_detail){.irregular = irregular});
}

static bool is_regular(const struct access *access) {
    return access->kind == ACCESS_PLAIN && access->size <= ledger.settings.caches[CACHE_D1].line_bytes &&
           (access->flags & ~(ACCESS_READS | ACCESS_WRITES | ACCESS_THREAD_BASE)) == 0;
}

static void add_step(struct draft *draft, const struct step *step) {
    if (step->completed) {
        add_fetch(draft, step, step->instruction.address);
        add_fetch(draft, step, instruction_end(&step->instruction) - 1);
    }
    struct access accesses[MAX_ACCESSES];
    unsigned count = access_describe(&step->instruction, accesses);
    if (count > 0 && !(is_regular(&accesses[0]) && is_regular(&accesses[count - 1]))) {
        add_irregular(draft, step, accesses, count);
        return;
    }
    for (unsigned i = 0; i < count; i++) {
        add_regular(draft, step, &accesses[i]);
    }
}

const void *cache_prepare(const struct route *route) {
    struct draft *draft = caches.draft = caches.draft != NULL ? caches.draft : allocate_pages(sizeof *draft);
    draft->route = route;
    draft->fetched_line = UINT64_MAX;
    draft->count = draft->detail_count = draft->run = 0;
    for (unsigned i = 0; i < route->length; i++) {
        add_step(draft, &route->steps[i]);
    }
    struct test_detail *details = summary_allocate(draft->detail_count * sizeof *details);
    memcpy(details, draft->details, draft->detail_count * sizeof *details);
    return hit_tests_compile(&caches.code, draft->tests, draft->count, details, sizeof *details,
                             offset_of_value(route->words));
}
