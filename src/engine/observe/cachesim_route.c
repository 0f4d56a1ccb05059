/* From a route's instructions to its probes: one for each line fetched, and one for each access. */
#include "engine/ledger.h"
#include "engine/observe/cachesim.h"

#include <string.h>

enum { VECTOR_MASK, VECTOR_INDEXES };

struct draft {
    const struct route *route;
    uint64_t fetched_line;
    unsigned count;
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

static struct probe constant_probe(uint64_t address, unsigned last_offset) {
    return (struct probe){address, .base = NONE, .index = NONE, .last_offset = last_offset};
}

static void add_probe(struct draft *draft, struct probe probe, struct probe_detail detail) {
    draft->probes[draft->count] = probe;
    draft->details[draft->count++] = detail;
}

/* Only a fetch from another line than the one before can change anything. */
static void add_fetch(struct draft *draft, const struct step *step, uint64_t address) {
    uint64_t last_offset = ledger.settings.caches[CACHE_I1].line_bytes - 1;
    uint64_t line = (address & ~last_offset) | LRU_FETCH;
    if (line != draft->fetched_line) {
        draft->fetched_line = line;
        add_probe(draft, constant_probe(line, last_offset), (struct probe_detail){.site = site_of(draft, step, 0)});
    }
}

static void add_regular(struct draft *draft, const struct step *step, const struct access *access) {
    struct probe probe =
        constant_probe(access->displacement, ledger.settings.caches[CACHE_D1].line_bytes - access->size);
    if (access->index != NO_REGISTER) {
        probe.index = step->before[access->index].index;
        probe.scale = access->scale;
        probe.displacement += (int64_t)step->before[access->index].offset * access->scale;
    }
    if (access->base != NO_REGISTER) {
        probe.base = step->before[access->base].index;
        probe.displacement += step->before[access->base].offset;
    }
    add_probe(draft, probe, (struct probe_detail){.site = site_of(draft, step, access->flags)});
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
    add_probe(draft, constant_probe(LRU_NOWHERE, 0), (struct probe_detail){.irregular = irregular});
}

static bool is_regular(const struct access *access) {
    return access->kind == ACCESS_PLAIN && access->size <= ledger.settings.caches[CACHE_D1].line_bytes &&
           (access->flags & ~(ACCESS_READS | ACCESS_WRITES)) == 0;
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
    draft.fetched_line = draft.count = 0;
    for (unsigned i = 0; i < route->length; i++) {
        add_step(&draft, &route->steps[i]);
    }
    struct probe_detail *details = observer_allocate(draft.count * sizeof *details);
    memcpy(details, draft.details, draft.count * sizeof *details);
    return probes_compile(draft.probes, draft.count, details, sizeof *details, route->record_size);
}
