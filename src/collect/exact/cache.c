#include "collect/exact/cache.h"

#include <inttypes.h>
#include <string.h>

/* These follow the exact events in a cost. */
#define SIMULATED_EVENTS(X)                               \
    X(DATA_READS, data_reads, NULL)                       \
    X(DATA_WRITES, data_writes, NULL)                     \
    X(I1_MISSES, i1_misses, NULL)                         \
    X(D1_READ_MISSES, d1_read_misses, NULL)               \
    X(D1_WRITE_MISSES, d1_write_misses, NULL)             \
    X(LL_INSTRUCTION_MISSES, ll_instruction_misses, NULL) \
    X(LL_READ_MISSES, ll_read_misses, NULL)               \
    X(LL_WRITE_MISSES, ll_write_misses, NULL)             \
    X(LL_BYTES, ll_bytes, "bytes")                        \
    X(MEMORY_BYTES, memory_bytes, "bytes")                \
    X(ESTIMATED_CYCLES, estimated_cycles, NULL)

enum {
    LAST_EXACT = EVENT_COUNT - 1,
#define X(NAME, name, unit) SIMULATED_##NAME,
    SIMULATED_EVENTS(X)
#undef X
        FIRST_OF_CYCLES /* then come those of enum counts_cycles_event */
};

static const char *const level_names[CACHE_LEVELS] = {"I1", "D1", "LL"};

/* Never the host's, so that figures compare between machines. */
static const struct cache_model usual = {
    .levels = {[CACHE_I1] = {64, 8, 64}, [CACHE_D1] = {64, 8, 64}, [CACHE_LL] = {8192, 16, 64}},
    .latencies = {.l1 = 1, .ll = 10, .memory = 100},
};

struct counts_cache cache_model_usual_level(enum counts_cache_level level) {
    return usual.levels[level];
}

static bool check_first_levels(const struct cache_model *model, struct error *error) {
    for (int level = CACHE_I1; level < CACHE_LL; level++) {
        const struct counts_cache *cache = &model->levels[level];
        if ((uint64_t)cache->sets * cache->ways > COUNTS_MAX_L1_LINES) {
            return fail(error, "the %s cache may have at most %d lines", level_names[level], COUNTS_MAX_L1_LINES);
        }
        if (cache->line_bytes > model->levels[CACHE_LL].line_bytes) {
            return fail(error, "the %s cache has longer lines than the last level; set those too, with --cache-ll",
                        level_names[level]);
        }
    }
    return true;
}

static const char *format_level(struct arena *arena, const struct counts_cache *cache) {
    uint64_t size = (uint64_t)cache->sets * cache->ways * cache->line_bytes;
    static const char *const units[] = {"", "K", "M", "G"};
    size_t unit = 0;
    for (; size % 1024 == 0 && unit + 1 < COUNT_OF(units); unit++) {
        size /= 1024;
    }
    return arena_format(arena, "%" PRIu64 "%s,%u,%u", size, units[unit], cache->ways, cache->line_bytes);
}

static void describe(const struct cache_model *model, struct profile *profile) {
    struct arena *arena = &profile->arena;
    const char *prices = model->cycles
                             ? arena_format(arena, "cycles come from cost model %d", CYCLES_MODEL_VERSION)
                             : arena_format(arena, "a hit in L1 takes %u, in LL %u and in memory %u cycles",
                                            model->latencies.l1, model->latencies.ll, model->latencies.memory);
    const char *text = arena_format(
        arena, "I1 %s; D1 %s; LL %s (size, ways, line); %s", format_level(arena, &model->levels[CACHE_I1]),
        format_level(arena, &model->levels[CACHE_D1]), format_level(arena, &model->levels[CACHE_LL]), prices);
    profile_set_fact(profile, FACT_CACHE, text);
    if (model->cycles) {
        profile_set_fact(profile, FACT_COST_MODEL, arena_format(arena, "%d", CYCLES_MODEL_VERSION));
    }
    profile_remark(profile, REMARK_NOTE, "caches are simulated: %s", text);
}

static void add_event(struct profile *profile, const char *name, const char *unit) {
    uint32_t event = profile_add_event(profile, name, SOURCE_SIMULATED);
    profile->events[event].unit = unit;
}

