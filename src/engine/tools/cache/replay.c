#include "engine/tools/cache/cache.h"

#include "engine/core/state.h"
#include "engine/record/ledger.h"
#include "engine/record/path.h"
#include "engine/runtime/sys.h"

#include <sys/mman.h>

/* A first-level miss, or a further line of one operand, that has yet to be counted. */
struct deferred {
    struct site *site;
    const struct log_record *record;
    uint64_t address; /* of the miss */
    uint64_t *set;    /* its set in the last level; NULL for a further line */
};

enum { MAX_DEFERRED = 64 };

/* The state of each thread. Its struct lru follows. */
struct replay {
    _Alignas(64) struct hit_tester tester; /* first, so that it leads here */
    struct batch *batch;
    const struct log_record *record; /* the one being counted */
    unsigned deferred_count;
    struct deferred deferred[MAX_DEFERRED];
};

extern struct tool cache_tool;
struct caches caches;

static struct lru *lru_of(struct replay *replay) {
    return (struct lru *)(replay + 1);
}

/* What one operand did. */
struct outcome {
    uint64_t lines, l1_misses, ll_misses;
    uint64_t address; /* the lowest */
};

/* ---- Counting ---- */

static enum counts_cache_event event_of(const struct site *site, enum site_counter counter) {
    unsigned stream = site->flags & ACCESS_READS ? 1 : site->flags & ACCESS_WRITES ? 2 : 0;
    static const uint8_t events[SITE_COUNTERS][3] = {
        [SITE_L1_MISSES] = {CACHE_I1_MISSES, CACHE_D1_READ_MISSES, CACHE_D1_WRITE_MISSES},
        [SITE_LL_MISSES] = {CACHE_LL_INSTRUCTION_MISSES, CACHE_LL_READ_MISSES, CACHE_LL_WRITE_MISSES},
        [SITE_EXTRA_READS] = {0, CACHE_EXTRA_READS, 0},
        [SITE_EXTRA_WRITES] = {0, CACHE_EXTRA_WRITES, CACHE_EXTRA_WRITES},
    };
    return events[counter][stream];
}

static __attribute__((noinline)) uint32_t make_counter(const struct batch *batch, struct site *site,
                                                       enum site_counter which) {
    batch_lock(batch);
    uint32_t counter = instruction_counter(site->block, site->index, caches.first_event + event_of(site, which));
    batch_unlock(batch);
    __atomic_store_n(&site->counters[which], counter, __ATOMIC_RELAXED);
    return counter;
}

static inline void count(const struct replay *replay, struct site *site, enum site_counter which, uint64_t amount,
                         uint64_t address) {
    if (amount == 0) {
        return;
    }
    uint32_t counter = __atomic_load_n(&site->counters[which], __ATOMIC_RELAXED);
    counter = counter != 0 ? counter : make_counter(replay->batch, site, which);
    if (site->flags == 0 && caches.keeps_fetches) {
        replay->batch->bank->scratch->counters[counter] += amount;
    } else {
        batch_count(replay->batch, (struct finding){replay->record, site->step, counter, amount, address});
    }
}

/* `completed` says whether the instruction counted, and with it a load or a store. */
static void count_outcome(const struct replay *replay, struct site *site, struct outcome outcome, bool completed) {
    count(replay, site, SITE_L1_MISSES, outcome.l1_misses, outcome.address);
    count(replay, site, SITE_LL_MISSES, outcome.ll_misses, outcome.address);
    if (site->flags & ACCESS_READS) {
        count(replay, site, SITE_EXTRA_READS, outcome.lines - (completed && !(site->flags & ACCESS_SECOND_READ)), 0);
    }
    if (site->flags & ACCESS_WRITES) {
        count(replay, site, SITE_EXTRA_WRITES, outcome.lines - completed, 0);
    }
}

/* Counting misses in groups gives the host time to fetch the last level's sets and the sites. */
static __attribute__((noinline)) void count_deferred(struct replay *replay) {
    for (const struct deferred *next = replay->deferred; next < replay->deferred + replay->deferred_count; next++) {
        replay->record = next->record;
        if (next->set == NULL) {
            count_outcome(replay, next->site, (struct outcome){.lines = 2}, true);
        } else {
            bool hit = lru_use_last_level(lru_of(replay), next->set, next->address);
            count(replay, next->site, SITE_L1_MISSES, 1, next->address);
            count(replay, next->site, SITE_LL_MISSES, !hit, next->address);
        }
    }
    replay->deferred_count = 0;
}

static inline void defer(struct replay *replay, struct deferred deferred) {
    __builtin_prefetch(deferred.site);
    __builtin_prefetch(deferred.set);
    replay->deferred[replay->deferred_count++] = deferred;
    if (replay->deferred_count == MAX_DEFERRED) {
        count_deferred(replay);
    }
}

static void touch_line(struct lru *lru, uint64_t address, struct outcome *outcome) {
    outcome->lines++;
    if (!lru_use_first_level(lru, CACHE_D1, address, lru->levels[CACHE_D1].is_usual)) {
        outcome->l1_misses++;
        outcome->ll_misses += !lru_use_last_level(lru, lru_last_level_set(lru, address), address);
    }
}

