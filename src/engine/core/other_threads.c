#include "engine/core/other_threads.h"

#include "engine/core/log.h"
#include "engine/core/state.h"
#include "engine/record/region.h"

#include <string.h>

static uint32_t *open_region(uint32_t place) {
    return ARRAY_AT(&core.open_regions, uint32_t, place);
}

void other_threads_change_holder(uint32_t name, uint32_t from, uint32_t to) {
    struct region_state *state = region_state(name);
    bool was_open = state->holders != 0;
    state->holders += (to != HOLDER_NOBODY) - (from != HOLDER_NOBODY);
    state->sum_of_holders += to - from;
    if (!was_open && state->holders != 0) {
        state->open_place = core.open_regions.count;
        *ARRAY_PUSH(&core.open_regions, uint32_t) = name;
    } else if (was_open && state->holders == 0) {
        uint32_t last = *open_region(state->open_place) = *open_region(--core.open_regions.count);
        region_state(last)->open_place = state->open_place;
    }
}

static uint64_t peer_key(const struct thread *thread, uint32_t name) {
    return (uint64_t)thread->row << 32 | name;
}

/* Go's threads serve every goroutine. */
void other_threads_add_peer(const struct thread *thread, uint32_t name) {
    if (core.threads->next != NULL && thread->stack->goroutine == 0) {
        *map_place(&core.peers, peer_key(thread, name)) = true;
    }
}

static bool is_peer(const struct thread *thread, uint32_t name) {
    return name != NONE && map_get(&core.peers, peer_key(thread, name)) != NONE;
}

bool other_threads_include(const struct thread *thread, uint32_t name) {
    const struct region_state *state = region_state(name);
    bool is_own = state->holders == 1 && state->sum_of_holders == holder_of(thread);
    return !is_own && !is_peer(thread, name) && !region_lies_in(thread->home.ground, name);
}

/* A thread that sleeps is read once. */
static bool has_run(const struct thread *thread) {
    const struct bank *bank = thread->ground_bank;
    return thread->live && thread->tid != 0 &&
           (bank->is_in_use ? __atomic_load_n(&bank->scratch->in_cache, __ATOMIC_ACQUIRE) != SEEN_ASLEEP
                            : thread->has_left_ground);
}

static void read_thread(struct thread *thread) {
    struct bank *bank = thread->ground_bank;
    if (bank->is_in_use) {
        __atomic_compare_exchange_n(&bank->scratch->in_cache, &(uint32_t){false}, SEEN_ASLEEP, false, __ATOMIC_SEQ_CST,
                                    __ATOMIC_RELAXED);
    }
    thread->has_left_ground = false;
    const uint64_t *events = bank_events(bank);
    for (uint32_t place = 0; place < core.open_regions.count; place++) {
        uint32_t name = *open_region(place);
        if (other_threads_include(thread, name)) {
            for (int i = 0; i < EVENT_LIMIT; i++) {
                region_row(name)->events[i] += events[i] - thread->ground_events[i];
            }
        }
    }
    memcpy(thread->ground_events, events, sizeof thread->ground_events);
}

static bool is_due(const struct thread *other, const struct thread *thread, uint32_t name, bool itself_too) {
    return (other != thread || itself_too) && has_run(other) && !is_peer(other, name);
}

/* Events that tools add are not counted until the logs are read. */
void other_threads_catch_up(struct thread *thread, uint32_t name, bool itself_too) {
    const struct thread *first = core.threads;
    while (first != NULL && !is_due(first, thread, name, itself_too)) {
        first = first->next;
    }
    if (first != NULL && log_is_on() && ledger.header->events.count != 0) {
        log_drain_process(thread, false);
    }
    for (struct thread *other = core.threads; first != NULL && other != NULL; other = other->next) {
        if (is_due(other, thread, name, itself_too)) {
            read_thread(other);
        }
    }
}
