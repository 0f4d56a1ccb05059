/* The collector's side of simulated caches and the cost model: their settings, and the figures that follow from what
 * the engine found. */
#pragma once

#include "base/error.h"
#include "contract/cache.h"
#include "contract/cycles.h"
#include "contract/events.h"
#include "profile/profile.h"

/* The cycles that an access takes, by where its line is found. */
struct cache_latencies {
    uint32_t l1, ll, memory;
};

/* A level or latencies that are all zero get the default. Any that are not imply `simulated`. */
struct cache_model {
    bool simulated;
    bool cycles; /* the cost model, which implies `simulated` */
    struct counts_cache levels[CACHE_LEVELS];
    struct cache_latencies latencies;
    uint8_t events[CACHE_EVENT_COUNT]; /* the numbers that the engine gave them */
    uint8_t cycles_events[CYCLES_EVENT_COUNT];
};

/* Whether an amount of that event is for all of a block's instructions up to the counter's, in equal shares. */
static inline bool cache_model_spreads(const struct cache_model *model, unsigned event) {
    return model->cycles && event == model->cycles_events[CAUSE_ISSUE];
}

struct counts_cache cache_model_usual_level(enum counts_cache_level level);

/* Makes `model` what `wanted` asks for. If that is a simulation, adds its events to the profile, which must have the
 * exact ones and no others. */
bool cache_model_open(struct cache_model *model, const struct cache_model *wanted, struct profile *profile,
                      struct error *error);

/* Whether an event that the engine has added is one of the simulation's. If so, notes its number. */
bool cache_model_claims(struct cache_model *model, const char *name, unsigned event);

/* Adds to the simulated events of a cost. All are linear in `events`, so a cost may be charged in parts. */
void cache_model_charge(const struct cache_model *model, uint64_t *cost, const uint64_t events[EVENT_LIMIT]);
