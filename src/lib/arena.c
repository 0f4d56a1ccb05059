/* Reads probes while their threads go on writing. */
#include "lib/arena.h"

#include "lib/ticks.h"

#include <math.h>

#define LOAD(field) atomic_load_explicit(&(field), memory_order_relaxed)

struct sum {
    uint64_t count, ticks, bytes, minimum, maximum, migrated, migrated_ticks, dropped;
    uint64_t spans; /* in the histogram, which is read a moment later than `count` */
    uint64_t buckets[TALLY_BUCKETS];
};

static size_t probe_count(struct tally_arena_view view) {
    size_t probes = view.arena->probes;
    return probes < TALLY_ARENA_PROBES ? probes : TALLY_ARENA_PROBES;
}

static size_t cell_count(struct tally_arena_view view) {
    size_t cells = view.arena->cells, capacity = (view.size - sizeof *view.arena) / sizeof(struct tally_cell);
    return cells < capacity ? cells : capacity;
}

/* Returns 0 if the arena has no such probe. */
static size_t find_probe(struct tally_arena_view view, const char *name) {
    for (size_t probe = 1, count = probe_count(view); probe < count; probe++) {
        if (strncmp(view.arena->names[probe], name, TALLY_PROBE_NAME_SIZE - 1) == 0) {
            return probe;
        }
    }
    return 0;
}

static void add_cell(struct sum *sum, struct tally_cell *cell) {
    sum->migrated += LOAD(cell->migrated);
    sum->migrated_ticks += LOAD(cell->migrated_ticks);
    uint64_t count = atomic_load_explicit(&cell->count, memory_order_acquire);
    uint64_t minimum = LOAD(cell->minimum), maximum = LOAD(cell->maximum), latest = LOAD(cell->latest);
    if (count == 0 || minimum > maximum || maximum >> TALLY_SPAN_BITS != 0) {
        return;
    }
    sum->count += count;
    sum->ticks += LOAD(cell->ticks);
    sum->bytes += LOAD(cell->bytes);
    sum->minimum = minimum < sum->minimum ? minimum : sum->minimum;
    sum->maximum = maximum > sum->maximum ? maximum : sum->maximum;
    /* No further, or reading would give the cell pages that it never needed. */
    for (size_t bucket = tally_bucket_of(minimum); bucket <= tally_bucket_of(maximum); bucket++) {
        uint64_t spans = LOAD(cell->buckets[bucket]) + (bucket == latest);
        sum->buckets[bucket] += spans;
        sum->spans += spans;
    }
}

static void add_probe(struct sum *sum, struct tally_arena_view view, size_t probe) {
    sum->dropped += view.arena->dropped[probe];
    for (size_t i = 0, count = cell_count(view); i < count; i++) {
        struct tally_cell *cell = &view.arena->cell[i];
        if (cell->probe == probe && !cell->stale) {
            add_cell(sum, cell);
        }
    }
}

/* The inverse of tally_bucket_of(), at the middle of the whole numbers in a bucket. */
static double bucket_middle(size_t bucket) {
    enum { STEPS = 1 << TALLY_OCTAVE_BITS };
    double step = (double)(UINT64_C(1) << (bucket / STEPS)) / STEPS;
    double lowest = (double)(STEPS + bucket % STEPS) * step - 1;
    return step > 1 ? lowest + (step - 1) / 2 : lowest;
}

/* By nearest rank: the least span that `permille` of the spans do not exceed. */
static double percentile(const struct sum *sum, unsigned permille) {
    uint64_t rank = (uint64_t)(((unsigned __int128)sum->spans * permille + 999) / 1000);
    if (rank == sum->spans) {
        return (double)sum->maximum;
    }
    size_t bucket = 0;
    for (uint64_t seen = sum->buckets[0]; seen < rank && bucket + 1 < TALLY_BUCKETS;) {
        seen += sum->buckets[++bucket];
    }
    double ticks = bucket_middle(bucket), minimum = (double)sum->minimum, maximum = (double)sum->maximum;
    return ticks < minimum ? minimum : ticks > maximum ? maximum : ticks;
}

static tally_probe_stats to_stats(const struct sum *sum, double ns_per_tick) {
    double span_ns = sum->count != 0 ? ns_per_tick : NAN;
    double total_ns = (double)sum->ticks * ns_per_tick;
    return (tally_probe_stats){
        .count = sum->count,
        .bytes = sum->bytes,
        .total_ns = total_ns,
        .minimum_ns = (double)sum->minimum * span_ns,
        .mean_ns = sum->count != 0 ? total_ns / (double)sum->count : NAN,
        .maximum_ns = (double)sum->maximum * span_ns,
        .p50_ns = percentile(sum, 500) * span_ns,
        .p90_ns = percentile(sum, 900) * span_ns,
        .p99_ns = percentile(sum, 990) * span_ns,
        .p999_ns = percentile(sum, 999) * span_ns,
        .bytes_per_second = sum->bytes != 0 && total_ns > 0 ? (double)sum->bytes * 1e9 / total_ns : NAN,
        .migrated = sum->migrated,
        .migrated_ns = (double)sum->migrated_ticks * ns_per_tick,
        .dropped = sum->dropped,
    };
}

static void read_probe(const struct tally_arena_view *views, size_t count, const char *name, tally_probe_stats *row) {
    struct sum sum = {.minimum = UINT64_MAX};
    for (size_t i = 0; i < count; i++) {
        size_t probe = find_probe(views[i], name);
        if (probe != 0) {
            add_probe(&sum, views[i], probe);
        }
    }
    *row = to_stats(&sum, views->arena->uses_counter ? 1e9 / tally_counter_per_second() : 1);
    memcpy(row->name, name, sizeof row->name - 1);
}

size_t tally_arenas_read(const struct tally_arena_view *views, size_t count, tally_probe_stats *rows, size_t capacity) {
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t probe = 1, probes = probe_count(views[i]); probe < probes; probe++) {
            const char *name = views[i].arena->names[probe];
            bool is_new = true;
            for (size_t earlier = 0; is_new && earlier < i; earlier++) {
                is_new = find_probe(views[earlier], name) == 0;
            }
            if (is_new && found < capacity) {
                read_probe(views + i, count - i, name, &rows[found]);
            }
            found += is_new;
        }
    }
    return found;
}

void tally_arena_reset(struct tally_arena_view view) {
    for (size_t i = 0, count = cell_count(view); i < count; i++) {
        view.arena->cell[i].stale = 1;
    }
    for (size_t probe = 0, count = probe_count(view); probe < count; probe++) {
        view.arena->dropped[probe] = 0;
    }
}
