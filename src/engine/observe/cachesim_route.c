/* From a route's instructions to its probes: one for each fetch and access that could change the caches. */
#include "engine/ledger.h"
#include "engine/observe/cachesim.h"

#include <string.h>

enum { VECTOR_MASK, VECTOR_INDEXES };

struct draft {
    const struct route *route;
    uint64_t fetched_line;
    unsigned count, detail_count;
    unsigned run; /* how many accesses the last probes stand for, if they may go on as a run */
    struct probe probes[MAX_PROBES];
    struct probe_detail details[MAX_PROBES];
};

static unsigned register_bit(uint8_t reg) {
    return reg != NO_REGISTER ? 1U << reg : 0;
}

static struct wanted_vector wanted_vector(uint8_t number, unsigned bytes) {
    return (struct wanted_vector){number, bytes < 16 ? 16 : bytes};
}

static void want_vectors(const struct access *access, struct wants *wants) {
    wants->vectors[VECTOR_MASK] = access->flags & ACCESS_OPMASK
                                      ? (struct wanted_vector){access->mask, access->elements > 16 ? 8 : 2}
                                      : wanted_vector(access->mask, access->elements * access->size);
    if (access->kind == ACCESS_GATHERED) {
        unsigned index_size = access->flags & ACCESS_WIDE_INDEX ? 8 : 4;
        wants->vectors[VECTOR_INDEXES] = wanted_vector(access->indexes, access->elements * index_size);
    }
}

void cachesim_wants(const struct instruction *instruction, struct wants *wants) {
    struct access accesses[MAX_ACCESSES];
    unsigned count = access_describe(instruction, accesses);
    for (const struct access *access = accesses; access < accesses + count; access++) {
        wants->before |= register_bit(access->base) | register_bit(access->index) | register_bit(access->bit);
        wants->after |= access->kind == ACCESS_REPEATED ? register_bit(access->base) : 0;
        if (access->elements != 0) {
            want_vectors(access, wants);
        }
    }
}

static struct site site_of(const struct draft *draft, const struct step *step, uint8_t flags) {
    return (struct site){
        .block = step->block, .step = step - draft->route->steps, .index = step->index, .flags = flags};
}

static void add_probe(struct draft *draft, struct probe probe, struct probe_detail detail) {
    probe.detail = draft->detail_count++;
    detail.last_offset = probe.last_offset;
    draft->probes[draft->count++] = probe;
    draft->details[probe.detail] = detail;
}

/* The route's latest fetch from the same set, or NULL. */
static const struct probe *last_in_set(const struct draft *draft, uint64_t line) {
    const struct counts_cache *cache = &ledger.settings.caches[CACHE_I1];
    unsigned shift = __builtin_ctz(cache->line_bytes);
    size_t set = lru_set_number(line >> shift, cache->sets);
    for (const struct probe *probe = draft->probes + draft->count; probe-- > draft->probes;) {
        if (probe->kind == PROBE_IRREGULAR &&
            draft->details[probe->detail].irregular->operands->access.kind == ACCESS_FLUSH) {
            return NULL;
        }
        if (probe->kind == PROBE_FETCH && lru_set_number(probe->displacement >> shift, cache->sets) == set) {
            return probe;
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
    const struct probe *earlier = last_in_set(draft, line);
    if (earlier == NULL || earlier->displacement != line) {
        draft->run = 0;
        add_probe(draft, (struct probe){line, .kind = PROBE_FETCH, .follows_in_set = earlier != NULL},
                  (struct probe_detail){.site = site_of(draft, step, 0)});
    }
}

/* Words in a row, such as pushes, lie in at most two lines while they span at most one. So the probes of the first and
 * the last can stand for all. Returns the stride if `probe` goes on with such a run, or 0. */
static int stride_of_run(const struct draft *draft, const struct probe *probe) {
    if (draft->run == 0 || (draft->run + 1) * RUN_STRIDE > ledger.settings.caches[CACHE_D1].line_bytes ||
        draft->run > UINT8_MAX) {
        return 0;
    }
    const struct probe *last = &draft->probes[draft->count - 1];
    int64_t stride = (int64_t)(probe->displacement - last->displacement);
    bool steady =
        draft->run == 1 ? stride == RUN_STRIDE || stride == -RUN_STRIDE : stride == draft->details[last->detail].stride;
    return probe->base == last->base && steady ? (int)stride : 0;
}

static void add_regular(struct draft *draft, const struct step *step, const struct access *access) {
    struct probe probe = {access->displacement,
                          .base = NONE,
                          .index = NONE,
                          .kind = PROBE_DATA,
                          .last_offset = ledger.settings.caches[CACHE_D1].line_bytes - access->size,
                          .in_fs = access->flags & ACCESS_FS};
    if (access->index != NO_REGISTER) {
        probe.index = step->before[access->index].index;
        probe.scale = access->scale;
        probe.displacement += (int64_t)step->before[access->index].offset * access->scale;
    }
    if (access->base != NO_REGISTER) {
        probe.base = step->before[access->base].index;
        probe.displacement += step->before[access->base].offset;
    }
    struct probe_detail detail = {.site = site_of(draft, step, access->flags)};
    bool is_word = access->size == RUN_STRIDE && probe.index == NONE && !probe.in_fs;
    detail.stride = (int8_t)(is_word ? stride_of_run(draft, &probe) : 0);
    draft->run = detail.stride != 0 ? draft->run + 1 : is_word;
    if (draft->run > 2) {
        draft->count--;
        probe.kind = PROBE_RUN;
        detail.skipped = draft->run - 2;
    }
    add_probe(draft, probe, detail);
}

static struct source source_of(const struct source sources[REG_COUNT], uint8_t reg) {
    return reg != NO_REGISTER ? sources[reg] : (struct source){0};
}

static void add_irregular(struct draft *draft, const struct step *step, const struct access *accesses, unsigned count) {
    struct irregular *irregular = observer_allocate(sizeof *irregular);
    *irregular = (struct irregular){.count = count,
                                    .repeat = step->repeat,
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
    add_probe(draft, (struct probe){.kind = PROBE_IRREGULAR}, (struct probe_detail){.irregular = irregular});
}

static bool is_regular(const struct access *access) {
    return access->kind == ACCESS_PLAIN && access->size <= ledger.settings.caches[CACHE_D1].line_bytes &&
           (access->flags & ~(ACCESS_READS | ACCESS_WRITES | ACCESS_FS)) == 0;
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

const void *cachesim_prepare(const struct route *route) {
    static struct draft draft;
    draft.route = route;
    draft.fetched_line = UINT64_MAX;
    draft.count = draft.detail_count = draft.run = 0;
    for (unsigned i = 0; i < route->length; i++) {
        add_step(&draft, &route->steps[i]);
    }
    struct probe_detail *details = observer_allocate(draft.detail_count * sizeof *details);
    memcpy(details, draft.details, draft.detail_count * sizeof *details);
    return probes_compile(draft.probes, draft.count, details, sizeof *details, route->record_size);
}