static uint64_t data_line_bytes(void) {
    return ledger.settings.caches[CACHE_D1].line_bytes;
}

/* Counts the misses, adds to `lines`, and returns the address that follows the last line touched. */
static uint64_t touch_data(struct replay *replay, struct site *site, uint64_t start, uint64_t end, uint64_t *lines) {
    for (; start < end; start = (start | (data_line_bytes() - 1)) + 1) {
        struct outcome outcome = {0};
        touch_line(lru_of(replay), start, &outcome);
        count(replay, site, SITE_L1_MISSES, outcome.l1_misses, start);
        count(replay, site, SITE_LL_MISSES, outcome.ll_misses, start);
        ++*lines;
    }
    return start;
}

/* ---- Irregular instructions ---- */

static struct access_values values_of(struct replay *replay, const struct irregular *irregular,
                                      const struct irregular_operand *operand) {
    const struct access *access = &operand->access;
    const struct log_record *record = replay->record;
    return (struct access_values){
        .bases = &replay->tester.bases,
        .base = access->base != NO_REGISTER ? record_value(record, operand->base) : 0,
        .index = access->index != NO_REGISTER ? record_value(record, operand->index) : 0,
        .bit = access->bit != NO_REGISTER ? record_value(record, operand->bit) : 0,
        .mask = access->elements != 0 ? &record->values[irregular->mask] : NULL,
        .indexes = access->kind == ACCESS_GATHERED ? &record->values[irregular->indexes] : NULL,
    };
}

/* Elements in a row share an access for each line. Those of a gather do not. */
static void touch_elements(struct replay *replay, struct irregular_operand *operand, const struct access_values *values,
                           uint64_t *lines) {
    const struct access *access = &operand->access;
    uint64_t covered = 0;
    for (uint64_t set = access_selected(access, values); set != 0; set &= set - 1) {
        uint64_t address = access_address(access, values, __builtin_ctzll(set));
        uint64_t start = access->kind == ACCESS_GATHERED || address > covered ? address : covered;
        covered = touch_data(replay, &operand->site, start, address + access->size, lines);
    }
}

static void replay_operand(struct replay *replay, const struct irregular *irregular,
                           struct irregular_operand *operand) {
    const struct access *access = &operand->access;
    struct access_values values = values_of(replay, irregular, operand);
    struct outcome outcome = {0};
    if (access->elements != 0) {
        touch_elements(replay, operand, &values, &outcome.lines);
    } else if (access->kind >= ACCESS_SET_BASE) {
        access_move_base(access, &values);
    } else if (access->kind == ACCESS_FLUSH) {
        lru_evict(lru_of(replay), access_address(access, &values, 0));
    } else {
        uint64_t address = access_address(access, &values, 0);
        touch_data(replay, &operand->site, address, address + access->size, &outcome.lines);
    }
    count_outcome(replay, &operand->site, outcome, true);
}

/* One operand of a FORM_ITERATED, on its way through memory. */
struct sweep {
    uint64_t origin; /* its first byte: the highest, if it goes down */
    uint64_t done;   /* the bytes that lie in the lines touched so far */
    struct outcome outcome;
};

static bool goes_down(const struct log_record *record, const struct irregular_operand *operand) {
    uint64_t moved = record_value(record, operand->base_after) - record_value(record, operand->base);
    return operand->access.flags & ACCESS_ADDRESS_32 ? (int32_t)moved < 0 : (int64_t)moved < 0;
}

/* Source and destination advance together, as they compete for the same sets. */
static void replay_iterated(struct replay *replay, struct irregular *irregular) {
    struct irregular_operand *operands = irregular->operands;
    uint64_t bytes = record_iterations(replay->record, &irregular->iterations) * operands->access.size;
    bool down = goes_down(replay->record, operands);
    struct sweep sweeps[MAX_ACCESSES] = {{.done = bytes}, {.done = bytes}};
    for (unsigned i = 0; i < irregular->count; i++) {
        struct access_values values = values_of(replay, irregular, &operands[i]);
        uint64_t address = access_address(&operands[i].access, &values, 0);
        sweeps[i] = (struct sweep){.origin = down ? address + operands->access.size - 1 : address};
        sweeps[i].outcome.address = down ? sweeps[i].origin + 1 - bytes : address;
    }
    for (struct sweep *sweep = sweeps; sweep->done < bytes; sweep = &sweeps[sweeps[1].done < sweeps[0].done]) {
        uint64_t address = down ? sweep->origin - sweep->done : sweep->origin + sweep->done;
        touch_line(lru_of(replay), address, &sweep->outcome);
        sweep->done += ((down ? address : ~address) & (data_line_bytes() - 1)) + 1;
    }
    for (unsigned i = 0; i < irregular->count; i++) {
        count_outcome(replay, &operands[i].site, sweeps[i].outcome, irregular->completed);
    }
}