bool cache_model_open(struct cache_model *model, const struct cache_model *wanted, struct profile *profile,
                      struct error *error) {
    *model = usual;
    model->cycles = wanted->cycles;
    model->simulated = wanted->simulated || wanted->cycles;
    if (wanted->cycles && wanted->latencies.memory != 0) {
        return fail(error, "--cycles has prices of its own; --cache-latencies is for the formula of --cache alone");
    }
    for (int level = 0; level < CACHE_LEVELS; level++) {
        if (wanted->levels[level].sets != 0) {
            model->levels[level] = wanted->levels[level];
            model->simulated = true;
        }
    }
    if (wanted->latencies.memory != 0) {
        model->latencies = wanted->latencies;
        model->simulated = true;
    }
    if (!model->simulated) {
        *model = (struct cache_model){0};
        return true;
    }
#define X(NAME, name, unit) add_event(profile, #name, unit);
    SIMULATED_EVENTS(X)
#undef X
    for (int event = 0; model->cycles && event < CYCLES_EVENT_COUNT; event++) {
        add_event(profile, counts_cycles_events[event], NULL);
    }
    describe(model, profile);
    return check_first_levels(model, error);
}

bool cache_model_claims(struct cache_model *model, const char *name, unsigned event) {
    static const char *const names[] = {
#define X(NAME, name) #name,
        COUNTS_CACHE_EVENTS(X)
#undef X
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcmp(names[i], name) == 0) {
            model->events[i] = event;
            return true;
        }
    }
    for (size_t i = 0; model->cycles && i < CYCLES_EVENT_COUNT; i++) {
        if (strcmp(counts_cycles_events[i], name) == 0) {
            model->cycles_events[i] = event;
            return true;
        }
    }
    return false;
}

static void charge_cycles(const struct cache_model *model, uint64_t *cost, const uint64_t events[EVENT_LIMIT]) {
    for (int i = 0; i < CYCLES_EVENT_COUNT; i++) {
        cost[FIRST_OF_CYCLES + i] += events[model->cycles_events[i]];
        cost[SIMULATED_ESTIMATED_CYCLES] += i < CAUSE_COUNT ? events[model->cycles_events[i]] : 0;
    }
}

void cache_model_charge(const struct cache_model *model, uint64_t *cost, const uint64_t events[EVENT_LIMIT]) {
    uint64_t found[CACHE_EVENT_COUNT];
    for (int i = 0; i < CACHE_EVENT_COUNT; i++) {
        found[i] = events[model->events[i]];
    }
    uint64_t reads = events[EVENT_LOADS] + found[CACHE_EXTRA_READS];
    uint64_t writes = events[EVENT_STORES] + found[CACHE_EXTRA_WRITES];
    uint64_t d1_misses = found[CACHE_D1_READ_MISSES] + found[CACHE_D1_WRITE_MISSES];
    uint64_t l1_misses = found[CACHE_I1_MISSES] + d1_misses;
    uint64_t ll_misses =
        found[CACHE_LL_INSTRUCTION_MISSES] + found[CACHE_LL_READ_MISSES] + found[CACHE_LL_WRITE_MISSES];
    cost[SIMULATED_DATA_READS] += reads;
    cost[SIMULATED_DATA_WRITES] += writes;
    for (int i = 0; i <= CACHE_LL_WRITE_MISSES - CACHE_I1_MISSES; i++) {
        cost[SIMULATED_I1_MISSES + i] += found[CACHE_I1_MISSES + i];
    }
    cost[SIMULATED_LL_BYTES] +=
        found[CACHE_I1_MISSES] * model->levels[CACHE_I1].line_bytes + d1_misses * model->levels[CACHE_D1].line_bytes;
    cost[SIMULATED_MEMORY_BYTES] += ll_misses * model->levels[CACHE_LL].line_bytes;
    if (model->cycles) {
        charge_cycles(model, cost, events);
        return;
    }
    cost[SIMULATED_ESTIMATED_CYCLES] +=
        (events[EVENT_INSTRUCTIONS] + reads + writes - l1_misses) * model->latencies.l1 +
        (l1_misses - ll_misses) * model->latencies.ll + ll_misses * model->latencies.memory;
}