static __attribute__((noinline)) void replay_irregular(struct replay *replay, const struct log_record *record,
                                                       struct irregular *irregular) {
    count_deferred(replay);
    replay->record = record;
    if (irregular->operands->access.kind == ACCESS_ITERATED) {
        replay_iterated(replay, irregular);
        return;
    }
    for (unsigned i = 0; i < irregular->count; i++) {
        replay_operand(replay, irregular, &irregular->operands[i]);
    }
}

/* ---- The log ---- */

static inline __attribute__((always_inline)) void use_line(struct replay *replay, const struct log_record *record,
                                                           struct site *site, uint64_t address,
                                                           enum counts_cache_level level, bool is_usual) {
    if (!lru_use_first_level(lru_of(replay), level, address, is_usual)) {
        defer(replay, (struct deferred){site, record, address, lru_last_level_set(lru_of(replay), address)});
    }
}

/* Any regular access. Kept apart so that the usual miss needs few registers. */
static __attribute__((noinline)) void use_data(struct replay *replay, const struct log_record *record,
                                               struct test_detail *detail, uint64_t address) {
    bool is_usual = lru_of(replay)->levels[CACHE_D1].is_usual;
    if ((address & (data_line_bytes() - 1)) > detail->last_offset) {
        defer(replay, (struct deferred){.site = &detail->site, .record = record});
        use_line(replay, record, &detail->site, address, CACHE_D1, is_usual);
        address = (address | (data_line_bytes() - 1)) + 1;
    }
    use_line(replay, record, &detail->site, address, CACHE_D1, is_usual);
}

static void miss_data(struct hit_tester *tester, const struct log_record *record, void *about, uint64_t address) {
    struct replay *replay = (struct replay *)tester;
    struct test_detail *detail = about;
    if (lru_of(replay)->levels[CACHE_D1].is_usual && (address & (data_line_bytes() - 1)) <= detail->last_offset) {
        use_line(replay, record, &detail->site, address, CACHE_D1, true);
    } else {
        use_data(replay, record, detail, address);
    }
}

static void miss_run(struct hit_tester *tester, const struct log_record *record, void *about, uint64_t address) {
    struct replay *replay = (struct replay *)tester;
    struct test_detail *last = about;
    for (int64_t back = last->skipped; back >= 0; back--) {
        use_data(replay, record, last - back, address - back * last->stride);
    }
}

static __attribute__((noinline)) void fetch_unusually(struct replay *replay, const struct log_record *record,
                                                      struct test_detail *detail, uint64_t address) {
    use_line(replay, record, &detail->site, address, CACHE_I1, false);
}

static void miss_fetch(struct hit_tester *tester, const struct log_record *record, void *about, uint64_t address) {
    struct replay *replay = (struct replay *)tester;
    struct test_detail *detail = about;
    if (lru_of(replay)->levels[CACHE_I1].is_usual) {
        use_line(replay, record, &detail->site, address, CACHE_I1, true);
    } else {
        fetch_unusually(replay, record, detail, address);
    }
}

static void miss_irregular(struct hit_tester *tester, const struct log_record *record, void *about, uint64_t address) {
    struct replay *replay = (struct replay *)tester;
    struct test_detail *detail = about;
    (void)address;
    replay_irregular(replay, record, detail->irregular);
}

static void read_batch(struct batch *batch) {
    struct replay *replay = tool_state(&cache_tool, batch->thread);
    struct lru *lru = lru_of(replay);
    replay->batch = batch;
    for (const struct log_record *record = batch->first; record != batch->end;) {
        batch_summary(batch, &cache_tool, record->route);
        record = hit_tests_run(record, batch->end, cache_tool.summaries, lru->lines, &lru->clock, &replay->tester);
    }
    count_deferred(replay);
}

/* A thread starts with empty caches. A forked child keeps its parent's. */
static void notice(struct thread *thread, enum happening happening) {
    struct replay *replay = tool_state(&cache_tool, thread);
    if (happening == THREAD_STARTED || happening == READING_RESUMED) {
        caches.keeps_fetches = ledger.settings.cycles && core.readers[2] == NULL;
        sys(SYS_madvise, replay, cache_tool.state_size, MADV_DONTNEED);
        lru_open(lru_of(replay), ledger.settings.caches);
        replay->tester = (struct hit_tester){access_bases(thread->scratch),
                                             {[TEST_DATA] = miss_data,
                                              [TEST_RUN] = miss_run,
                                              [TEST_FETCH] = miss_fetch,
                                              [TEST_IRREGULAR] = miss_irregular}};
    }
}

static bool start(void) {
    if (ledger.settings.caches[CACHE_LL].sets == 0) {
        return false;
    }
    cache_tool.state_size = page_up(sizeof(struct replay) + lru_size(ledger.settings.caches));
    caches.code.wants_huge_pages = true;
    caches.first_event = EVENT_COUNT + ledger.header->events.count;
#define X(NAME, name) ledger_add_event(#name);
    COUNTS_CACHE_EVENTS(X)
#undef X
    return true;
}

struct tool cache_tool = {
    "cache",        start, .notice = notice, .wants = cache_wants, .prepare = cache_prepare, .read = read_batch,
    .may_lag = true};
